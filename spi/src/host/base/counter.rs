//! Counts the leases and loans on a loader, and starts its release at the last lease.

use std::panic::Location;
use std::sync::Arc;

use super::holds::{Holds, LastLease, Ticket};
use super::{LeaseStatus, Report};
use crate::LoaderId;
use crate::fork::Mutex;

/// Releases the loader, and has its report if that was done here.
type OnLastLease = Box<dyn FnOnce(LastLease, Manner) -> Option<Report> + Send>;

#[derive(PartialEq)]
pub(crate) enum Manner {
    OnThisThread,
    InBackground,
}

pub(crate) struct Counter {
    pub holds: Holds<Note>,
    /// Cargo gives the `host` feature to every connector that is built beside a host. Were this a
    /// direct call, each would link the whole loader.
    on_last_lease: Mutex<Option<OnLastLease>>,
}

/// A lease or a loan. While one exists, the loader's images are mapped.
pub(crate) struct Hold {
    counter: Arc<Counter>,
    ticket: Option<Ticket>,
}

/// Who has a lease or a loan.
pub(crate) enum Note {
    Lease(&'static Location<'static>),
    Child {
        label: String,
        taken_at: &'static Location<'static>,
    },
    Object {
        origin: Arc<Origin>,
        holder: Option<Arc<ImageName>>,
        taken_at: String,
    },
}

/// What reports say about an object.
pub(crate) struct Origin {
    pub interface: String,
    pub made_at: String,
    /// `None` for the host.
    pub owner: Option<Arc<ImageName>>,
}

/// What reports call an image.
pub(crate) struct ImageName {
    pub connector: String,
    pub loader: LoaderId,
}

impl Counter {
    /// A counter with its first lease.
    pub fn new(note: Note) -> (Arc<Self>, Hold) {
        let (holds, ticket) = Holds::new(note);
        let counter = Arc::new(Self {
            holds,
            on_last_lease: Mutex::default(),
        });
        (
            counter.clone(),
            Hold {
                counter,
                ticket: Some(ticket),
            },
        )
    }

    /// Call it while the first lease lasts.
    pub fn on_last_lease(&self, callback: impl FnOnce(LastLease, Manner) -> Option<Report> + Send + 'static) {
        *self.on_last_lease.locked() = Some(Box::new(callback));
    }

    pub fn lease(self: &Arc<Self>, note: Note) -> Result<Hold, Note> {
        self.holds.lease(note).map(|ticket| Hold {
            counter: self.clone(),
            ticket: Some(ticket),
        })
    }

    pub fn lend(self: &Arc<Self>, note: Note) -> Result<Hold, Note> {
        self.holds.lend(note).map(|ticket| Hold {
            counter: self.clone(),
            ticket: Some(ticket),
        })
    }
}

impl Hold {
    /// Ends the hold. If it was the last lease, releases the loader on this thread.
    pub fn release(mut self) -> Option<Report> {
        self.surrender(Manner::OnThisThread).flatten()
    }

    /// Ends the hold as dropping it does, and returns whether that has started the release.
    pub fn end(mut self) -> bool {
        self.surrender(Manner::InBackground).is_some()
    }

    fn surrender(&mut self, manner: Manner) -> Option<Option<Report>> {
        let last = self.counter.holds.surrender(self.ticket.take()?)?;
        // There is none only if the load unwound, and then the images stay mapped.
        let release = self.counter.on_last_lease.locked().take()?;
        Some(release(last, manner))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // This may be an executor's thread, a destructor, or a callback from the image itself.
        self.surrender(Manner::InBackground);
    }
}

impl Note {
    pub fn status(&self) -> LeaseStatus {
        let spell = |place: &Location<'_>| format!("{}:{}", place.file(), place.line());
        let (what, taken_at) = match self {
            Self::Lease(place) => ("lease".to_owned(), spell(place)),
            Self::Child { label, taken_at } => (format!("child loader `{label}`"), spell(taken_at)),
            Self::Object { origin, taken_at, .. } if origin.interface == "Bytes" => {
                ("`Bytes` of the connector's memory".to_owned(), taken_at.clone())
            }
            Self::Object { origin, taken_at, .. } => (
                format!("handle to a `{}` made at {}", origin.interface, origin.made_at),
                taken_at.clone(),
            ),
        };
        LeaseStatus { what, taken_at }
    }
}
