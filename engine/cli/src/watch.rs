//! What a job is told from outside, and what it shows while it runs.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::thread;

/// Each thread has batches and a row group of its own, so more than this have to be asked for.
const MAX_DEFAULT_THREADS: u32 = 8;

/// What passes between running jobs and whoever watches them.
#[derive(Debug, Default)]
pub struct Watch {
    /// Makes jobs abort at their next batch. One that has begun its commit finishes.
    pub is_cancelled: Arc<AtomicBool>,
    /// The rows that all jobs have read.
    pub rows: AtomicU64,
    /// Makes jobs stop before their first row.
    pub is_dry_run: bool,
    /// Makes jobs stop before their commit.
    pub is_rehearsal: bool,
    /// How many threads each job works on. `None` is for a job that has the machine to itself.
    pub threads: Option<u32>,
}

impl Watch {
    /// How many threads each job works on.
    pub fn threads(&self) -> u32 {
        self.threads.unwrap_or_else(|| Self::default_threads(1))
    }

    /// The threads for each of so many jobs that run at once.
    pub fn default_threads(jobs: u32) -> u32 {
        static CORES: LazyLock<u32> = LazyLock::new(|| thread::available_parallelism().map_or(1, |n| n.get() as u32));
        (*CORES / jobs).clamp(1, MAX_DEFAULT_THREADS)
    }
}
