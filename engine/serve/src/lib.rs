//! The worker behind `unmoor serve`, and the client behind `unmoor submit`.
//!
//! ```text
//! client -> listener -> routes -> admission -> queue <- runners -> unmoor-job
//! ```
//!
//! A *submission* is one job file. It is one job, or one for each of its tables. The routes run on one async thread, and
//! the jobs on plain threads. The queue between them is all that they share, and everything in it is bounded.
//!
//! The HTTP interface is stable. This crate's Rust interface is not: to run jobs from a program, use `unmoor-job`.

mod admission;
mod client;
mod history;
mod ids;
mod listener;
mod metrics;
mod protocol;
mod queue;
mod routes;
mod runner;
mod secrets;
mod tls;
mod worker;

pub use admission::Rules;
pub use client::{Client, Trouble};
pub use ids::AcceptedIds;
pub use listener::Listener;
pub use protocol::{Request, Running, Stage, Submission};
pub use secrets::Token;
pub use tls::Tls;
pub use worker::{Bounds, Worker};
