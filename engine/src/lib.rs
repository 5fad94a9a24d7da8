//! Loaders for jobs: found by name, keyed by job and plugin set, under shared parents.
//!
//! ```no_run
//! use unmoor_engine::{Config, Engine};
//!
//! #[unmoor_spi::interface]
//! trait Greeter {
//!     fn greet(&self, name: &str) -> String;
//! }
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let engine = Engine::new(Config::default().search_in("plugins"));
//! let lease = engine.acquire("job-1", ["english"])?;
//! println!("{}", lease.get::<dyn Greeter>()?.greet("world")?);
//! println!("{}", engine.release(lease));
//! # Ok(())
//! # }
//! ```
//!
//! The engine knows no connector. Each one's manifest names the parents that it needs, and its
//! own hooks do its cleanup.

mod awaiting;
#[doc(hidden)]
pub mod cargo;
pub mod check;
mod config;
mod engine;
mod error;
mod family;
mod footprint;
#[doc(hidden)]
pub mod growth;
mod registry;
mod search;
mod service;
mod status;

pub use config::Config;
pub use engine::Engine;
pub use error::Error;
#[doc(hidden)]
pub use footprint::Footprint;
pub use status::{Counters, Status};
pub use unmoor_spi::host::{
    ConnectorInfo, ConnectorKind, ConnectorSpec, Crash, DanglingPointer, Effect, HookReport, HookResult, Lease,
    LeaseStatus, LibraryInfo, Limits, LoadError, Loader, LoaderState, LoaderStatus, Manifest, Outcome, PlainLibrary,
    Released, Report, Reset, RetiredThread, Root, RootKind, Settings, Tied, Unfit, Usage, name_crashes,
};
