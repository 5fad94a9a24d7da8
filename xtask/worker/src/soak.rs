//! Runs jobs in batches, and is idle between them so that it can be measured from outside.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Barrier, Mutex};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::ensure;
use unmoor_engine::{Engine, Lease, Outcome, Report};
use unmoor_fixtures::Probe;
use unmoor_job::{Job, RunOptions};
use unmoor_spi::host::free_thread_keys;

use crate::crashes::{Crashes, verify_childless};
use crate::databases::Databases;
use crate::leak::Leak;

#[derive(clap::Args)]
pub struct Soak {
    /// Without one, each job is a cycle of the `busy` connector
    #[arg(long)]
    job: Option<PathBuf>,
    /// Each job awaits the `feed` connector
    #[arg(long, conflicts_with = "job")]
    feed: bool,
    /// How many rows that job has
    #[arg(long, default_value_t = 0)]
    rows: u64,
    /// Mixes in faults, among them this job, which has to fail
    #[arg(long, requires = "job")]
    chaos: Option<PathBuf>,
    /// Isolates this job, and makes its processes crash
    #[arg(long, conflicts_with = "job")]
    crashes: Option<PathBuf>,
    /// A folder for SQLite files. Without `--chaos`, every job writes to them
    #[arg(long)]
    databases: Option<PathBuf>,
    #[arg(long)]
    concurrency: usize,
    #[arg(long)]
    seed: u64,
    #[arg(long)]
    cache: bool,
    #[arg(long)]
    reset: bool,
    #[arg(long)]
    no_hooks: bool,
    /// Leaks this at the jobs that `--leak-from` and `--leak-every` give
    #[arg(long)]
    leak: Option<Leak>,
    #[arg(long, default_value_t = 1)]
    leak_from: u64,
    #[arg(long, default_value_t = 1)]
    leak_every: u64,
}

/// What chaos asks of the `troubles` connector. Each has to end unloaded.
const TROUBLES: [&str; 23] = [
    "guard_page",
    "secret_page",
    "map_over_block",
    "map_fixed",
    "move_fixed",
    "thread_on_static_stack",
    "full_pipe",
    "broken_pipe",
    "locked_stream",
    "paths",
    "many_at_exit",
    "join_in_finaliser",
    "fork_handlers",
    "handle_sigpipe",
    "ignore_and_restore_sigpipe",
    "borrow_signal_stack",
    "borrow_stderr",
    "open_and_close_itself",
    "farewell",
    "cancellation",
    "idle_threads",
    "pool_with_destructor",
    "c11",
];

/// How many of those loaders outlive their jobs, so that some always overlap.
const LINGERING: usize = 8;

struct Worker {
    engine: Engine,
    job: Option<Job>,
    failing_job: Option<Job>,
    /// The file of the `busy` connector. Chaos replaces a copy of it.
    busy: PathBuf,
    original: PathBuf,
    lingering: Mutex<VecDeque<Lease>>,
    databases: Option<Databases>,
    crashes: Option<Crashes>,
    options: Soak,
}

impl Soak {
    pub fn serve(self) -> anyhow::Result<()> {
        let mut config = crate::config()?.cache(self.cache).reset(self.reset);
        config.settings.run_hooks = !self.no_hooks;
        config.settings.max_pinned = usize::MAX;
        if self.no_hooks {
            config.settings.grace = Duration::ZERO;
        }
        let original = config.search_path[0].join("libunmoor_busy.so");
        let busy = self
            .chaos
            .as_ref()
            .map_or(original.clone(), |job| job.with_file_name("busy.so"));
        if busy != original {
            fs::copy(&original, &busy)?;
        }
        let read = |path: &Option<PathBuf>| path.as_deref().map(Job::read).transpose();
        let worker = Worker {
            engine: Engine::new(config),
            job: read(&self.job)?,
            failing_job: read(&self.chaos)?,
            busy,
            original,
            lingering: Mutex::default(),
            databases: self.databases.as_deref().map(Databases::create).transpose()?,
            crashes: self.crashes.clone().map(|file| Crashes::new(file, self.rows)),
            options: self,
        };

        // The threads outlive every image, as an engine's do.
        let next = AtomicU64::new(0);
        let end = AtomicU64::new(0);
        let barrier = Barrier::new(worker.options.concurrency + 1);
        let faults = Mutex::new((0, None));
        let note_fault = |error: anyhow::Error| {
            let (count, first) = &mut *faults.lock().expect("nothing panics under it");
            *count += 1;
            first.get_or_insert(format!("{error:#}"));
        };
        let take = || {
            next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |at| {
                (at < end.load(Ordering::Relaxed)).then_some(at + 1)
            })
            .ok()
        };
        thread::scope(|scope| {
            for _ in 0..worker.options.concurrency {
                scope.spawn(|| {
                    loop {
                        barrier.wait();
                        while let Some(number) = take() {
                            if let Err(error) = worker.run(number + 1) {
                                note_fault(error);
                            }
                        }
                        barrier.wait();
                    }
                });
            }
            for count in io::stdin().lines().map_while(|line| line.ok()?.parse::<u64>().ok()) {
                end.fetch_add(count, Ordering::Relaxed);
                barrier.wait();
                barrier.wait();
                if let Err(error) = worker.release_lingering(0).and_then(|()| worker.verify_databases()) {
                    note_fault(error);
                }
                if worker.crashes.is_some()
                    && let Err(error) = verify_childless()
                {
                    note_fault(error);
                }
                let (faults, first_fault) = faults.lock().expect("nothing panics under it").clone();
                let counters = worker.engine.counters();
                let tally = serde_json::json!({ "faults": faults, "first_fault": first_fault, "hooks": counters.hooks, "free_keys": free_thread_keys() });
                println!("{tally}");
            }
            if worker.crashes.is_some() {
                eprintln!("{} processes ended early", worker.engine.counters().crashes);
            }
            let left = worker.engine.shutdown(Duration::from_secs(60));
            std::process::exit(left.iter().any(|report| report.outcome != Outcome::Unloaded).into())
        })
    }
}

impl Worker {
    fn run(&self, number: u64) -> anyhow::Result<()> {
        let Soak {
            leak,
            leak_from,
            leak_every,
            ..
        } = self.options;
        if let Some(leak) = leak
            && number >= leak_from
            && (number - leak_from).is_multiple_of(leak_every)
        {
            leak.make()?;
        }
        // splitmix64, so that a seed gives each job the same fate at any concurrency.
        let mixed = (self.options.seed ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let dice = (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        if let Some(crashes) = &self.crashes {
            return crashes.run(&self.engine, number, dice.rotate_left(6));
        }
        if self.options.feed {
            let lease = self.engine.acquire(&number.to_string(), ["feed"])?;
            crate::awaiting::work(lease.get()?, number)?;
            return self.judge(&self.engine.release(lease), &["say_goodbye", "RUNTIME"]);
        }
        if self.databases.is_some() && self.failing_job.is_none() {
            return self.write_databases(number);
        }
        let (Some(job), Some(failing)) = (&self.job, &self.failing_job) else {
            return self.job.as_ref().map_or_else(
                || self.cycle(number, "work"),
                |job| self.transfer(job, number, Some(self.options.rows), false),
            );
        };
        match dice >> 58 {
            0..8 => self.transfer(job, number, Some(self.options.rows), false),
            8..11 => self.transfer(failing, number, None, false),
            11..14 => self.transfer(job, number, None, true),
            14..17 => self.cycle(number, "panic"),
            17..20 => self.cycle(number, "failing-hook"),
            20..23 => self.cycle(number, "panicking-hook"),
            23 => {
                let staged = self.busy.with_extension(number.to_string());
                fs::copy(&self.original, &staged).and_then(|_| fs::rename(&staged, &self.busy))?;
                self.cycle(number, "work")
            }
            24..28 => self.cycle(number, "work"),
            28..31 => self.write_databases(number),
            31 => self.fork(number),
            _ => self.make_trouble(number, TROUBLES[(mixed >> 32) as usize % TROUBLES.len()]),
        }
    }

    fn write_databases(&self, number: u64) -> anyhow::Result<()> {
        let lease = self.engine.acquire(&number.to_string(), ["troubles"])?;
        if let Some(databases) = &self.databases {
            databases.write(&lease, number)?;
        }
        self.judge(&self.engine.release(lease), &["retire_if_allowed"])
    }

    fn verify_databases(&self) -> anyhow::Result<()> {
        let Some(databases) = &self.databases else {
            return Ok(());
        };
        databases.verify()?;
        // The descriptors that were kept open for the sake of the worker's own locks go at the next sweep.
        self.cycle(0, "work")
    }

    /// The child takes the engine's locks, which other jobs' threads may have had at the fork.
    fn fork(&self, number: u64) -> anyhow::Result<()> {
        let has_lived = unmoor_fixtures::host::in_child(|| {
            drop(self.engine.status());
            true
        });
        ensure!(has_lived, "the child of job {number} has died");
        Ok(())
    }

    fn make_trouble(&self, number: u64, trouble: &str) -> anyhow::Result<()> {
        let lease = self.engine.acquire(&format!("{number} {trouble}"), ["troubles"])?;
        let run = |command| anyhow::Ok(lease.get::<dyn Probe>()?.run(command)?);
        let answer = run("allow_retiring").and_then(|_| run(trouble))?;
        self.lingering.lock().expect("nothing panics under it").push_back(lease);
        ensure!(answer == "0", "job {number} answered {answer} to {trouble}");
        self.release_lingering(LINGERING)
    }

    fn release_lingering(&self, staying: usize) -> anyhow::Result<()> {
        let oldest = || {
            let mut lingering = self.lingering.lock().expect("nothing panics under it");
            (lingering.len() > staying).then(|| lingering.pop_front()).flatten()
        };
        while let Some(lease) = oldest() {
            self.judge(&self.engine.release(lease), &["retire_if_allowed"])?;
        }
        Ok(())
    }

    fn cycle(&self, number: u64, command: &str) -> anyhow::Result<()> {
        let lease = self.engine.acquire(&number.to_string(), [&self.busy])?;
        let answer = lease.get::<dyn Probe>()?.run(command);
        self.judge(&self.engine.release(lease), &["Finish"])?;
        ensure!(
            answer.is_ok() == (command != "panic"),
            "job {number} answered {answer:?} to {command}"
        );
        Ok(())
    }

    /// `rows` is `None` for a job that has to fail.
    fn transfer(&self, job: &Job, number: u64, rows: Option<u64>, is_cancelled: bool) -> anyhow::Result<()> {
        let options = RunOptions::default();
        if is_cancelled {
            options.progress.cancel();
        }
        let result = job.run(&self.engine, number, &options);
        ensure!(
            result.ok.then_some(result.rows) == rows,
            "job {number} should have {rows:?} rows, and has {}: {:?}",
            result.rows,
            result.error
        );
        if let Some(report) = &result.release {
            let hooks: &[_] = if job.connectors().all(|connector| connector == "adbc") {
                &[]
            } else {
                &["detach_from_registry", "close_clients", "RUNTIME"]
            };
            self.judge(report, hooks)?;
        }
        Ok(())
    }

    /// Each of the images' hooks ran once, or in cache mode none did.
    fn judge(&self, report: &Report, hooks: &[&str]) -> anyhow::Result<()> {
        let (outcome, hooks) = if self.options.cache {
            (Outcome::Cached, &[][..])
        } else {
            (Outcome::Unloaded, hooks)
        };
        ensure!(report.outcome == outcome, "job {} ended {report}", report.label);
        ensure!(
            report.hooks.iter().map(|hook| &hook.name).eq(hooks),
            "job {} ran the hooks {:?}",
            report.label,
            report.hooks
        );
        Ok(())
    }
}
