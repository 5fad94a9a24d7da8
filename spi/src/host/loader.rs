//! A loader's shared state, and the holds that keep it mapped.

use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::claims::Origin;
use super::connector::Connector;
use super::gate::Gate;
use super::outbox::Outbox;
use super::party::Party;
use super::release::{self, Remains};
use super::sync::{Lock, Mutex};
use super::tenancy::{LastLease, Tenancy, Ticket};
use super::{Host, LeaseStatus, LoaderState, LoaderStatus, Outcome, Report, Root, RootKind, Usage, sys};
use crate::LoaderId;

pub(super) struct Core {
    pub id: LoaderId,
    pub label: String,
    pub host: Host,
    pub tenancy: Tenancy<Note>,
    pub gate: Arc<Gate>,
    pub parents: Vec<Arc<Core>>,
    /// Set when loading ends, in the order of their names.
    pub connectors: OnceLock<Vec<Connector>>,
    /// One for each image, for as long as it is mapped.
    pub meters: Mutex<Vec<(Arc<Party>, sys::Meter)>>,
    /// What the release disposes of. It takes it from here.
    pub remains: Mutex<Option<Remains>>,
    pub outbox: Outbox,
    /// Reached through a pointer that only a load sets. Cargo gives the `host` feature to every
    /// connector that is built beside a host, and a direct call would link all of this into them.
    release: fn(&Arc<Core>, LastLease) -> Report,
}

/// Who has a lease or a loan.
pub(super) enum Note {
    Lease(&'static Location<'static>),
    Child { label: String, taken_at: &'static Location<'static> },
    Object { origin: Arc<Origin>, holder: Option<Arc<Party>>, taken_at: String },
}

/// A lease or a loan. While one exists, the loader's images are mapped.
pub(super) struct Hold {
    pub core: Arc<Core>,
    ticket: Option<Ticket>,
}

impl Core {
    /// A loader with no images yet, and its first lease.
    pub fn create(host: &Host, label: String, parents: Vec<Arc<Self>>, note: Note) -> Hold {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let (tenancy, ticket) = Tenancy::new(note);
        let core = Arc::new(Self {
            id: LoaderId(NEXT.fetch_add(1, Ordering::Relaxed)),
            label,
            host: host.clone(),
            tenancy,
            gate: Arc::new(Gate::new()),
            parents,
            connectors: OnceLock::new(),
            meters: Mutex::default(),
            remains: Mutex::default(),
            outbox: Outbox::default(),
            release: release::release,
        });
        host.0.loaders.locked().insert(core.id, core.clone());
        Hold { core, ticket: Some(ticket) }
    }

    pub fn lease(self: &Arc<Self>, note: Note) -> Result<Hold, Note> {
        self.tenancy.lease(note).map(|ticket| Hold { core: self.clone(), ticket: Some(ticket) })
    }

    pub fn lend(self: &Arc<Self>, note: Note) -> Result<Hold, Note> {
        self.tenancy.lend(note).map(|ticket| Hold { core: self.clone(), ticket: Some(ticket) })
    }

    pub fn connectors(&self) -> &[Connector] {
        self.connectors.get().map_or(&[], Vec::as_slice)
    }

    /// For messages about the loader as a whole.
    pub fn names(&self) -> String {
        self.connectors().iter().map(Connector::name).collect::<Vec<_>>().join(", ")
    }

    pub fn exports(&self, interface: &str) -> impl Iterator<Item = (&Connector, usize)> {
        self.connectors().iter().filter_map(move |connector| Some((connector, connector.export(interface)?)))
    }

    /// The first export of `interface` among the parents, or else among their ancestors.
    pub fn inherited(&self, interface: &str) -> Option<(&Connector, usize)> {
        let direct = self.parents.iter().find_map(|parent| parent.exports(interface).next());
        direct.or_else(|| self.parents.iter().find_map(|parent| parent.inherited(interface)))
    }

    pub fn report(&self, outcome: Outcome) -> Report {
        Report {
            outcome,
            hooks: Vec::new(),
            roots: Vec::new(),
            swept: Usage::default(),
            loader: self.id,
            label: self.label.clone(),
        }
    }

    pub fn loan_roots(&self) -> Vec<Root> {
        self.tenancy.loans(|note| match note {
            Note::Object { origin, holder, .. } => {
                let holder = holder.as_ref().map_or("the host".to_owned(), |holder| {
                    format!("`{}` (loader {})", holder.connector(), holder.loader)
                });
                let detail = format!("a `{}`, made at {}, is still held by {holder}", origin.interface, origin.made_at);
                let owner = origin.owner.as_ref().map_or("", |owner| owner.connector());
                Root::new(RootKind::Loan, owner, detail, "take it back in a release hook")
            }
            _ => Root::new(
                RootKind::Child,
                &self.names(),
                format!("{} is pinned", note.status().what),
                "remove that loader's roots",
            ),
        })
    }

    pub fn status(&self) -> LoaderStatus {
        let leases = self.tenancy.leases(Note::status);
        let (state, roots) = match self.outbox.standing() {
            Some(roots) if roots.is_empty() => (LoaderState::Unloaded, roots),
            Some(roots) => (LoaderState::Pinned, roots),
            None if leases.is_empty() => (LoaderState::Releasing, Vec::new()),
            None => (LoaderState::Live, Vec::new()),
        };
        let meters = self.meters.locked();
        LoaderStatus {
            id: self.id,
            label: self.label.clone(),
            state,
            connectors: self.connectors().iter().map(Connector::info).collect(),
            parents: self.parents.iter().map(|parent| parent.id).collect(),
            leases,
            roots,
            usage: meters
                .iter()
                .map(|(party, meter)| Usage { handles: party.foreign_handles(), ..meter.usage() })
                .sum(),
        }
    }
}

impl Note {
    fn status(&self) -> LeaseStatus {
        let spell = |place: &Location<'_>| format!("{}:{}", place.file(), place.line());
        let (what, taken_at) = match self {
            Self::Lease(place) => ("lease".to_owned(), spell(place)),
            Self::Child { label, taken_at } => (format!("child loader `{label}`"), spell(taken_at)),
            Self::Object { origin, taken_at, .. } => {
                (format!("handle to a `{}` made at {}", origin.interface, origin.made_at), taken_at.clone())
            }
        };
        LeaseStatus { what, taken_at }
    }
}

impl Hold {
    /// Ends the hold. If it was the last lease, releases the loader on this thread.
    pub fn release(mut self) -> Report {
        match self.surrender() {
            Some(last) => (self.core.release)(&self.core, last),
            None => self.core.report(Outcome::InUse),
        }
    }

    fn surrender(&mut self) -> Option<LastLease> {
        self.core.tenancy.surrender(self.ticket.take()?)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // This may be an executor's thread, a destructor, or a callback from the image itself.
        if let Some(last) = self.surrender() {
            let core = self.core.clone();
            release::spawn("unmoor-release", move || drop((core.release)(&core, last)));
        }
    }
}
