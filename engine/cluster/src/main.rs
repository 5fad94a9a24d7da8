//! The `unmoor-cluster` command: Unmoor's jobs on Apache DataFusion Ballista.
//!
//! The `client` opens a job's sources and its sink, plans, and commits. Its plan has the two kinds of
//! node in `plan`, which say no more than whose they are. An executor that meets one joins that client
//! over the `wire`, and gets the job's `brief`. It keeps a loader for the job for as long as that
//! connection lasts, and its `tasks` report to the client directly.

mod brief;
mod client;
mod plan;
mod servers;
mod tasks;
mod wire;

use std::net::Ipv4Addr;
use std::process::ExitCode;

use anyhow::ensure;
use clap::{Parser, value_parser};
use client::{Client, Cluster};
use unmoor::shell::{Exit, Run, terminal};

/// Runs Unmoor's jobs, and SQL over their sources, on Apache DataFusion Ballista.
///
/// No port asks who is there, so all must be on a trusted network.
#[derive(Parser)]
#[command(name = "unmoor-cluster", version)]
enum Command {
    /// Start a scheduler and executors on this machine, until interrupted
    Local(servers::Local),
    /// Run the scheduler
    Scheduler(servers::Scheduler),
    /// Run an executor
    Executor(servers::Executor),
    /// Run jobs on a cluster
    Submit {
        /// The scheduler
        #[arg(long, value_name = "HOST:PORT", default_value = servers::USUAL_ADDRESS)]
        scheduler: String,
        /// The address at which executors reach this process
        #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST, value_parser = servers::own_address)]
        bind: Ipv4Addr,
        /// Divide each source, and each step of a query, into up to this many tasks
        #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u32).range(1..=10_000))]
        tasks: u32,
        #[command(flatten)]
        run: Run,
    },
    /// Run jobs in this process, with no cluster
    Run(Run),
}

fn main() -> ExitCode {
    let command = Command::parse();
    match &command {
        // A job's result has its error.
        Command::Submit { run, .. } | Command::Run(run) => terminal::start_logging(run.quiet, "ballista_core=off"),
        _ => terminal::start_logging(false, "unmoor_cluster=info"),
    }
    Exit::code(match command {
        Command::Local(local) => serve(local.run()),
        Command::Scheduler(scheduler) => serve(scheduler.run()),
        Command::Executor(executor) => serve(executor.run()),
        Command::Submit { scheduler, bind, tasks, run } => submit(Cluster { scheduler, bind, tasks }, run),
        Command::Run(run) => {
            run.run(&|job, engine, number, watch| Client { job, cluster: None }.run(engine, number, watch))
        }
    })
}

fn submit(cluster: Cluster, run: Run) -> anyhow::Result<Exit> {
    ensure!(!cluster.scheduler.contains('/'), "`--scheduler` takes HOST:PORT");
    run.run(&|job, engine, number, watch| Client { job, cluster: Some(&cluster) }.run(engine, number, watch))
}

fn serve(server: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<Exit> {
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(server);
    // A task may be stuck in a connector.
    runtime.shutdown_background();
    served.map(|()| Exit::Success)
}
