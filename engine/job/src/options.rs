//! What a job is told from outside its file.

use std::sync::{Arc, LazyLock};
use std::thread;

use crate::progress::Progress;

/// Each thread has batches and a row group of its own, so more than this have to be asked for.
const MAX_DEFAULT_THREADS: u32 = 8;

/// How to run a job. Start from the default.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOptions {
    /// How far the job goes.
    pub mode: Mode,
    /// How many threads the job works on. The default suits a job that has the machine to itself.
    pub threads: u32,
    /// Cancels the job, and counts its rows. Several jobs may share one.
    pub progress: Arc<Progress>,
}

/// How far a job goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The job publishes its rows.
    #[default]
    Commit,
    /// The job says what it would write, and stops before its first row.
    DryRun,
    /// The job stages its rows, and stops before its commit.
    NoCommit,
}

impl RunOptions {
    /// The threads for each of so many `jobs` that run at once.
    pub fn threads_for(jobs: u32) -> u32 {
        static CORES: LazyLock<u32> = LazyLock::new(|| thread::available_parallelism().map_or(1, |n| n.get() as u32));
        (*CORES / jobs.max(1)).clamp(1, MAX_DEFAULT_THREADS)
    }

    /// These options with another `mode`.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// These options with so many `threads`.
    pub fn threads(self, threads: u32) -> Self {
        Self { threads, ..self }
    }

    /// These options with a `progress` that other jobs may share.
    pub fn progress(self, progress: Arc<Progress>) -> Self {
        Self { progress, ..self }
    }
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            threads: Self::threads_for(1),
            progress: Arc::default(),
        }
    }
}
