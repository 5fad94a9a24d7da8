//! The benchmarks' work. Each figure is in seconds for one piece of it, unless it says otherwise.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::{Context, ensure};
use procfs_core::FromRead;
use procfs_core::process::Status;
use rustix::time::{ClockId, clock_gettime};
use unmoor_engine::{Engine, Lease, Outcome, Report};
use unmoor_fixtures::interfaces::Adder;
use unmoor_fixtures::{Probe, churn, host};
use unmoor_job::{Job, RunOptions};
use unmoor_spi::host::{Host, Plan, Settings};

use crate::calls::Passing;
use crate::processes::Processes;
use crate::reading::Reading;
use crate::timing::time;

#[derive(clap::Subcommand)]
pub enum Measure {
    /// Load, call and release the trivial connector
    Cycle {
        /// While other loaders are stuck in their hooks
        #[arg(long)]
        beside_slow_hooks: bool,
        /// Reset its image in place
        #[arg(long)]
        reset: bool,
    },
    /// Load and unload with `dlopen` and `dlclose` alone
    BareCycle,
    /// Load, exercise and release a connector
    Exercise {
        library: PathBuf,
        /// Keep no copy between loads
        #[arg(long)]
        cold: bool,
    },
    /// The memory of a connector's private copies
    CopyBytes {
        library: PathBuf,
    },
    /// Release the trivial connector among this many loaders and as many threads
    Release {
        others: usize,
    },
    Call,
    BareCall,
    /// A call of the `busy` connector, or of one that names a runtime
    Pass {
        what: Passing,
        #[arg(long)]
        in_runtime: bool,
    },
    Churn {
        rounds: usize,
    },
    BareChurn {
        rounds: usize,
    },
    Read(Reading),
    #[command(subcommand)]
    Processes(Processes),
    /// Run a program
    Program {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    Drain {
        uri: String,
        collection: String,
    },
    /// Add 1,000 documents to a collection, and then time a job that loads what is new
    Night {
        uri: String,
        collection: String,
        file: PathBuf,
    },
    /// The most resident bytes that a job takes
    Peak {
        file: PathBuf,
        #[arg(long)]
        threads: Option<u32>,
    },
    /// Hadoop's own client putting a folder, without the time that it takes to start
    Put {
        script: PathBuf,
        folder: PathBuf,
        url: String,
    },
}

/// Each call needs the one before, so none overlap.
fn time_calls(add: impl Fn(u64, u64) -> u64) -> f64 {
    const CALLS: u64 = 100_000_000;
    let start = Instant::now();
    assert_eq!((0..black_box(CALLS)).fold(0, add), CALLS * (CALLS - 1) / 2);
    start.elapsed().as_secs_f64() / CALLS as f64
}

fn unload(lease: Lease) -> anyhow::Result<()> {
    let report = lease.release();
    ensure!(is_complete(&report), "{report}");
    Ok(())
}

/// Whether every image is unloaded, or is reset if that was asked for.
pub fn is_complete(report: &Report) -> bool {
    report.outcome == Outcome::Unloaded && report.resets.iter().all(|reset| reset.obstacle.is_none())
}

impl Measure {
    pub fn take(self) -> anyhow::Result<f64> {
        let config = crate::config()?;
        let [trivial, busy, feed] =
            ["trivial", "busy", "feed"].map(|name| config.search_path[0].join(format!("libunmoor_{name}.so")));
        let mut settings = Settings::default();
        settings.reset = matches!(self, Self::Cycle { reset: true, .. });
        let host = Host::new(settings);
        let load = |path: &Path| anyhow::Ok(host.load(Plan::new("bench").with(host.trust(path)?))?);
        let called = || {
            let lease = load(&trivial)?;
            ensure!(lease.get::<dyn Adder>()?.add(40, 2)? == 42);
            Ok(lease)
        };
        match self {
            Self::Cycle { beside_slow_hooks, .. } => {
                for _ in 0..if beside_slow_hooks { 4 } else { 0 } {
                    load(&busy)?.get::<dyn Probe>()?.run("slow-hook")?;
                }
                time(2000, || unload(called()?))
            }
            Self::BareCycle => time(2000, || Ok(host::with_bare_add(&trivial, |add| _ = add(40, 2)))),
            Self::Exercise { library, cold } => {
                host.set_max_kept_bytes(if cold { 0 } else { u64::MAX });
                time(300, || {
                    let lease = load(&library)?;
                    lease.exercise().map_err(anyhow::Error::msg)?;
                    unload(lease)
                })
            }
            Self::CopyBytes { library } => Ok(load(&library)?.loader().status().copy_bytes as f64),
            Self::Release { others } => {
                let _others = (0..others).map(|_| called()).collect::<anyhow::Result<Vec<_>>>()?;
                for _ in 0..others {
                    drop(thread::spawn(|| thread::sleep(Duration::MAX)));
                }
                let mut releasing = Duration::ZERO;
                for _ in 0..1000 {
                    let lease = called()?;
                    let start = Instant::now();
                    unload(lease)?;
                    releasing += start.elapsed();
                }
                // Releasing 500 more would only take time.
                std::mem::forget(_others);
                Ok(releasing.as_secs_f64() / 1000.0)
            }
            Self::Call => {
                let adder = called()?.get::<dyn Adder>()?;
                Ok(time_calls(|a, b| adder.add(a, b).expect("adding cannot fail")))
            }
            Self::BareCall => Ok(host::with_bare_add(&trivial, |add| time_calls(|a, b| add(a, b)))),
            Self::Pass { what, in_runtime } => Ok(what.time(&load(if in_runtime { &feed } else { &busy })?.get()?)?),
            Self::Churn { rounds } => {
                let probe = load(&busy)?.get::<dyn Probe>()?;
                Ok(time(1, || Ok(probe.run(&format!("churn {rounds}")).map(drop)?))? / rounds as f64)
            }
            Self::BareChurn { rounds } => Ok(time(1, || Ok(_ = churn::churn(rounds)))? / rounds as f64),
            Self::Processes(work) => work.time(&trivial),
            Self::Read(reading) => reading.time(config),
            Self::Program { command } => time(1, || {
                let mut program = process::Command::new(&command[0]);
                ensure!(
                    program
                        .args(&command[1..])
                        .stdout(process::Stdio::null())
                        .status()?
                        .success()
                );
                Ok(())
            }),
            Self::Drain { uri, collection } => time(1, || crate::mongo::drain(&uri, &collection).map(drop)),
            Self::Put { script, folder, url } => {
                let dfs = |arguments: &[&str]| {
                    let mut client = std::process::Command::new(&script);
                    let start = Instant::now();
                    let ended = client
                        .args(["hdfs-dfs", "-Ddfs.replication=1"])
                        .args(arguments)
                        .output()?;
                    anyhow::ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
                    Ok(start.elapsed().as_secs_f64())
                };
                dfs(&["-rm", "-r", "-f", &url])?;
                Ok(dfs(&["-put", &folder.to_string_lossy(), &url])? - dfs(&["-test", "-d", &url])?)
            }
            Self::Night { uri, collection, file } => {
                crate::mongo::add(&uri, &collection, 1000)?;
                let start = Instant::now();
                run(&Engine::new(config), &file, None)?;
                Ok(start.elapsed().as_secs_f64())
            }
            Self::Peak { file, threads } => {
                run(&Engine::new(config), &file, threads)?;
                let kibibytes = Status::from_file("/proc/self/status")?
                    .vmhwm
                    .context("/proc has no VmHWM")?;
                Ok(kibibytes as f64 * 1024.0)
            }
        }
    }
}

fn run(engine: &Engine, file: &Path, threads: Option<u32>) -> anyhow::Result<()> {
    let options = RunOptions::default().threads(threads.unwrap_or_else(|| RunOptions::threads_for(1)));
    Ok(Job::read(file)?.run(engine, 1, &options).error.map_or(Ok(()), Err)?)
}

/// The second of two runs, each in a loader of its own.
pub fn time_job(file: &Path, threads: Option<u32>, isolate: bool) -> anyhow::Result<serde_json::Value> {
    let engine = Engine::new(crate::config()?.isolate(isolate));
    let processors = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    run(&engine, file, threads)?;
    let start = Instant::now();
    let used = processors()?;
    run(&engine, file, threads)?;
    Ok(serde_json::json!({ "seconds": start.elapsed().as_secs_f64(), "cpu": (processors()? - used).as_secs_f64() }))
}
