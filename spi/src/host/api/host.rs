//! A host, and what it is asked to load.

use std::fmt;
use std::sync::Arc;

use super::{Lease, Loader};
use crate::LoaderId;
use crate::host::base::{ConnectorSpec, Limits, LoadError, Report, Settings};
use crate::host::files::Trusted;
use crate::host::loader::{self, HostState, Request};

/// Loads connectors, and sees each loader through to its end. Clones share everything.
///
/// Leases stay valid when the last clone is dropped.
#[derive(Clone)]
pub struct Host(Arc<HostState>);

impl Host {
    /// A host that follows `settings`.
    #[inline]
    pub fn new(settings: Settings) -> Self {
        #[cfg(unmoor_isolates)]
        crate::host::guest::register();
        Self(Arc::new(HostState::new(settings)))
    }

    /// Decides to trust a connector, and validates it without running any of it. Give its path, or a
    /// [`PlainLibrary`](crate::host::PlainLibrary).
    ///
    /// Once loaded, its code can do whatever this process can: name only a file that you would
    /// also run as a program.
    pub fn trust(&self, connector: impl Into<ConnectorSpec>) -> Result<Trusted, LoadError> {
        // Its objects would be counted by one host and freed by the other.
        if self.0.is_nested {
            return Err(LoadError::Nested);
        }
        Trusted::open(&connector.into(), &self.0.files, &self.0.settings)
    }

    /// Loads a private image of each connector in `plan`, and returns the loader's first lease.
    ///
    /// If one fails, those already opened are released, hooks included, before this returns.
    #[track_caller]
    pub fn load(&self, plan: Plan) -> Result<Lease, LoadError> {
        self.load_with(plan, None::<fn()>)
    }

    /// As [`load`](Self::load), and calls `make_way` once every connector has been linked, before any code runs.
    ///
    /// That is the moment to release a loader that this one replaces: a file that cannot be loaded at all has
    /// been refused by then.
    #[track_caller]
    pub fn load_after(&self, plan: Plan, make_way: impl FnOnce()) -> Result<Lease, LoadError> {
        self.load_with(plan, Some(make_way))
    }

    #[track_caller]
    fn load_with(&self, plan: Plan, make_way: Option<impl FnOnce()>) -> Result<Lease, LoadError> {
        let mut request = Request::new(LoaderId::new(), plan.label, plan.files);
        request.is_shared = plan.is_shared;
        request.parents = plan.parents.iter().map(|lease| lease.loader.clone()).collect();
        if let Some(predecessor) = &plan.predecessor {
            request.from_predecessor = predecessor.0.for_successor.clone();
        }
        request.from_predecessor.make_newest();

        let needs_process = request.files.iter().any(|file| file.manifest().needs_process)
            || !plan.ancestors.is_empty()
            || request.parents.iter().any(|parent| parent.isolated.get().is_some());
        let (loader, hold) = match plan.limits.or(needs_process.then(Limits::default)) {
            Some(limits) => loader::load_isolated(&self.0, request, plan.ancestors, limits, make_way)?,
            None => loader::load_here(&self.0, request, make_way)?,
        };
        Ok(Lease { loader, hold })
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

    /// The memory of the unmapped copies that are kept for later loads.
    pub fn kept_bytes(&self) -> u64 {
        self.0.files.bytes()
    }

    /// Replaces [`Settings::max_kept_bytes`], and lets go of the copies past it now.
    pub fn set_max_kept_bytes(&self, bytes: u64) {
        self.0.files.set_max_bytes(bytes);
    }

    /// Looks at the pinned loaders now, as a background thread otherwise does within a second.
    pub fn revisit_pinned(&self) {
        loader::pinned::revisit(&self.0);
    }
}

impl Default for Host {
    #[inline]
    fn default() -> Self {
        Self::new(Settings::default())
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host")
            .field("settings", &self.0.settings)
            .finish_non_exhaustive()
    }
}

/// What to load as one loader.
#[derive(Debug)]
pub struct Plan {
    label: String,
    is_shared: bool,
    files: Vec<Trusted>,
    parents: Vec<Lease>,
    predecessor: Option<Loader>,
    /// If it is to be isolated.
    limits: Option<Limits>,
    ancestors: Vec<Trusted>,
}

impl Plan {
    /// A loader for the job called `label`. Its connectors log within a `job` span of that name,
    /// under the span that is current at the load.
    pub fn new(label: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            is_shared: false,
            files: Vec::new(),
            parents: Vec::new(),
            predecessor: None,
            limits: None,
            ancestors: Vec::new(),
        }
    }

    /// A loader that many jobs use. Its connectors log within the span of whoever calls them.
    pub fn shared(label: impl Into<String>) -> Self {
        Self {
            is_shared: true,
            ..Self::new(label)
        }
    }

    /// Adds a connector. Order and repeats make no difference.
    pub fn with(mut self, connector: Trusted) -> Self {
        self.files.push(connector);
        self
    }

    /// Adds a parent, whose exports the connectors get from [`shared`](crate::shared).
    ///
    /// The parent's hooks wait for this loader's, and it stays mapped while this loader does.
    pub fn under(mut self, parent: Lease) -> Self {
        self.parents.push(parent);
        self
    }

    /// Has it loaded in a process of its own, within these limits. It is used just as any other loader.
    ///
    /// That process loads the files of the plan's parents again, for itself. It is this program started anew, which
    /// never reaches its `main`.
    pub fn isolated(self, limits: Limits) -> Self {
        Self {
            limits: Some(limits),
            ..self
        }
    }

    /// Isolates it, and adds a parent or a parent's ancestor that is loaded only in its process.
    pub fn with_ancestor(mut self, ancestor: Trusted) -> Self {
        self.ancestors.push(ancestor);
        self
    }

    /// Gives its connectors what those of `predecessor` [hand over](crate::hand_over), whenever they do.
    pub fn succeeding(self, predecessor: Loader) -> Self {
        Self {
            predecessor: Some(predecessor),
            ..self
        }
    }
}
