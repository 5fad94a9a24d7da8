//! Making a loader.

use std::panic::Location;
use std::sync::Arc;

use super::connector::Connector;
use super::loader::{Core, Note};
use super::logs::Journal;
use super::party::Party;
use super::release::Remains;
use super::sync::Lock;
use super::{Host, Lease, LoadError, Trusted, sys};

/// What to load as one loader.
#[derive(Debug)]
pub struct Plan {
    label: String,
    is_shared: bool,
    files: Vec<Trusted>,
    parents: Vec<Lease>,
}

impl Plan {
    /// A loader for the job called `label`. Its connectors log within a `job` span of that name,
    /// under the span that is current at the load.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), is_shared: false, files: Vec::new(), parents: Vec::new() }
    }

    /// A loader that many jobs use. Its connectors log within the span of whoever calls them.
    pub fn shared(label: impl Into<String>) -> Self {
        Self { is_shared: true, ..Self::new(label) }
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
}

#[track_caller]
pub(super) fn load(host: &Host, plan: Plan) -> Result<Lease, LoadError> {
    let Plan { label, is_shared, files, parents } = plan;
    let files = plugin_set(files)?;
    for file in &files {
        host.0.pinned.admit(&file.content, host.0.settings.max_pinned)?;
    }
    // Everything that can be refused is, before any code runs.
    let copies = files.iter().map(|file| file.copy(&host.0.shelf)).collect::<Result<Vec<_>, _>>()?;

    let taken_at = Location::caller();
    let child = |parent: &Lease| parent.0.core.lease(Note::Child { label: label.clone(), taken_at }).ok();
    let mut remains = Remains::under(parents.iter().filter_map(child).collect(), taken_at);
    let journal = Journal::new(&label, is_shared);
    let hold =
        Core::create(host, label, parents.iter().map(|parent| parent.0.core.clone()).collect(), Note::Lease(taken_at));
    let core = &hold.core;

    let mut connectors = Vec::new();
    let opened = files.iter().zip(copies).try_for_each(|(file, copy)| {
        let party = Party::new(core, file.content.clone(), journal.for_image());
        open(core, party, copy, &mut remains, &mut connectors).map_err(|message| (file, message))
    });
    core.connectors.get_or_init(|| connectors);
    *core.remains.locked() = Some(remains);

    match opened {
        Ok(()) => Ok(Lease(hold)),
        Err((file, message)) => {
            let (connector, path) = (file.manifest().name.clone(), file.path().to_owned());
            Err(LoadError::Failed { connector, path, message, report: Box::new(hold.release()) })
        }
    }
}

/// Sorts by name, so that nothing depends on the order in which they were given.
fn plugin_set(mut files: Vec<Trusted>) -> Result<Vec<Trusted>, LoadError> {
    files.sort_by(|a, b| a.manifest().name.cmp(&b.manifest().name));
    files.dedup_by(|a, b| a.path() == b.path() || a.revision() == b.revision() && cfg!(unix));
    match files.array_windows().find(|[a, b]| a.manifest().name == b.manifest().name) {
        Some(pair) => Err(LoadError::Duplicate {
            connector: pair[0].manifest().name.clone(),
            paths: pair.each_ref().map(|file| file.path().to_owned()),
        }),
        None => Ok(files),
    }
}

/// Records each step as it succeeds, so that the release after a failure undoes just those.
fn open(
    core: &Core,
    party: Arc<Party>,
    copy: sys::PrivateCopy,
    remains: &mut Remains,
    connectors: &mut Vec<Connector>,
) -> Result<(), String> {
    let image = copy.open(party.mooring(), core.gate.clone())?;
    core.meters.locked().push((party.clone(), image.meter()));
    let connector = Connector::discover(&image, &party);
    remains.add(party, image);
    // SAFETY: the caller holds the loader's first lease.
    unsafe { connectors.push_mut(connector?).init() }
}
