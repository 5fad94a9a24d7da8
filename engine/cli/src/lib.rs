//! Job files and running them, for the commands `unmoor` and `unmoor-cluster` and the project's own soak test.
//!
//! This is not a stable API: embed `unmoor-engine` instead.

#![doc(hidden)]

pub mod attempts;
mod blame;
mod job;
mod job_file;
mod job_result;
mod notes;
mod output;
mod placeholders;
pub mod shell;
mod sides;
mod transfer;
mod variables;
mod watch;

pub use job_file::Job;
pub use job_result::JobResult;
pub use notes::{Notes, Policy, Reported};
pub use output::Output;
pub use sides::{Parties, Reading, Side, Writing};
pub use variables::Given;
pub use watch::Watch;
