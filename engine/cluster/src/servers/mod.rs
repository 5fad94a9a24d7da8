//! Ballista's two servers, each with Unmoor's nodes, and a cluster of them for trying it.

mod executor;
mod local;
mod options;
mod scheduler;

pub use executor::Executor;
pub use local::Local;
pub use options::{USUAL_ADDRESS, own_address};
pub use scheduler::Scheduler;

/// Executors fetch their tasks, and Ballista then fails to tell them of a cancelled one. The job's end does that.
/// An executor says itself when it has lost its scheduler, and not twenty times a second.
pub const LOG_FILTER: &str =
    "unmoor_cluster=info,ballista_scheduler::state::executor_manager=off,ballista_executor::execution_loop=error";
