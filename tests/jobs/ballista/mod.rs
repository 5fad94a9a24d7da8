//! Jobs on a real scheduler and two executors. `cargo xtask cluster` builds those, and runs these tests.

mod databases;
mod faults;
mod isolation;
mod jobs;
mod queries;
mod strangers;

use unmoor_engine::Footprint;
use unmoor_servers::{Ballista, CLUSTER};
use unmoor_tests::build::output;

use crate::*;

/// `unmoor-cluster`, with the connectors that were just built.
fn program(subcommand: &str) -> Command {
    let mut program = Command::new(std::env::var_os(CLUSTER).expect("`cargo xtask cluster` sets it"));
    unmoor().get_envs().for_each(|(name, _)| _ = program.env_remove(name));
    // The first cluster makes its keys there.
    program.env("XDG_CONFIG_HOME", output().join("cluster-settings"));
    program
        .arg(subcommand)
        .env("UNMOOR_PATH", format!("{0}:{0}/examples", output().display()));
    program
}

fn start() -> Ballista {
    Ballista::start(&mut program("local")).unwrap()
}

fn submit(cluster: &Ballista, job: impl AsRef<Path>) -> Command {
    let mut submit = program("submit");
    submit
        .args(["--json", "--scheduler", &cluster.address])
        .arg(job.as_ref());
    submit
}

/// Whether the kernel shows a job's source or sink in an executor. Their parent stays between jobs.
fn has_a_job(executor: u32) -> bool {
    let maps = fs::read_to_string(format!("/proc/{executor}/maps")).unwrap();
    let parents = u64::from(maps.contains("hadoop_common") || maps.contains("hadoop-common"));
    Footprint::of(executor).unwrap().images > parents
}

fn await_release(cluster: &Ballista) {
    unmoor_tests::eventually(|| !cluster.executors.into_iter().any(has_a_job));
}
