//! The `unmoor-cluster` command: Unmoor's jobs on Apache DataFusion Ballista.
//!
//! `unmoor-job` opens a job's sources and its sink, and commits. The `client` is its executor, whose plan has the two kinds of
//! node in `plan`, which say no more than whose they are. An executor that meets one joins that client
//! over the `wire`, and gets the job's `spec`. It keeps a loader for the job for as long as that
//! connection lasts, and its `tasks` report to the client directly.

mod client;
mod keys;
mod plan;
mod scratch;
mod servers;
mod spec;
mod tasks;
mod wire;

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;
use clap::{Parser, value_parser};
use client::{Cluster, Place};
use datafusion::execution::memory_pool::FairSpillPool;
use keys::KeyFolder;
use scratch::Memory;
use unmoor::shell::{Exit, Run, terminal};

/// Runs Unmoor's jobs, and SQL over their sources, on Apache DataFusion Ballista.
///
/// Every port takes only those who have the cluster's keys, which the scheduler makes when it first starts.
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
        keys: KeyFolder,
        #[command(flatten)]
        run: Run,
    },
    /// Run jobs in this process, with no cluster
    #[command(name = "run")]
    RunHere {
        #[command(flatten)]
        memory: Memory,
        #[command(flatten)]
        run: Run,
    },
}

fn main() -> ExitCode {
    let command = Command::parse();
    unmoor_engine::name_crashes();
    match &command {
        // A job's result has its error.
        Command::Submit { run, .. } | Command::RunHere { run, .. } => {
            terminal::start_logging(run.is_quiet(), "ballista_core=off")
        }
        _ => terminal::start_logging(false, servers::LOG_FILTER),
    }
    Exit::code(match command {
        Command::Local(local) => serve(local.run()),
        Command::Scheduler(scheduler) => serve(scheduler.run()),
        Command::Executor(executor) => serve(executor.run()),
        Command::Submit {
            scheduler,
            bind,
            tasks,
            keys,
            run,
        } => keys.read().and_then(|keys| {
            submit(
                Cluster {
                    scheduler,
                    bind,
                    tasks,
                    keys,
                },
                run,
            )
        }),
        Command::RunHere { memory, run } => {
            let max_tasks = scratch::tasks_in(memory.bytes() / run.concurrency());
            run_at(
                &Place::Here {
                    memory: Arc::new(FairSpillPool::new(memory.bytes() as usize)),
                    max_tasks,
                },
                run,
            )
        }
    })
}

fn submit(cluster: Cluster, run: Run) -> anyhow::Result<Exit> {
    ensure!(!cluster.scheduler.contains('/'), "`--scheduler` takes HOST:PORT");
    run_at(&Place::Cluster(cluster), run)
}

fn run_at(place: &Place, run: Run) -> anyhow::Result<Exit> {
    run.run(&|job, engine, number, options| match place {
        Place::Here { .. } if !job.is_query() => job.run(engine, number, options),
        _ => job.run_on(place, engine, number, options),
    })
}

fn serve(server: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<Exit> {
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(server);
    // A task may be stuck in a connector.
    runtime.shutdown_background();
    served?;
    Ok(Exit::Success)
}
