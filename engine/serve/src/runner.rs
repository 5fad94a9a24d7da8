//! One of the threads that run jobs.

use std::panic::{self, AssertUnwindSafe};

use unmoor_engine::Engine;
use unmoor_job::{Error, JobResult};

use crate::queue::{Done, Queue, Task};

/// Returns once the worker has been drained.
pub fn run(queue: &Queue, engine: &Engine) {
    while let Some(task) = queue.take() {
        // A fault of our own must not cost a thread, and leave a client waiting for ever.
        let done = panic::catch_unwind(AssertUnwindSafe(|| work(&task, engine))).unwrap_or_else(|_| {
            let error = Error::failed("the worker panicked in this job, which may or may not have committed");
            Done::Ran(task.job.failed(task.number, error).into())
        });
        if let Done::Ran(result) = &done {
            log(&task, result);
        }
        queue.finish(&task.submission, task.number, done);
    }
}

fn work(task: &Task, engine: &Engine) -> Done {
    let isolated = task.isolation.map(|limits| engine.isolated(limits));
    let engine = isolated.as_ref().unwrap_or(engine);
    if !task.job.has_tables() {
        return Done::Ran(task.job.run(engine, task.number, &task.options).into());
    }
    match task.job.tables(engine, &task.options) {
        Ok(jobs) => Done::Listed(jobs),
        Err(error) => Done::Ran(task.job.failed(task.number, error).into()),
    }
}

fn log(task: &Task, result: &JobResult) {
    let id = &task.submission;
    let job = task.number;
    let table = result.source_table.as_deref();
    let seconds = result.duration.as_secs_f64();
    match &result.error {
        None => tracing::info!(id, job, table, rows = result.rows, seconds, "succeeded"),
        Some(error) => tracing::warn!(id, job, table, seconds, error = error.to_string(), "failed"),
    }
}
