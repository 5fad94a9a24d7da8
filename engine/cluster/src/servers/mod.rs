//! Ballista's two servers, each with Unmoor's nodes, and a cluster of them for trying it.

mod executor;
mod local;
mod options;
mod scheduler;

pub use executor::Executor;
pub use local::Local;
pub use options::{USUAL_ADDRESS, own_address};
pub use scheduler::Scheduler;
