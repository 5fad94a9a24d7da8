//! `unmoor run`, and its like.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use unmoor_engine::Engine;
use unmoor_job::{Error, Job, JobResult, Mode, Progress, RunOptions};

use super::activity;
use super::batch::{Batch, Flags, Lines, Place};
use super::exit::Exit;
use super::loading::{Loading, limits, shut_down};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    flags: Flags,
    /// Share one loader between the jobs, and release it at the end
    #[arg(long, conflicts_with_all = ["time_limit", "memory_limit", "reset"])]
    cache: bool,
    /// Skip the release hooks, to see what they are for
    #[arg(long)]
    no_hooks: bool,
    #[command(flatten)]
    loading: Loading,
}

type Runner<'a> = &'a (dyn Fn(&Job, &Engine, u64, &RunOptions) -> JobResult + Sync);

/// What the threads that run jobs share.
struct Runners<'a> {
    batch: &'a Batch<'a>,
    files: Vec<Result<Job, Error>>,
    engine: &'a Engine,
    options: RunOptions,
    runner: Runner<'a>,
    /// The jobs that are left of the file whose turn it was last, with that file's position.
    waiting: Mutex<VecDeque<(usize, Job)>>,
    /// The name and the progress of each running job, if progress is shown.
    watched: Mutex<BTreeMap<u64, (String, Arc<Progress>)>>,
}

impl Run {
    pub fn is_quiet(&self) -> bool {
        self.flags.is_quiet()
    }

    /// The most jobs that run at the same time.
    pub fn concurrency(&self) -> u64 {
        self.flags.concurrency.into()
    }

    /// Has `runner` run each job, as [`Job::run`] does.
    pub fn run(self, runner: Runner<'_>) -> anyhow::Result<Exit> {
        let flags = &self.flags;
        let mut files = flags.values.read_all(&flags.files)?;
        if let [Err(error)] = &files[..] {
            return Err(error.clone().into());
        }
        for job in files.iter_mut().flatten() {
            job.policy.is_strict |= flags.strict;
        }
        let most_jobs = if files.iter().flatten().any(Job::has_tables) {
            u64::MAX
        } else {
            flags.rounds()
        };
        let at_once = most_jobs.min(self.concurrency()) as u32;

        let batch = Batch::start(flags, Place::Here)?;
        let engine = self.engine();
        let options = RunOptions::default()
            .mode(if flags.dry_run { Mode::DryRun } else { Mode::Commit })
            .threads(flags.threads.unwrap_or_else(|| RunOptions::threads_for(at_once)))
            .progress(batch.progress.clone());
        let runners = Runners {
            batch: &batch,
            files,
            engine: &engine,
            options,
            runner,
            waiting: Mutex::default(),
            watched: Mutex::default(),
        };
        batch.drive(at_once, || runners.work(), || runners.lines());

        let is_silenced = flags.is_quiet() && batch.is_successful();
        // A job's own loader, labelled with its number, has had its line already.
        shut_down(&engine, |report| !is_silenced && report.label.parse::<u64>().is_err());
        Ok(batch.end(Some(engine.counters())))
    }

    fn engine(&self) -> Engine {
        let mut config = self.loading.config().cache(self.cache);
        config.settings.run_hooks = !self.no_hooks;
        if self.no_hooks {
            // Pinned loaders are the point of that flag, so they must not stop the run.
            config.settings.max_pinned = usize::MAX;
        }
        let engine = Engine::new(config);
        match limits(self.flags.time_limit, self.flags.memory_limit) {
            limits if limits == Default::default() => engine,
            limits => engine.isolated(limits),
        }
    }
}

impl Runners<'_> {
    fn work(&self) {
        while let Some((file, job, number)) = self.next_job() {
            if self.batch.progress.is_cancelled() {
                self.batch.finish(file, job.failed(number, Error::failed("cancelled")));
                continue;
            }
            let mut options = self.options.clone();
            if self.batch.shows_progress() {
                options.progress = options.progress.for_one_job();
                let name = self.batch.name(number, file, job.source_table());
                self.watched
                    .lock()
                    .expect("nothing panics under it")
                    .insert(number, (name, options.progress.clone()));
            }
            let result = (self.runner)(&job, self.engine, number, &options);
            self.watched.lock().expect("nothing panics under it").remove(&number);
            self.batch.finish(file, result);
        }
    }

    /// A file's tables are listed at its turn, since an earlier job may have made some.
    fn next_job(&self) -> Option<(usize, Job, u64)> {
        let mut waiting = self.waiting.lock().ok()?;
        while waiting.is_empty() {
            let file = self.batch.next_file()?;
            let job = self.files[file].as_ref().map_err(Error::clone);
            match job.and_then(|job| job.tables(self.engine, &self.options)) {
                Ok(jobs) => {
                    self.batch.expect_further(jobs.len() as u64 - 1);
                    waiting.extend(jobs.into_iter().map(|job| (file, job)));
                }
                Err(error) => self
                    .batch
                    .finish(file, JobResult::failed(self.batch.next_number(), error)),
            }
        }
        let (file, job) = waiting.pop_front()?;
        Some((file, job, self.batch.next_number()))
    }

    fn lines(&self) -> Lines {
        let watched = self.watched.lock().expect("nothing panics under it");
        let line = |(&number, (name, progress)): (&u64, &(String, Arc<Progress>))| {
            Some((number, activity::describe(name, &progress.activity()?)))
        };
        watched.iter().filter_map(line).collect()
    }
}
