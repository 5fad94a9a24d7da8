//! `unmoor run`, and its like.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use clap::value_parser;
use indicatif::{HumanCount, ProgressBar};
use unmoor_engine::{Engine, Limits, Outcome};
use unmoor_job::{Error, Job, JobResult, Mode, Reported, RunOptions};

use super::exit::Exit;
use super::loading::Loading;
use super::values::Values;
use super::{signals, terminal};

#[derive(clap::Args)]
pub struct Run {
    /// The job files, or `-` for one on the standard input
    #[arg(value_name = "JOB.toml", required = true)]
    files: Vec<PathBuf>,
    /// Run each this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    repeat: u64,
    /// Run this many at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=1024))]
    concurrency: u64,
    /// Work on each job with this many threads [default: its share of the cores, up to 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=256))]
    threads: Option<u32>,
    /// Share one loader between the jobs, and release it at the end
    #[arg(long)]
    cache: bool,
    /// Isolate each job, and end it when it has run this long; its commit and its release each get the time again
    #[arg(long, value_name = "SECONDS", conflicts_with = "cache", value_parser = value_parser!(u64).range(1..))]
    time_limit: Option<u64>,
    /// Isolate each job, and end it when its process has more resident memory than this, its code included
    #[arg(long, value_name = "MIB", conflicts_with = "cache", value_parser = value_parser!(u32).range(1..))]
    memory_limit: Option<u32>,
    /// Skip the release hooks, to see what they are for
    #[arg(long)]
    no_hooks: bool,
    /// Fail, with nothing published, at the first warning
    #[arg(long)]
    strict: bool,
    /// Print the columns and the target, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print one line of JSON for each job
    #[arg(long)]
    json: bool,
    /// Print nothing but losses and `--json` for a job that succeeds
    #[arg(long, short, conflicts_with = "dry_run")]
    pub quiet: bool,
    #[command(flatten)]
    values: Values,
    #[command(flatten)]
    loading: Loading,
}

type Runner<'a> = &'a (dyn Fn(&Job, &Engine, u64, &RunOptions) -> JobResult + Sync);

/// One job file, and what its earlier runs have shown.
struct JobFile {
    job: Result<Job, Error>,
    /// Its name, if the command has several files.
    name: Option<String>,
    /// A bad job file would be as bad the next time.
    is_bad: AtomicBool,
    has_loaded: AtomicBool,
}

#[derive(Default)]
struct Summary {
    succeeded: u64,
    failed: u64,
    rows: u64,
    outcomes: BTreeMap<String, u64>,
    exit: Exit,
}

impl Run {
    /// Has `runner` run each job, as [`Job::run`] does.
    pub fn run(self, runner: Runner<'_>) -> anyhow::Result<Exit> {
        let mut jobs = self.values.read_all(&self.files)?;
        if let [Err(error)] = &jobs[..] {
            return Err(error.clone().into());
        }
        for job in jobs.iter_mut().flatten() {
            job.policy.is_strict |= self.strict;
        }
        let threads = self
            .threads
            .unwrap_or_else(|| RunOptions::threads_for(self.at_once() as u32));
        let mode = if self.dry_run { Mode::DryRun } else { Mode::Commit };
        let options = RunOptions::default().mode(mode).threads(threads);
        signals::cancel_through(options.progress.clone())?;
        let mut config = self.loading.config().cache(self.cache);
        config.settings.run_hooks = !self.no_hooks;
        if self.no_hooks {
            // Pinned loaders are the point of that flag, so they must not stop the run.
            config.settings.max_pinned = usize::MAX;
        }
        let mut engine = Engine::new(config);
        if self.limits() != Limits::default() {
            engine = engine.isolated(self.limits());
        }

        let start = Instant::now();
        let mut summary = self.run_all(jobs, &engine, &options, runner);
        let left = engine.shutdown(Duration::from_secs(30));
        // A job's own loader, labelled with its number, has had its line already.
        let is_shared = |label: &str| label.parse::<u64>().is_err();
        if summary.succeeded < self.total() {
            summary.exit = summary.exit.max(Exit::Failure);
        }
        if self.quiet && summary.exit == Exit::Success {
            return Ok(summary.exit);
        }
        for report in left
            .iter()
            .filter(|report| report.outcome != Outcome::Unloaded && is_shared(&report.label))
        {
            terminal::note(format!("at shutdown, {} is {report}", report.label));
        }
        if !self.dry_run && (summary.exit != Exit::Usage || summary.succeeded > 0) {
            terminal::note(summary.render(start.elapsed(), &engine));
        }
        Ok(summary.exit)
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.time = self.time_limit.map(Duration::from_secs);
        limits.memory = self.memory_limit.map(|mebibytes| u64::from(mebibytes) << 20);
        limits
    }

    fn total(&self) -> u64 {
        self.repeat.saturating_mul(self.files.len() as u64)
    }

    /// How many jobs run at the same time.
    pub fn at_once(&self) -> u64 {
        self.concurrency.min(self.total())
    }

    /// Goes round the files, in their order.
    fn run_all(
        &self,
        jobs: Vec<Result<Job, Error>>,
        engine: &Engine,
        options: &RunOptions,
        runner: Runner<'_>,
    ) -> Summary {
        let file = |(job, path): (_, &PathBuf)| JobFile {
            job,
            name: (self.files.len() > 1).then(|| path.display().to_string()),
            is_bad: AtomicBool::new(false),
            has_loaded: AtomicBool::new(false),
        };
        let files: Vec<_> = jobs.into_iter().zip(&self.files).map(file).collect();
        let next = AtomicU64::new(1);
        let work = |sender: mpsc::SyncSender<JobResult>| {
            while !options.progress.is_cancelled() && !files.iter().all(JobFile::is_bad) {
                let number = next.fetch_add(1, Ordering::Relaxed);
                if number > self.total() {
                    return;
                }
                let file = &files[((number - 1) % files.len() as u64) as usize];
                if !file.is_bad() && sender.send(file.run(number, engine, options, runner)).is_err() {
                    return;
                }
            }
        };

        let (sender, results) = mpsc::sync_channel(0);
        let bar = if self.quiet {
            ProgressBar::hidden()
        } else {
            terminal::progress(self.total(), "jobs")
        };
        let mut summary = Summary::default();
        thread::scope(|scope| {
            for sender in std::iter::repeat_n(sender, self.at_once() as usize) {
                scope.spawn(|| work(sender));
            }
            loop {
                match results.recv_timeout(Duration::from_millis(100)) {
                    Ok(result) => {
                        self.print(&result);
                        summary.add(&result);
                        bar.inc(1);
                    }
                    Err(RecvTimeoutError::Timeout) => bar.tick(),
                    Err(RecvTimeoutError::Disconnected) => break,
                }
                bar.set_message(format!("{} rows read", HumanCount(options.progress.rows())));
            }
        });
        bar.finish_and_clear();
        summary
    }

    fn print(&self, result: &JobResult) {
        let file = result
            .job_file
            .as_ref()
            .map(|file| format!(" ({file})"))
            .unwrap_or_default();
        let job = format!("job {}{file}", result.job);
        let Reported {
            losses,
            warnings,
            notes,
            counts,
        } = &result.reported;
        if !self.quiet {
            for note in notes.iter() {
                terminal::note(format!("note: {job}: {note}"));
            }
        }
        if result.ok {
            for loss in losses.iter() {
                terminal::note(format!("loss: {job}: {loss}"));
            }
        }
        if let Some(error) = &result.error {
            if self.quiet {
                // Nothing has logged them.
                for warning in warnings.iter() {
                    terminal::note(format!("warning: {job}: {warning}"));
                }
            }
            terminal::note(format!("error: {job}: {error}"));
        }
        if self.json {
            return terminal::result(serde_json::json!(result));
        }
        if self.quiet && result.ok {
            return;
        }
        if let Some(target) = &result.target {
            let width = target
                .columns
                .iter()
                .map(|(name, _)| name.chars().count())
                .max()
                .unwrap_or(0);
            let columns: String = target
                .columns
                .iter()
                .map(|(name, kind)| format!("\n  {name:width$}  {kind}"))
                .collect();
            let mark = result
                .mark
                .as_ref()
                .map(|mark| format!(", up to {mark}"))
                .unwrap_or_default();
            let toml = result
                .columns_toml
                .as_ref()
                .map(|toml| format!("\n\n{}", toml.trim_end()))
                .unwrap_or_default();
            return terminal::result(format!("would {}{mark}{columns}{toml}", target.description));
        }
        if let Some(Error::Invalid(_)) = result.error {
            return;
        }
        let Some(release) = &result.release else { return };
        let ending = if result.ok {
            counted(result.rows, "row")
        } else {
            "failed".to_owned()
        };
        let warnings = Some(("warnings", warnings.len() as u64)).filter(|(_, count)| *count > 0);
        let counts = counts
            .iter()
            .map(|(name, count)| (name.as_str(), *count))
            .chain(warnings);
        let counts: String = counts
            .map(|(name, count)| format!(", {}", terminal::count(name, count)))
            .collect();
        let mark = result
            .mark
            .as_ref()
            .map(|mark| format!(" up to {mark}"))
            .unwrap_or_default();
        terminal::result(format!("{job}: {ending}{mark}{counts}, {release}"));
    }
}

impl JobFile {
    fn is_bad(&self) -> bool {
        self.is_bad.load(Ordering::Relaxed)
    }

    fn run(&self, number: u64, engine: &Engine, options: &RunOptions, runner: Runner<'_>) -> JobResult {
        let mut result = match &self.job {
            Ok(job) => runner(job, engine, number, options),
            Err(error) => JobResult::failed(number, error.clone()),
        };
        let had_loaded = self.has_loaded.fetch_or(result.release.is_some(), Ordering::Relaxed);
        if had_loaded && result.release.is_none() {
            // Once it has loaded, a connector that is refused is being replaced.
            result.error = result.error.map(Error::failed);
        }
        if let Some(Error::Invalid(_)) = result.error {
            self.is_bad.store(true, Ordering::Relaxed);
        }
        result.job_file = self.name.clone();
        result
    }
}

impl Summary {
    fn add(&mut self, result: &JobResult) {
        if result.ok {
            self.succeeded += 1;
        } else {
            self.failed += 1;
        }
        self.rows += result.rows;
        if let Some(release) = &result.release {
            *self.outcomes.entry(release.outcome.to_string()).or_default() += 1;
        }
        if let Some(Error::Invalid(_)) = result.error {
            self.exit = Exit::Usage;
        }
    }

    fn render(&self, elapsed: Duration, engine: &Engine) -> String {
        let Self {
            succeeded,
            failed,
            rows,
            ..
        } = self;
        let counters = engine.counters();
        let outcomes: String = self
            .outcomes
            .iter()
            .map(|(outcome, count)| format!("{count} {outcome}; "))
            .collect();
        format!(
            "{} succeeded and {failed} failed in {elapsed:.2?}, writing {}\n{outcomes}{} run, {} failed; swept {} and {}",
            counted(*succeeded, "job"),
            counted(*rows, "row"),
            counted(counters.hooks, "hook"),
            counters.failed_hooks,
            counted(counters.swept_descriptors, "descriptor"),
            indicatif::HumanBytes(counters.swept_bytes),
        )
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
