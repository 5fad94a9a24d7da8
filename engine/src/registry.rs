//! Which loader serves which job and plugin set. No connector's code runs under its lock.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use unmoor_spi::__private::{Condvar, Mutex, MutexGuard, generation};
use unmoor_spi::LoaderId;
use unmoor_spi::host::{KeptFile, Revision, Trusted};

use crate::{ConnectorSpec, Error, Lease, Limits, Loader};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub scope: Scope,
    pub isolation: Option<Limits>,
    /// With canonical paths, so that neither order nor spelling matters.
    pub files: BTreeSet<ConnectorSpec>,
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
    /// What the job has asked for. A connector may need a process all the same.
    pub isolation: Option<Limits>,
    /// As the job gave them, or where a parent was found.
    pub connectors: BTreeSet<ConnectorSpec>,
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
    /// A shared loader's files, and then its ancestors' if it is isolated, to load it again if it has made way for a successor that then fails.
    files: Vec<Option<KeptFile>>,
    has_made_way: bool,
    last_used: Instant,
    refused: Option<Refusal>,
}

/// What has failed to replace a loader.
struct Refusal {
    edition: Edition,
    at: Instant,
    /// Until it is tried again.
    pause: Duration,
}

pub(crate) enum Found<'a> {
    Loaded(Lease),
    /// An older edition, since this one has just failed to load.
    Older(Lease),
    /// This edition has just failed to load. The older one has made way, and has to be loaded again.
    Refused,
    Absent(Reservation<'a>),
}

/// What serves a route whose new files do not load.
pub(crate) enum Fallback<'a> {
    Loaded(Lease),
    /// It has made way or has crashed, and has to be loaded again.
    Gone(Reservation<'a>),
}

/// The right to load a key. Others who want it wait until this is dropped.
pub(crate) struct Reservation<'a> {
    registry: &'a Registry,
    key: Key,
    /// The loader, if another route has led to it already.
    pub loaded: Option<Lease>,
}

impl Route {
    pub fn new(scope: Scope, connectors: impl IntoIterator<Item: Into<ConnectorSpec>>) -> Self {
        Self {
            scope,
            isolation: None,
            connectors: connectors.into_iter().map(Into::into).collect(),
            parents: Vec::new(),
        }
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
            && entry
                .refused
                .as_ref()
                .is_some_and(|refused| is_retried && refused.edition == *edition)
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
        if let Some(entry) = state
            .entries
            .get_mut(&key)
            .filter(|entry| entry.resident.is_none() || entry.edition == *edition)
            && let Some(lease) = entry.lease()
        {
            if is_known {
                return Ok(Found::Loaded(lease));
            }
            loaded = Some(lease);
        }
        let has_refused = |entry: &&mut Entry| {
            entry
                .refused
                .as_ref()
                .is_some_and(|refused| refused.edition == *edition && refused.at.elapsed() < refused.pause)
        };
        if let Some(entry) = state.at_end_of(route).filter(has_refused) {
            if entry.has_made_way {
                return Ok(Found::Refused);
            }
            if let Some(lease) = entry.lease() {
                return Ok(Found::Older(lease));
            }
        }
        state.loading.insert(key.clone(), this_thread);
        Ok(Found::Absent(Reservation {
            registry: self,
            key,
            loaded,
        }))
    }

    /// The shared loader that `route` last led to, or the right to load that again if it has made way.
    #[track_caller]
    pub fn last_served(&self, route: &Route) -> Option<Fallback<'_>> {
        let this_thread = thread::current().id();
        let is_being_replaced = |state: &State| {
            let is_gone = |key| state.entries.get(key).is_some_and(Entry::is_gone);
            let is_loading = |key| state.loading.get(key).is_some_and(|&loader| loader != this_thread);
            state
                .routes
                .get(route)
                .is_some_and(|key| is_gone(key) && is_loading(key))
        };
        let mut state = self.loaded.wait_while(self.lock(), Duration::MAX, is_being_replaced);
        let key = state.routes.get(route)?.clone();
        let entry = state.entries.get_mut(&key)?;
        let lease = entry.lease();
        if !entry.is_gone() {
            return lease.map(Fallback::Loaded);
        }
        if state.loading.contains_key(&key) {
            return None;
        }
        state.loading.insert(key.clone(), this_thread);
        Some(Fallback::Gone(Reservation {
            registry: self,
            key,
            loaded: None,
        }))
    }

    /// If no job is using this shared loader, returns the engine's leases on its cached descendants and on itself,
    /// in the order in which to release them. Their entries stay, to fall back on.
    pub fn make_way(&self, loader: LoaderId) -> Vec<Lease> {
        self.lock().take_if_idle(loader)
    }

    /// Returns the engine's leases on each idle cached child of `parent`, and on what is cached below that child.
    pub fn dismiss_idle_children(&self, parent: LoaderId) -> Vec<Lease> {
        let state = &mut *self.lock();
        state
            .cached_children(parent)
            .into_iter()
            .flat_map(|child| state.take_if_idle(child))
            .collect()
    }

    /// Returns the engine's lease on a shared loader whose process has ended. Its entry stays, to fall back on.
    pub fn take_if_crashed(&self, loader: &Loader) -> Option<Lease> {
        if !loader.has_ended() {
            return None;
        }
        let state = &mut *self.lock();
        let entry = state.entries.get_mut(state.keys.get(&loader.id())?)?;
        let resident = entry.resident.take()?;
        entry.has_made_way = true;
        state.keys.remove(&loader.id());
        Some(resident)
    }

    pub fn has_made_way(&self, route: &Route) -> bool {
        self.lock().at_end_of(route).is_some_and(|entry| entry.has_made_way)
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
        let entry = state
            .keys
            .get(&loader)
            .and_then(|key| state.entries.get_mut(key))
            .filter(|entry| entry.resident.is_some());
        entry.map(|entry| entry.last_used = Instant::now()).is_some()
    }

    /// Takes out the shared loaders of this plugin set, and returns the engine's leases on them.
    pub fn evict(&self, files: &BTreeSet<ConnectorSpec>, route: &Route) -> Vec<Lease> {
        let mut state = self.lock();
        // It serves on from other files, if these did not load.
        let routed = state.routes.get(route).cloned();
        // A path alone stands for a plain library too, however that is described.
        let is_named = |file: &ConnectorSpec| files.contains(file) || files.contains(&file.path().into());
        let is_set = |key: &Key| key.files.len() == files.len() && key.files.iter().all(is_named);
        state.extract(|key, entry| entry.is_shared() && (is_set(key) || routed.as_ref() == Some(key)))
    }

    pub fn evict_idle(&self, idle: Duration) -> Vec<Lease> {
        let mut state = self.lock();
        let is_loading = !state.loading.is_empty();
        state.extract(|_, entry| {
            // One that has made way is the fallback of a load that is under way.
            if entry.has_made_way && is_loading {
                return false;
            }
            if !entry.is_shared() || entry.loader.lease_count() > 1 {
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
        self.loaded
            .wait_while(state, timeout, |state| !state.loading.is_empty())
            .extract(|_, _| true)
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
        let mut leases = Vec::new();
        for (_, entry) in self.entries.extract_if(goes) {
            self.keys.remove(&entry.loader.id());
            leases.extend(entry.resident);
        }
        self.routes.retain(|_, key| self.entries.contains_key(key));
        leases
    }

    fn take_if_idle(&mut self, loader: LoaderId) -> Vec<Lease> {
        let mut idle = Vec::new();
        if !self.list_if_idle(loader, &mut idle) {
            return Vec::new();
        }
        let take = |id| {
            let entry = self.entries.get_mut(&self.keys.remove(id)?)?;
            entry.has_made_way = true;
            entry.resident.take()
        };
        idle.iter().filter_map(take).collect()
    }

    fn cached_children(&self, parent: LoaderId) -> Vec<LoaderId> {
        let is_child = |entry: &&Entry| entry.resident.is_some() && entry.edition.parents.contains(&parent);
        self.entries
            .values()
            .filter(is_child)
            .map(|child| child.loader.id())
            .collect()
    }

    /// Whether only the engine and idle cached children hold it. If so it is added to `idle`, after those.
    fn list_if_idle(&self, loader: LoaderId, idle: &mut Vec<LoaderId>) -> bool {
        let Some(entry) = self.keys.get(&loader).and_then(|key| self.entries.get(key)) else {
            return false;
        };
        let children = self.cached_children(loader);
        let is_idle = entry.loader.lease_count() == 1 + children.len()
            && entry.trusted_files().is_some()
            && children.into_iter().all(|child| self.list_if_idle(child, idle));
        idle.push(loader);
        is_idle
    }

    fn at_end_of(&mut self, route: &Route) -> Option<&mut Entry> {
        self.entries.get_mut(self.routes.get(route)?)
    }
}

impl Entry {
    fn is_gone(&self) -> bool {
        self.has_made_way || self.loader.has_ended()
    }

    fn is_shared(&self) -> bool {
        self.resident.is_some() || self.has_made_way
    }

    /// `None` if one of them can no longer be loaded as it was.
    fn trusted_files(&self) -> Option<Vec<Trusted>> {
        self.files.iter().map(|file| file.as_ref()?.trusted()).collect()
    }

    #[track_caller]
    fn lease(&mut self) -> Option<Lease> {
        self.last_used = Instant::now();
        // Its lease may not have ended yet, while its children are released. One that has crashed is replaced.
        if self.is_gone() {
            return None;
        }
        self.loader.lease()
    }
}

impl Reservation<'_> {
    pub fn is_for(&self, file: &ConnectorSpec) -> bool {
        self.key.files.contains(file)
    }

    /// The shared loader that the one which is about to load will replace.
    pub fn predecessor(&self, route: &Route) -> Option<Loader> {
        let state = self.registry.lock();
        let is_only_its = |key: &&Key| {
            state
                .routes
                .iter()
                .all(|(other, led_to)| other == route || led_to != *key)
        };
        let former = state.routes.get(route).filter(is_only_its);
        let entry = state.entries.get(&self.key).or_else(|| state.entries.get(former?))?;
        entry.is_shared().then(|| entry.loader.clone())
    }

    /// The key's loader, which has made way, and its files. If those can no longer be loaded, it is forgotten.
    pub fn former_files(&self) -> Option<(Vec<Trusted>, Loader)> {
        let _dropped_after_the_lock;
        let state = &mut *self.registry.lock();
        let entry = state.entries.get(&self.key)?;
        let former = entry.trusted_files().map(|files| (files, entry.loader.clone()));
        if former.is_none() {
            _dropped_after_the_lock = state.extract(|key, _| *key == self.key);
        }
        former
    }

    /// Neither version loads, so the new one may not be at fault. The next job tries that first.
    pub fn forget_refusal(&self) {
        if let Some(entry) = self.registry.lock().entries.get_mut(&self.key) {
            entry.refused = None;
        }
    }

    /// Puts a new loader of those files in its place.
    pub fn restore(self, lease: &Lease, parents: Vec<LoaderId>) {
        let mut guard = self.registry.lock();
        let state = &mut *guard;
        let Some(entry) = state.entries.get_mut(&self.key) else {
            return;
        };
        // One that has crashed is still listed, and its release must not take this entry out.
        state.keys.remove(&entry.loader.id());
        entry.loader = lease.loader();
        let former = entry.resident.replace(lease.clone());
        entry.edition.parents = parents;
        entry.has_made_way = false;
        state.keys.insert(lease.loader().id(), self.key.clone());
        // A release takes the lock.
        drop(guard);
        drop(former);
    }

    /// Makes `lease`'s loader the key's and the route's. One that it replaces ends with its last job.
    pub fn fulfil(
        self,
        lease: &Lease,
        route: &Route,
        edition: Edition,
        files: Vec<Option<KeptFile>>,
    ) -> Result<(), Error> {
        let resident = (!matches!(self.key.scope, Scope::Job(_))).then(|| lease.clone());
        let is_shared = resident.is_some();
        let entry = Entry {
            loader: lease.loader(),
            edition,
            resident,
            files,
            has_made_way: false,
            last_used: Instant::now(),
            refused: None,
        };
        // Declared first, so that they are dropped after the lock is released.
        let (replaced, mut _abandoned);
        let mut state = self.registry.lock();
        if state.is_closed {
            return Err(Error::ShutDown);
        }
        replaced = state.entries.insert(self.key.clone(), entry);
        for old in replaced.iter() {
            _ = state.keys.remove(&old.loader.id());
        }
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
            // Such a try costs a healthy loader its life, so each comes later than the last.
            let earlier = entry
                .refused
                .as_ref()
                .filter(|refused| entry.has_made_way && refused.edition == edition);
            let pause = earlier.map_or(RETRY_AFTER, |earlier| (earlier.pause * 2).min(RETRY_AFTER * 32));
            entry.refused = Some(Refusal {
                edition,
                at: Instant::now(),
                pause,
            });
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.registry.lock().loading.remove(&self.key);
        self.registry.loaded.notify_all();
    }
}
