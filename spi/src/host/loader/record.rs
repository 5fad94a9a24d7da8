//! What a host knows of its loaders, and each loader of itself. Each refers to the other.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::ending::Ending;
use super::hooks::Subject;
use super::report_slot::ReportSlot;
use super::resources::Resources;
use crate::LoaderId;
use crate::fork::{Mutex, Repair};
use crate::host::base::counter::{Counter, Note};
use crate::host::base::gate::Gate;
use crate::host::base::isolation::is_guest;
use crate::host::base::{ConnectorInfo, LoaderState, LoaderStatus, Outcome, Report, Root, Settings, Usage};
use crate::host::files::FileCache;
use crate::host::instance::{Common, Connector, Connectors, HandOver, Instance, LoaderSymbols};
use crate::host::isolation::Isolated;
use crate::host::sys;
use crate::panic::{contain, note};

type Observer = Arc<dyn Fn(&Report) + Send + Sync>;

pub(crate) struct HostState {
    pub settings: Settings,
    /// Whether the host is itself a part of some other host's image.
    pub is_nested: bool,
    pub files: FileCache,
    /// Every loader that is live or pinned. This is what keeps a pinned one's state alive.
    pub loaders: Mutex<BTreeMap<LoaderId, Arc<LoaderRecord>>>,
    pub observers: Mutex<Vec<Observer>>,
    pub(super) ending: Ending,
    pub(super) pinned: Mutex<PinnedLoaders>,
}

#[derive(Default)]
pub(super) struct PinnedLoaders {
    pub loaders: Vec<Arc<LoaderRecord>>,
    /// The fork generation that has a thread watching them, if any does.
    pub watched_in: Option<u32>,
    /// Between two looks. It doubles while nothing new is pinned.
    pub pause: Duration,
}

pub(crate) struct LoaderRecord {
    pub common: Arc<Common>,
    pub label: String,
    pub connectors: Arc<Connectors>,
    /// Its process, if it has one. It has no connectors or resources here then.
    pub isolated: OnceLock<Isolated>,
    pub report: ReportSlot,
    /// Where its images were, once it is unloaded.
    pub unmapped: Mutex<Vec<sys::UnmappedRanges>>,
    pub(super) host: Arc<HostState>,
    pub(super) parents: Vec<Arc<Self>>,
    /// One for each image, for as long as it is mapped.
    pub(super) meters: Mutex<Vec<(Arc<Instance>, sys::Meter)>>,
    pub(super) state: Mutex<State>,
}

/// Where a loader is in its life, in this order. Whoever has its resources moves it on.
pub(super) enum State {
    /// An isolated loader stays here for as long as it is leased.
    Loading,
    Live(Resources),
    Releasing,
    /// `roots` are from the last look. It has no resources during a look, or if policy pins it.
    Pinned {
        roots: Vec<Root>,
        resources: Option<Resources>,
    },
    Unloaded,
}

impl HostState {
    pub fn new(settings: Settings) -> Self {
        sys::prepare_process();
        let files = FileCache::new(settings.max_kept_bytes, settings.reset && !is_guest());
        let ending = Ending::default();
        Self {
            settings,
            is_nested: sys::is_within_an_image(),
            files,
            loaders: Mutex::default(),
            observers: Mutex::default(),
            ending,
            pinned: Mutex::default(),
        }
    }

    pub(super) fn announce(&self, report: &Report) {
        let observers = self.observers.locked().clone();
        for observer in observers {
            if let Err(message) = contain(|| observer(report)) {
                note!(WARN, "host", "a release observer panicked: {message}");
            }
        }
    }
}

impl LoaderRecord {
    /// Lists a loader that has no images yet.
    pub(super) fn new(
        host: &Arc<HostState>,
        id: LoaderId,
        label: String,
        parents: Vec<Arc<Self>>,
        counter: Arc<Counter>,
        from_predecessor: HandOver,
    ) -> Arc<Self> {
        let mut seen = HashSet::new();
        let ancestors = parents
            .iter()
            .map(|parent| &parent.connectors)
            .chain(parents.iter().flat_map(|parent| &parent.ancestors));
        let common = Common {
            id,
            counter,
            gate: Arc::new(Gate::new()),
            ancestors: ancestors
                .filter(|ancestor| seen.insert(Arc::as_ptr(ancestor)))
                .cloned()
                .collect(),
            scheduled_hooks: Mutex::default(),
            symbols: LoaderSymbols::default(),
            for_successor: from_predecessor.next(),
            from_predecessor,
        };
        let loader = Arc::new(Self {
            common: Arc::new(common),
            label,
            connectors: Arc::default(),
            isolated: OnceLock::new(),
            report: ReportSlot::default(),
            unmapped: Mutex::default(),
            host: host.clone(),
            parents,
            meters: Mutex::default(),
            state: Mutex::new(State::Loading),
        });
        host.loaders.locked().insert(loader.id, loader.clone());
        loader
    }

    pub fn new_report(&self, outcome: Outcome) -> Report {
        const LEASES_SHOWN: usize = 20;
        let peak_bytes = match self.isolated.get() {
            Some(isolated) => isolated.peak_bytes(),
            None => self.meters.locked().iter().map(|(_, meter)| meter.peak_bytes()).sum(),
        };
        Report {
            leases: self.counter.holds.leases(LEASES_SHOWN, Note::status),
            crash: self.isolated.get().and_then(Isolated::crash),
            peak_bytes,
            ..Report::new(self.id, self.label.clone(), outcome)
        }
    }

    pub fn connector_infos(&self) -> Vec<ConnectorInfo> {
        match self.isolated.get() {
            Some(isolated) => isolated.connectors().to_vec(),
            None => self.connectors.all().iter().map(Connector::info).collect(),
        }
    }

    pub(super) fn hook_subject(&self) -> Subject<'_> {
        let timeout = self.host.settings.hook_timeout;
        Subject {
            label: &self.label,
            common: &self.common,
            connectors: &self.connectors,
            timeout,
        }
    }

    /// Whether the hook of some static has yet to run.
    pub(super) fn has_scheduled_hooks(&self) -> bool {
        self.host.settings.run_hooks && !self.scheduled_hooks.locked().is_empty()
    }

    /// Whether it has an image of that content, even one that never finished its constructors.
    pub(super) fn has_image_of(&self, content: u64) -> bool {
        self.meters
            .locked()
            .iter()
            .any(|(instance, _)| instance.content.id == content)
    }

    pub fn status(&self) -> LoaderStatus {
        let current = self.state.locked();
        let leases = self.counter.holds.leases(usize::MAX, Note::status);
        let (state, roots) = match &*current {
            State::Loading | State::Live(_) if !leases.is_empty() => (LoaderState::Live, Vec::new()),
            // With no lease left, the thread that releases it is on its way.
            State::Loading | State::Live(_) | State::Releasing => (LoaderState::Releasing, Vec::new()),
            State::Pinned { roots, .. } => (LoaderState::Pinned, roots.clone()),
            State::Unloaded => (LoaderState::Unloaded, Vec::new()),
        };
        drop(current);
        let isolated = self.isolated.get();
        let (usage, copy_bytes) = isolated.map_or_else(|| self.usage(), Isolated::usage);
        LoaderStatus {
            id: self.id,
            label: self.label.clone(),
            state,
            process: isolated.and_then(Isolated::process_id),
            connectors: self.connector_infos(),
            parents: self.parents.iter().map(|parent| parent.id).collect(),
            leases,
            roots,
            usage,
            copy_bytes,
        }
    }

    /// What its images hold, and the memory of their copies.
    fn usage(&self) -> (Usage, u64) {
        let usage = |(instance, meter): &(Arc<Instance>, sys::Meter)| Usage {
            handles: instance.foreign_handles(),
            ..meter.usage()
        };
        let meters = self.meters.locked();
        let copy_bytes = meters.iter().map(|(_, meter)| meter.copy_bytes).sum();
        (meters.iter().map(usage).sum(), copy_bytes)
    }
}

impl Deref for LoaderRecord {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.common
    }
}

impl fmt::Debug for LoaderRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loader({}, {:?})", self.id, self.label)
    }
}

impl Repair for State {
    /// Its resources are lost, so its images stay.
    fn replacement() -> Self {
        Self::Pinned {
            roots: Vec::new(),
            resources: None,
        }
    }
}

impl State {
    /// Where a pinned loader's resources wait between two looks.
    pub fn pinned_resources(&mut self) -> Option<&mut Option<Resources>> {
        match self {
            Self::Pinned { resources, .. } => Some(resources),
            _ => None,
        }
    }
}
