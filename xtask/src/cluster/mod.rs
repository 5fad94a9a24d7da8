//! `cargo xtask cluster`.

mod rig;
mod soak;

use std::path::PathBuf;
use std::process::Command;

use clap::value_parser;
use rig::Rig;
use unmoor_servers::CLUSTER;

use crate::bench::Comparison;
use crate::build::{Built, cargo, root, run, target};
use crate::jobs::Jobs;
use crate::servers::Servers;
use crate::test::Test;

#[derive(clap::Args)]
pub struct Cluster {
    /// With none, lint it and run its tests
    #[command(subcommand)]
    task: Option<Task>,
    /// Optimise only the connectors, which saves building DataFusion again
    #[arg(long, global = true)]
    debug_adapter: bool,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Run jobs through the same two executors, and fail if those grow
    Soak {
        #[arg(long, default_value_t = 1000, value_parser = value_parser!(u64).range(10..))]
        jobs: u64,
    },
    /// Time a job on two executors, and under `unmoor run`
    Bench {
        #[arg(long, default_value_t = 5_000_000)]
        documents: u64,
        #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
        rounds: u16,
    },
}

impl Cluster {
    pub fn run(self) -> anyhow::Result<()> {
        let rig = || Rig::start(build(self.debug_adapter)?, Built::new(false)?);
        match self.task {
            None => test(),
            Some(Task::Soak { jobs }) => soak::run(&rig()?, jobs),
            Some(Task::Bench { documents, rounds }) => bench(&rig()?, documents, rounds),
        }
    }
}

/// Cargo in the adapter's own workspace.
fn adapter(subcommand: &str) -> anyhow::Result<Command> {
    let mut cargo = cargo();
    cargo
        .current_dir(root().join("engine/cluster"))
        .env("CARGO_TARGET_DIR", target()?.join("cluster"));
    cargo.args([subcommand, "--locked"]);
    Ok(cargo)
}

fn build(is_debug: bool) -> anyhow::Result<PathBuf> {
    run(adapter("build")?.args((!is_debug).then_some("--release")))?;
    Ok(target()?
        .join("cluster")
        .join(if is_debug { "debug" } else { "release" })
        .join("unmoor-cluster"))
}

fn test() -> anyhow::Result<()> {
    let mut tests = cargo();
    tests.env(CLUSTER, build(true)?);
    run(adapter("clippy")?.args(["--workspace", "--all-targets", "--", "-D", "warnings"]))?;
    run(adapter("test")?.arg("--workspace"))?;
    Test::of(&["--test=jobs", "--", "--ignored", "ballista"]).run_with(tests)
}

fn bench(rig: &Rig, documents: u64, rounds: u16) -> anyhow::Result<()> {
    let jobs = Jobs::new(&rig.built)?;
    let mut servers = Servers::default();
    let source = jobs.server_source(&servers.mongo()?, documents)?;
    let job = jobs.write("job", &source, "path = \"out\"\nmode = \"overwrite\"")?;
    let timed = |command: &mut Command| {
        let mut timed = rig.built.measure(&["program"]);
        timed.arg(command.get_program()).args(command.get_args()).arg("--quiet");
        timed
    };
    let alone = timed(rig.built.program("unmoor").arg("run").arg(&job));
    let title = format!("{} documents on two executors", indicatif::HumanCount(documents));
    Comparison::new(
        title,
        timed(&mut rig.submit(&job)),
        vec![("`unmoor run`", alone, Some(1.3))],
    )
    .run(rounds)
}
