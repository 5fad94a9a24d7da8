//! What passes between a worker and its clients.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use unmoor_job::{Activity, JobResult};

/// Every answer has this header, with a value that is new at each start of the worker. A request that has another value is
/// refused. That protects a client even where the file of ids has been lost with the earlier worker.
pub const INSTANCE: &str = "unmoor-worker";

/// A job file, and the flags of `unmoor run`. It is not `Debug`, since it has secrets.
#[derive(Clone, Default, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// The job file.
    pub text: String,
    /// Where the job file is. Its relative paths start from that folder, or else from the worker's.
    pub path: Option<PathBuf>,
    /// Each is `NAME=VALUE`.
    pub set: Vec<String>,
    /// What the job sees as its environment.
    pub environment: BTreeMap<String, String>,
    /// The losses that it allows.
    pub allow: Vec<String>,
    /// Whether a warning fails it.
    pub strict: bool,
    /// Whether it only says what it would write.
    pub dry_run: bool,
    /// Whether each job gets a process of its own.
    pub isolate: bool,
    /// For each job.
    pub threads: Option<u32>,
    /// How many of its tables may be loaded at once.
    pub concurrency: Option<u32>,
    /// In seconds.
    pub time_limit: Option<u64>,
    /// In mebibytes.
    pub memory_limit: Option<u32>,
}

/// How long an answer may be held back, and what it may leave out.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Waiting {
    /// The seconds to wait for the submission's end.
    pub wait: f64,
    /// The number of results that the client has. A further one ends the wait too.
    pub from: Option<usize>,
}

/// What has become of one job file.
#[derive(Debug, Serialize, Deserialize)]
pub struct Submission<R = JobResult> {
    /// What the worker knows it by.
    pub id: String,
    /// The job file's path, if the request had one.
    pub path: Option<String>,
    /// How far it is.
    pub state: Stage,
    /// Whether all of its jobs have run and succeeded. `None` until it has ended.
    pub ok: Option<bool>,
    /// The rows that its jobs have committed.
    pub rows: u64,
    /// Its jobs that have not started.
    pub waiting: usize,
    /// Its jobs that are at work.
    pub running: Vec<Running>,
    /// Those of its jobs that have ended, in that order. A list of submissions leaves them out.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<R>,
}

/// How far a submission is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// None of its jobs has started.
    Queued,
    /// Some have.
    Running,
    /// All have ended, or will never start.
    Ended,
}

/// A job that is at work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Running {
    /// Its number, which is also its loader's label.
    pub job: u64,
    /// Its table, if its file is for many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_table: Option<String>,
    /// What it is doing.
    #[serde(flatten)]
    pub activity: Activity,
}

/// The body of every answer that is no success.
#[derive(Serialize, Deserialize)]
pub struct Problem {
    pub error: String,
}

/// An id that nobody else has.
pub fn new_id() -> String {
    let random = || getrandom::u64().expect("the system has random numbers");
    format!("{:016x}{:016x}", random(), random())
}
