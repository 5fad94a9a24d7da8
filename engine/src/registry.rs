//! Which loader serves which job and plugin set. No connector's code runs under its lock.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use unmoor_spi::__private::{Condvar, Mutex, MutexGuard, generation};
use unmoor_spi::LoaderId;
use unmoor_spi::host::Revision;

use crate::{Error, Lease, Loader};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub scope: Scope,
    /// Canonical, so that neither order nor spelling matters.
    pub paths: BTreeSet<PathBuf>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Job(String),
    Cache,
    Parent,
}

/// How a loader was asked for. When that comes to lead to other files, as a repointed symlink
/// does, the shared loader that it led to is replaced.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    pub scope: Scope,
    /// As the job gave them, or where a parent was found.
    pub connectors: BTreeSet<PathBuf>,
    /// For an ancestor that only that connector's own symlink leads to, the names on the way up.
    pub parents: Vec<String>,
}

/// How long a shared loader serves on, before files that failed to load are tried again.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// What a loader was made from. A shared loader is replaced when this changes.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Edition {
    pub revisions: HashSet<Revision>,
    pub parents: Vec<LoaderId>,
}

#[derive(Default)]
pub(crate) struct Registry {
    state: Mutex<State>,
    loaded: Condvar,
}

#[derive(Default)]
struct State {
    entries: HashMap<Key, Entry>,
    keys: HashMap<LoaderId, Key>,
    /// Those that lead to a shared loader.
    routes: HashMap<Route, Key>,
    /// Each with the thread that is loading it.
    loading: HashMap<Key, ThreadId>,
    /// The fork generation that those threads are of.
    generation: u32,
    is_closed: bool,
}

struct Entry {
    loader: Loader,
    edition: Edition,
    /// The engine's own lease on a shared loader. Dropping it is the eviction, and never blocks.
    resident: Option<Lease>,
    last_used: Instant,
    /// What failed to replace it, and when.
    refused: Option<(Edition, Instant)>,
}

pub(crate) enum Found<'a> {
    Loaded(Lease),
    /// An older edition, since this one has just failed to load.
    Older(Lease),
    Absent(Reservation<'a>),
}

/// The right to load a key. Others who want it wait until this is dropped.
pub(crate) struct Reservation<'a> {
    registry: &'a Registry,
    key: Key,
    /// The loader, if another route has led to it already.
    pub loaded: Option<Lease>,
}

impl Route {
    pub fn new(scope: Scope, connectors: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let connectors = connectors.into_iter().map(|connector| connector.as_ref().to_owned()).collect();
        Self { scope, connectors, parents: Vec::new() }
    }
}

impl Registry {
    #[track_caller]
    pub fn find(&self, key: Key, route: &Route, edition: &Edition) -> Result<Found<'_>, Error> {
        let this_thread = thread::current().id();
        let mut state = self.lock();
        // While files that have failed before are tried again, nobody waits for them.
        let is_retried = state.loading.contains_key(&key);
        if let Some(entry) = state.at_end_of(route)
            && entry.refused.as_ref().is_some_and(|(refused, _)| is_retried && refused == edition)
            && let Some(lease) = entry.lease()
        {
            return Ok(Found::Older(lease));
        }
        let is_another_loading = |state: &State| state.loading.get(&key).is_some_and(|&loader| loader != this_thread);
        let mut state = self.loaded.wait_while(state, Duration::MAX, is_another_loading);
        if state.is_closed {
            return Err(Error::ShutDown);
        }
        if state.loading.contains_key(&key) {
            return Err(Error::Reentered);
        }
        // A running job keeps its images through an upgrade.
        let is_known = matches!(key.scope, Scope::Job(_)) || state.routes.get(route) == Some(&key);
        let mut loaded = None;
        if let Some(entry) =
            state.entries.get_mut(&key).filter(|entry| entry.resident.is_none() || entry.edition == *edition)
            && let Some(lease) = entry.lease()
        {
            if is_known {
                return Ok(Found::Loaded(lease));
            }
            loaded = Some(lease);
        }
        let has_refused = |entry: &&mut Entry| {
            entry.refused.as_ref().is_some_and(|(refused, when)| refused == edition && when.elapsed() < RETRY_AFTER)
        };
        if let Some(entry) = state.at_end_of(route).filter(has_refused)
            && let Some(lease) = entry.lease()
        {
            return Ok(Found::Older(lease));
        }
        state.loading.insert(key.clone(), this_thread);
        Ok(Found::Absent(Reservation { registry: self, key, loaded }))
    }

    /// The shared loader that `route` last led to.
    #[track_caller]
    pub fn last_served(&self, route: &Route) -> Option<Lease> {
        self.lock().at_end_of(route)?.lease()
    }

    /// Whether the loader has been neither replaced nor evicted.
    pub fn has(&self, loader: LoaderId) -> bool {
        self.lock().keys.contains_key(&loader)
    }

    /// Drops the entry of a loader that has been released.
    pub fn forget(&self, loader: LoaderId) {
        let mut state = self.lock();
        if let Some(key) = state.keys.remove(&loader) {
            state.entries.remove(&key);
        }
    }

    /// Whether the loader is shared and stays, noting that it was used until now if so.
    pub fn touch_resident(&self, loader: LoaderId) -> bool {
        let state = &mut *self.lock();
        let entry =
            state.keys.get(&loader).and_then(|key| state.entries.get_mut(key)).filter(|entry| entry.resident.is_some());
        entry.map(|entry| entry.last_used = Instant::now()).is_some()
    }

    /// Takes out the shared loaders of this plugin set, and returns the engine's leases on them.
    pub fn evict(&self, paths: &BTreeSet<PathBuf>, route: &Route) -> Vec<Lease> {
        let mut state = self.lock();
        // It serves on from other files, if those at `paths` did not load.
        let routed = state.routes.get(route).cloned();
        state.extract(|key, entry| entry.resident.is_some() && (key.paths == *paths || routed.as_ref() == Some(key)))
    }

    pub fn evict_idle(&self, idle: Duration) -> Vec<Lease> {
        self.lock().extract(|_, entry| {
            if entry.resident.is_none() || entry.loader.lease_count() > 1 {
                entry.last_used = Instant::now();
                return false;
            }
            entry.last_used.elapsed() >= idle
        })
    }

    /// Refuses all further jobs, waits for loads under way, and returns the engine's own leases.
    pub fn close(&self, timeout: Duration) -> Vec<Lease> {
        let mut state = self.lock();
        state.is_closed = true;
        self.loaded.wait_while(state, timeout, |state| !state.loading.is_empty()).extract(|_, _| true)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.locked();
        if state.generation != generation() {
            state.generation = generation();
            state.loading.clear();
        }
        state
    }
}

impl State {
    fn extract(&mut self, goes: impl FnMut(&Key, &mut Entry) -> bool) -> Vec<Lease> {
        let gone = self.entries.extract_if(goes).map(|(_, entry)| entry);
        let leases =
            gone.inspect(|entry| _ = self.keys.remove(&entry.loader.id())).filter_map(|entry| entry.resident).collect();
        self.routes.retain(|_, key| self.entries.contains_key(key));
        leases
    }

    fn at_end_of(&mut self, route: &Route) -> Option<&mut Entry> {
        self.entries.get_mut(self.routes.get(route)?)
    }
}

impl Entry {
    #[track_caller]
    fn lease(&mut self) -> Option<Lease> {
        self.last_used = Instant::now();
        self.loader.lease()
    }
}

impl Reservation<'_> {
    pub fn is_for(&self, path: &Path) -> bool {
        self.key.paths.contains(path)
    }

    /// Makes `lease`'s loader the key's and the route's. One that it replaces ends with its last job.
    pub fn fulfil(self, lease: &Lease, route: &Route, edition: Edition) -> Result<(), Error> {
        let resident = (!matches!(self.key.scope, Scope::Job(_))).then(|| lease.clone());
        let is_shared = resident.is_some();
        let entry = Entry { loader: lease.loader(), edition, resident, last_used: Instant::now(), refused: None };
        // Declared first, so that they are dropped after the lock is released.
        let (replaced, mut _abandoned);
        let mut state = self.registry.lock();
        if state.is_closed {
            return Err(Error::ShutDown);
        }
        replaced = state.entries.insert(self.key.clone(), entry);
        replaced.iter().for_each(|old| _ = state.keys.remove(&old.loader.id()));
        state.keys.insert(lease.loader().id(), self.key.clone());
        if is_shared
            && let Some(former) = state.routes.insert(route.clone(), self.key.clone())
            && state.routes.values().all(|key| *key != former)
        {
            _abandoned = state.extract(|key, _| *key == former);
        }
        Ok(())
    }

    /// Notes that `edition` did not load, so that the jobs after this one do not each try it.
    pub fn refuse(self, route: &Route, edition: Edition) {
        if let Some(entry) = self.registry.lock().at_end_of(route) {
            entry.refused = Some((edition, Instant::now()));
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.registry.lock().loading.remove(&self.key);
        self.registry.loaded.notify_all();
    }
}
