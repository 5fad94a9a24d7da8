//! What `unmoor run` and `unmoor submit` have in common: they go round their job files, and print what each job comes to.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use clap::value_parser;
use indicatif::ProgressBar;
use unmoor_engine::Counters;
use unmoor_job::{Error, JobResult, Progress};

use super::exit::Exit;
use super::printing::{Printing, name_of_job};
use super::summary::Summary;
use super::values::Values;
use super::{signals, terminal};

/// More jobs at once than this have no line of their own.
const MAX_LINES: usize = 8;

#[derive(clap::Args)]
pub struct Flags {
    /// The job files, or `-` for one on the standard input
    #[arg(value_name = "JOB.toml", required = true)]
    pub files: Vec<PathBuf>,
    /// Run each this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    repeat: u64,
    /// Run this many at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    pub concurrency: u32,
    /// Work on each job with this many threads [default: its share of the cores, up to 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=256))]
    pub threads: Option<u32>,
    /// Isolate each job, and end it when it has run this long; its commit and its release each get the time again
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    pub time_limit: Option<u64>,
    /// Isolate each job, and end it when its process has more resident memory than this, its code included
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    pub memory_limit: Option<u32>,
    /// Fail, with nothing published, at the first warning
    #[arg(long)]
    pub strict: bool,
    /// Print the columns and the target, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    pub values: Values,
}

/// One command's jobs, as its threads share them.
pub struct Batch<'a> {
    flags: &'a Flags,
    /// A signal cancels it.
    pub progress: Arc<Progress>,
    place: Place,
    start: Instant,
    state: Mutex<State>,
}

/// Where the jobs run, and so where they log.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Here,
    Worker,
}

#[derive(Default)]
struct State {
    /// How many times a file has had its turn.
    rounds: u64,
    last_number: u64,
    ended: u64,
    /// The jobs beyond one for each round.
    further_jobs: u64,
    files: Vec<FileState>,
    summary: Summary,
}

/// What a file's earlier runs have shown.
#[derive(Clone, Default)]
struct FileState {
    /// A bad job file would be as bad the next time.
    is_bad: bool,
    has_loaded: bool,
}

/// The lines of progress, each under any key that its job has.
pub type Lines = BTreeMap<u64, String>;

impl FileState {
    fn learn_from(&mut self, result: &mut JobResult) {
        if result.release.is_some() {
            self.has_loaded = true;
        } else if self.has_loaded {
            // Once it has loaded, a connector that is refused is being replaced.
            result.error = result.error.take().map(Error::failed);
        }
        if let Some(Error::Invalid(_)) = result.error {
            self.is_bad = true;
        }
    }
}

impl Flags {
    pub fn is_quiet(&self) -> bool {
        self.printing.quiet
    }

    /// How many times a file is run, of them all together.
    pub fn rounds(&self) -> u64 {
        self.repeat.saturating_mul(self.files.len() as u64)
    }
}

impl<'a> Batch<'a> {
    pub fn start(flags: &'a Flags, place: Place) -> anyhow::Result<Self> {
        let progress = Arc::<Progress>::default();
        signals::cancel_through(progress.clone())?;
        let state = State {
            files: vec![FileState::default(); flags.files.len()],
            ..State::default()
        };
        Ok(Self {
            flags,
            progress,
            place,
            start: Instant::now(),
            state: state.into(),
        })
    }

    pub fn shows_progress(&self) -> bool {
        !self.flags.is_quiet() && std::io::stderr().is_terminal()
    }

    /// The position of the file whose turn it is. `None` after the last, or after a signal.
    pub fn next_file(&self) -> Option<usize> {
        let mut state = self.state();
        while state.rounds < self.flags.rounds() && state.files.iter().any(|file| !file.is_bad) {
            if self.progress.is_cancelled() {
                state.summary.exit = state.summary.exit.max(Exit::Failure);
                return None;
            }
            let file = (state.rounds % state.files.len() as u64) as usize;
            state.rounds += 1;
            if !state.files[file].is_bad {
                return Some(file);
            }
            state.last_number += 1;
        }
        None
    }

    pub fn next_number(&self) -> u64 {
        let mut state = self.state();
        state.last_number += 1;
        state.last_number
    }

    /// Notes that a file has turned out to be so many jobs more than one.
    pub fn expect_further(&self, jobs: u64) {
        self.state().further_jobs += jobs;
    }

    /// What messages call a job of this file.
    pub fn name(&self, number: u64, file: usize, table: Option<&str>) -> String {
        name_of_job(number, self.file_name(file).as_deref(), table)
    }

    /// Prints and counts a job's result.
    pub fn finish(&self, file: usize, mut result: JobResult) {
        result.job_file = self.file_name(file);
        let mut state = self.state();
        // One table says nothing of the others.
        if result.source_table.is_none() {
            state.files[file].learn_from(&mut result);
        }
        terminal::output(&std::mem::take(&mut result.reported.output));
        self.flags.printing.print(&result, self.place == Place::Here);
        state.summary.add(&result);
        state.ended += 1;
    }

    /// Does `work` on so many threads, and shows the progress that `lines` gives meanwhile.
    pub fn drive(&self, threads: u32, work: impl Fn() + Sync, lines: impl Fn() -> Lines) {
        let bar = if self.shows_progress() {
            terminal::spinner()
        } else {
            ProgressBar::hidden()
        };
        let (is_working, done) = mpsc::channel::<()>();
        thread::scope(|scope| {
            for is_working in std::iter::repeat_n(is_working, threads as usize) {
                scope.spawn(|| {
                    let _is_working = is_working;
                    work();
                });
            }
            while done.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                if self.shows_progress() {
                    bar.set_message(self.status(lines()));
                }
            }
        });
        bar.finish_and_clear();
    }

    /// Prints the summary. `counters` are the engine's, if the jobs ran in this process.
    pub fn end(self, counters: Option<Counters>) -> Exit {
        let mut summary = std::mem::take(&mut self.state().summary);
        summary.counters = counters.unwrap_or(summary.counters);
        let has_nothing_to_say = self.flags.dry_run
            || (self.flags.is_quiet() && summary.exit == Exit::Success)
            || (summary.exit == Exit::Usage && summary.succeeded == 0);
        if !has_nothing_to_say {
            terminal::note(summary.render(self.start.elapsed(), self.flags.printing.verbose));
        }
        summary.exit
    }

    pub fn is_successful(&self) -> bool {
        self.state().summary.exit == Exit::Success
    }

    fn status(&self, lines: Lines) -> String {
        let state = self.state();
        let mut lines: Vec<_> = lines.into_values().take(MAX_LINES).collect();
        if let total @ 2.. = self.flags.rounds().saturating_add(state.further_jobs) {
            lines.insert(0, format!("{} of {total} jobs have ended", state.ended));
        }
        lines.join("\n  ")
    }

    /// Its name, if the command has several files.
    fn file_name(&self, file: usize) -> Option<String> {
        let files = &self.flags.files;
        (files.len() > 1).then(|| files[file].display().to_string())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
