//! The host's references to a loader.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::Released;
use crate::host::base::counter::{Hold, Note};
use crate::host::base::{ConnectorInfo, Crash, LoaderStatus, Outcome, Report};
use crate::host::isolation::Isolated;
use crate::host::loader::LoaderRecord;
use crate::host::sys::UnmappedRanges;
use crate::interface::catalog::describe;
use crate::{Handle, Interface, LoaderId, LookupError, Value};

/// A counted reference to a loader. Its hooks run when the last one ends.
///
/// Every [`Handle`] that the host holds is a lease too. Dropping the last never blocks: the
/// release runs on another thread, and [`Loader::released`] has its report.
pub struct Lease {
    pub(super) loader: Arc<LoaderRecord>,
    pub(super) hold: Hold,
}

/// Names a loader without keeping it loaded.
#[derive(Clone)]
pub struct Loader(pub(super) Arc<LoaderRecord>);

impl Lease {
    /// A new object of the one connector in this loader that exports `I`.
    #[track_caller]
    pub fn get<I: Interface + ?Sized>(&self) -> Result<Handle<I>, LookupError> {
        self.find(None)
    }

    /// A new object of `I` from the connector called `connector`.
    #[track_caller]
    pub fn get_from<I: Interface + ?Sized>(&self, connector: &str) -> Result<Handle<I>, LookupError> {
        self.find(Some(connector))
    }

    /// What is loaded, in the order of loading: by name, with the connectors in Rust last.
    pub fn connectors(&self) -> Vec<ConnectorInfo> {
        self.loader.connector_infos()
    }

    /// Runs the connectors' exercises on this thread, until one fails or panics.
    #[doc(hidden)]
    pub fn exercise(&self) -> Result<(), String> {
        match self.loader.isolated.get() {
            Some(isolated) => isolated.exercise(),
            // SAFETY: this lease keeps the images mapped.
            None => unsafe { self.loader.connectors.exercise() },
        }
    }

    /// The loader that this is a lease on.
    pub fn loader(&self) -> Loader {
        Loader(self.loader.clone())
    }

    /// Ends this lease. If it is the last, the release runs on this thread, which it blocks;
    /// otherwise the outcome is [`InUse`](Outcome::InUse).
    pub fn release(self) -> Report {
        self.hold
            .release()
            .unwrap_or_else(|| self.loader.new_report(Outcome::InUse))
    }

    /// As [`release`](Self::release), but on another thread. The lease ends now, even if the future is dropped.
    pub fn release_async(self) -> impl Future<Output = Report> + Send + use<> {
        let released = self.loader().released();
        let in_use = self.loader.new_report(Outcome::InUse);
        let was_last = self.hold.end();
        async move { if was_last { released.await } else { in_use } }
    }

    /// Has the status say that this lease was taken at `place`.
    #[doc(hidden)]
    pub fn taken_at(self, place: &'static Location<'static>) -> Self {
        let hold = self.loader.counter.lease(Note::Lease(place)).ok();
        Self {
            hold: hold.expect("a loader with a lease can be leased again"),
            ..self
        }
    }

    #[track_caller]
    fn find<I: Interface + ?Sized>(&self, name: Option<&str>) -> Result<Handle<I>, LookupError> {
        // SAFETY: this lease keeps the images mapped, and `make` compares the export with `I`.
        unsafe {
            let object = match self.loader.isolated.get() {
                Some(isolated) => isolated.make::<I>(name)?,
                None => self.loader.connectors.make(name, I::NAME, describe::<I>)?,
            };
            Ok(Handle::lift(object, Location::caller()))
        }
    }
}

impl Clone for Lease {
    #[track_caller]
    fn clone(&self) -> Self {
        self.loader()
            .lease()
            .expect("a loader with a lease can be leased again")
    }
}

impl Loader {
    /// The id that its connectors see as [`loader`](crate::loader).
    pub fn id(&self) -> LoaderId {
        self.0.id
    }

    /// The job or other label that it was loaded under.
    pub fn label(&self) -> &str {
        &self.0.label
    }

    /// A new lease, unless the last one has ended.
    #[track_caller]
    pub fn lease(&self) -> Option<Lease> {
        let hold = self.0.counter.lease(Note::Lease(Location::caller())).ok()?;
        Some(Lease {
            loader: self.0.clone(),
            hold,
        })
    }

    /// Whether its connectors are in a process of their own.
    pub fn is_isolated(&self) -> bool {
        self.0.isolated.get().is_some()
    }

    /// The id of that process, from the end of the load for as long as it runs.
    pub fn process(&self) -> Option<u32> {
        self.0.isolated.get()?.process_id()
    }

    /// Whether it is isolated, and its process has ended or is about to. Every call of it fails then.
    pub fn has_ended(&self) -> bool {
        self.0.isolated.get().is_some_and(Isolated::has_ended)
    }

    /// Why that is, unless it has only been released.
    pub fn crash(&self) -> Option<Crash> {
        self.0.isolated.get()?.crash()
    }

    /// Gives it the whole of its time limit again, if it has one. A job does that before its commit.
    pub fn restart_time_limit(&self) {
        if let Some(isolated) = self.0.isolated.get() {
            isolated.restart_time_limit();
        }
    }

    /// Ends its process without running its hooks, and so fails its calls, also those that hang.
    ///
    /// It returns `false` and does nothing unless the loader is isolated.
    pub fn kill(&self) -> bool {
        self.0.isolated.get().map(Isolated::kill).is_some()
    }

    /// The report of its release, to await or wait for.
    pub fn released(&self) -> Released {
        Released::new(self.0.clone())
    }

    /// The report of its release if that is in, and otherwise one that says it is in use.
    #[doc(hidden)]
    pub fn report(&self) -> Report {
        self.0
            .report
            .wait(std::time::Duration::ZERO)
            .unwrap_or_else(|| self.0.new_report(Outcome::InUse))
    }

    /// How many leases it has now, which is far cheaper to ask than its status.
    pub fn lease_count(&self) -> usize {
        self.0.counter.holds.lease_count()
    }

    /// Where its images were, the first time that this is asked after it has unloaded.
    #[doc(hidden)]
    pub fn unmapped_ranges(&self) -> Vec<UnmappedRanges> {
        std::mem::take(&mut self.0.unmapped.locked())
    }

    /// What it is and holds now.
    pub fn status(&self) -> LoaderStatus {
        self.0.status()
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Lease").field(&self.loader()).finish()
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
