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
//! Unmoor installs no allocator, signal handler, panic hook or subscriber in the host. It has a
//! thread only while a release is under way or a loader is pinned.

mod claims;
mod compare;
mod connector;
mod error;
mod file;
mod gate;
mod hooks;
mod lease;
mod load;
mod loader;
mod logs;
mod manifest;
mod outbox;
mod party;
mod pinned;
mod release;
mod report;
mod settings;
mod shelf;
mod status;
mod sync;
mod sys;
mod tenancy;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub(crate) use claims::CLAIMS;
pub use connector::ConnectorInfo;
pub use error::{LoadError, Unfit};
pub use file::{Revision, Trusted};
pub use lease::{Lease, Loader};
pub use load::Plan;
pub use manifest::Manifest;
pub use outbox::Released;
pub use report::{HookReport, HookResult, Outcome, Report, Root, RootKind, Usage};
pub use settings::Settings;
pub use status::{LeaseStatus, LoaderState, LoaderStatus};
#[doc(hidden)]
pub use sys::free_thread_keys;

use crate::LoaderId;
use crate::panic::{contain, note};
use loader::Core;
use sync::{Lock, Mutex};

/// Loads connectors, and sees each loader through to its end. Clones share everything.
///
/// Leases stay valid when the last clone is dropped.
#[derive(Clone, Default)]
pub struct Host(Arc<Shared>);

type Observer = Arc<dyn Fn(&Report) + Send + Sync>;

#[derive(Default)]
struct Shared {
    settings: Settings,
    shelf: shelf::Shelf,
    /// Every loader that is live or pinned. This is what keeps a pinned one's state alive.
    loaders: Mutex<BTreeMap<LoaderId, Arc<Core>>>,
    pinned: pinned::Watch,
    observers: Mutex<Vec<Observer>>,
}

impl Host {
    /// A host that follows `settings`.
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(Shared { settings, ..Shared::default() }))
    }

    /// Decides to trust the connector at `path`, and validates it without running any of it.
    ///
    /// Once loaded, its code can do whatever this process can: name only a file that you would
    /// also run as a program.
    pub fn trust(&self, path: impl AsRef<Path>) -> Result<Trusted, LoadError> {
        Trusted::open(path.as_ref(), &self.0.shelf, &self.0.settings)
    }

    /// Loads a private image of each connector in `plan`, and returns the loader's first lease.
    ///
    /// If one fails, those already opened are released, hooks included, before this returns.
    #[track_caller]
    pub fn load(&self, plan: Plan) -> Result<Lease, LoadError> {
        load::load(self, plan)
    }

    /// Calls `observer` with the report of each release, and again when a pinned loader unloads.
    ///
    /// It runs on the releasing thread, so it should be quick.
    pub fn on_release(&self, observer: impl Fn(&Report) + Send + Sync + 'static) {
        self.0.observers.locked().push(Arc::new(observer));
    }

    /// Every loader that is live, being released or pinned, oldest first.
    pub fn loaders(&self) -> Vec<Loader> {
        self.0.loaders.locked().values().cloned().map(Loader).collect()
    }

    /// Looks at the pinned loaders now, as a background thread otherwise does within a second.
    pub fn revisit_pinned(&self) {
        self.0.pinned.revisit();
    }

    fn announce(&self, report: &Report) {
        let observers = self.0.observers.locked().clone();
        for observer in observers {
            if let Err(message) = contain(|| observer(report)) {
                note!(WARN, "a release observer panicked: {message}");
            }
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("settings", &self.0.settings).finish_non_exhaustive()
    }
}
