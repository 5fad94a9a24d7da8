//! Reads job files and runs them, as the command `unmoor run` does.
//!
//! ```no_run
//! use unmoor_engine::{Config, Engine};
//! use unmoor_job::{Job, RunOptions};
//!
//! let engine = Engine::new(Config::default().search_in("connectors"));
//! let job = Job::read("orders.toml")?;
//! let result = job.run(&engine, 1, &RunOptions::default());
//! match result.error {
//!     None => println!("{} rows", result.rows),
//!     Some(error) => eprintln!("{error}"),
//! }
//! # Ok::<(), unmoor_job::Error>(())
//! ```
//!
//! A [`Job`] gets a loader of its own, which is released however the job ends. One coordinator takes every job from
//! its sources to its sink's commit, and leaves only the moving of rows to an [`executor::Executor`]. [`Job::run`]
//! uses this process's threads for that, and [`Job::run_on`] takes another executor, such as a cluster.
//!
//! A file for a whole database is first turned into a job for each table, by [`Job::tables`].
//!
//! [`conformance`] tests a source or a sink of your own against what a job expects of it.

mod clients;
mod confinement;
pub mod conformance;
mod coordinator;
pub mod executor;
mod file;
mod listing;
mod masking;
mod options;
mod progress;
mod reporter;
mod result;
mod retry;
mod run;
mod tasks;
#[cfg(test)]
mod tests;
mod threads;

pub use confinement::Confinement;
pub use file::{Given, Job};
pub use masking::{is_secret, without_passwords};
pub use options::{Mode, RunOptions};
pub use progress::{Activity, Phase, Progress};
pub use reporter::{Policy, Reported};
pub use result::JobResult;
pub use unmoor_records::Error;
