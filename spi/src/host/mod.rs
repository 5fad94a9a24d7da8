//! Loading, calling and releasing connectors from your own engine.
//!
//! ```no_run
//! use unmoor_spi::host::{Host, Outcome, Plan};
//!
//! #[unmoor_spi::interface]
//! trait Greeter {
//!     fn greet(&self, name: &str) -> String;
//! }
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let host = Host::default();
//! let lease = host.load(Plan::new("job-1").with(host.trust("libgreeter.so")?))?;
//! println!("{}", lease.get::<dyn Greeter>()?.greet("world")?);
//! assert_eq!(lease.release().outcome, Outcome::Unloaded);
//! # Ok(())
//! # }
//! ```
//!
//! Unmoor installs no allocator, panic hook or subscriber in the host, and no signal handler unless it is
//! [asked to](name_crashes). It has one set
//! of fork and exit handlers, and a thread only while a load or a release is under way, a loader is pinned or isolated, or a
//! loaded connector has a process id of its own.

// The layers, from the top. Each uses only those below it.
mod api;

#[cfg(unmoor_isolates)]
mod guest;

mod loader;

mod isolation;

mod instance;

mod files;

mod sys;

mod base;

pub use api::{Host, Lease, Loader, Plan, Released, Tied};
pub use base::{
    ConnectorInfo, ConnectorKind, ConnectorSpec, Crash, DanglingPointer, Effect, HookReport, HookResult, LeaseStatus,
    LibraryInfo, Limits, LoadError, LoaderState, LoaderStatus, Manifest, Outcome, PlainLibrary, Report, Reset,
    RetiredThread, Root, RootKind, Settings, Unfit, Usage,
};
pub use files::{KeptFile, Revision, Trusted};
#[cfg(unmoor_isolates)]
pub(crate) use instance::made_at;
pub(crate) use instance::{Arguments, HANDLES};
pub use sys::name_crashes;
#[doc(hidden)]
pub use sys::{
    AllocationTracer, Quarantine, UnmappedRanges, dormant_files, fork_and_wait, free_thread_keys, has_go_runtime,
    trim_heap,
};
