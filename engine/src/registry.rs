//! Which loader serves which job and plugin set. No connector's code runs under its lock.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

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

/// What a loader was made from. A shared loader is replaced when this changes.
#[derive(PartialEq, Eq)]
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
    /// Each with the thread that is loading it.
    loading: HashMap<Key, ThreadId>,
    is_closed: bool,
}

struct Entry {
    loader: Loader,
    edition: Edition,
    /// The engine's own lease on a shared loader. Dropping it is the eviction, and never blocks.
    resident: Option<Lease>,
    last_used: Instant,
}

pub(crate) enum Found<'a> {
    Loaded(Lease),
    Absent(Reservation<'a>),
}

/// The right to load a key. Others who want it wait until this is dropped.
pub(crate) struct Reservation<'a> {
    registry: &'a Registry,
    key: Key,
}

impl Registry {
    #[track_caller]
    pub fn find(&self, key: Key, edition: &Edition) -> Result<Found<'_>, Error> {
        let this_thread = thread::current().id();
        let waited = self
            .loaded
            .wait_while(self.lock(), |state| state.loading.get(&key).is_some_and(|&loader| loader != this_thread));
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        if state.is_closed {
            return Err(Error::ShutDown);
        }
        if state.loading.contains_key(&key) {
            return Err(Error::Reentered);
        }
        // A running job keeps its images through an upgrade.
        if let Some(entry) =
            state.entries.get_mut(&key).filter(|entry| entry.resident.is_none() || entry.edition == *edition)
            && let Some(lease) = entry.loader.lease()
        {
            entry.last_used = Instant::now();
            return Ok(Found::Loaded(lease));
        }
        state.loading.insert(key.clone(), this_thread);
        Ok(Found::Absent(Reservation { registry: self, key }))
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
    pub fn evict(&self, paths: &BTreeSet<PathBuf>) -> Vec<Lease> {
        self.lock().extract(|key, entry| entry.resident.is_some() && key.paths == *paths)
    }

    pub fn evict_idle(&self, idle: Duration) -> Vec<Lease> {
        self.lock().extract(|_, entry| {
            if entry.resident.is_none() || entry.loader.status().leases.len() > 1 {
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
        let waited = self.loaded.wait_timeout_while(state, timeout, |state| !state.loading.is_empty());
        waited.unwrap_or_else(PoisonError::into_inner).0.extract(|_, _| true)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn extract(&mut self, goes: impl FnMut(&Key, &mut Entry) -> bool) -> Vec<Lease> {
        let gone = self.entries.extract_if(goes).map(|(_, entry)| entry);
        gone.inspect(|entry| _ = self.keys.remove(&entry.loader.id())).filter_map(|entry| entry.resident).collect()
    }
}

impl Reservation<'_> {
    /// Makes `lease`'s loader the key's. One that it replaces ends with its last job.
    pub fn fulfil(self, lease: &Lease, edition: Edition) -> Result<(), Error> {
        let resident = (!matches!(self.key.scope, Scope::Job(_))).then(|| lease.clone());
        let entry = Entry { loader: lease.loader(), edition, resident, last_used: Instant::now() };
        let mut state = self.registry.lock();
        if state.is_closed {
            return Err(Error::ShutDown);
        }
        state.keys.insert(entry.loader.id(), self.key.clone());
        let replaced = state.entries.insert(self.key.clone(), entry);
        replaced.iter().for_each(|old| _ = state.keys.remove(&old.loader.id()));
        drop(state);
        Ok(())
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.registry.lock().loading.remove(&self.key);
        self.registry.loaded.notify_all();
    }
}
