//! Threads. One is gone when the kernel says so: its destructors run after its function returns.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use libc::{pid_t, pthread_t};

use crate::fork::Mutex;
use crate::host::base::{ConnectorKind, Manifest, RetiredThread, Root, RootKind};
use crate::host::sys::linux::linker::symbols::Symbols;
use crate::host::sys::linux::os::tasks::{TICKS_PER_SECOND, has_ended, name_in, started_after, this_thread, ticks};
use crate::host::sys::linux::retire::FreezeSlot;

#[derive(Default)]
pub(crate) struct Threads(pub Mutex<List>);

#[derive(Default)]
pub(crate) struct List {
    /// Oldest first.
    entries: Vec<Entry>,
    started: u64,
}

struct Entry {
    number: u64,
    thread: Arc<Thread>,
    /// While its stack waits for someone to join or detach it.
    joinable: Option<pthread_t>,
}

pub(crate) struct Thread {
    /// Its id, and a time at which it had that id, in clock ticks since boot.
    identity: OnceLock<(pid_t, u64)>,
    is_gone: AtomicBool,
    creator: Vec<usize>,
    origin: OnceLock<String>,
    /// A thread starts with its creator's name.
    inherited_name: String,
    has_named_itself: AtomicBool,
    pub slot: FreezeSlot,
}

/// Running threads that one place or one library has started.
struct Pool {
    /// Of the first.
    origin: String,
    library: Option<String>,
    threads: Vec<Arc<Thread>>,
}

impl Pool {
    fn describe(&self) -> String {
        const SHOWN: usize = 4;
        let origin = &self.origin;
        let count = self.threads.len();
        let names: BTreeSet<_> = self.threads.iter().filter_map(|thread| thread.name()).collect();
        let shown: Vec<_> = names.iter().take(SHOWN).map(|name| format!("`{name}`")).collect();
        let shown = shown.join(", ") + if names.len() > SHOWN { " and others" } else { "" };
        match (count, names.len()) {
            (1, 0) => format!("an unnamed thread, started {origin}, is still running"),
            (1, _) => format!("thread {shown}, started {origin}, is still running"),
            (_, 0) => format!("{count} unnamed threads, started {origin}, are still running"),
            (_, _) => format!("{count} threads ({shown}), started {origin}, are still running"),
        }
    }

    fn advice(&self, kind: ConnectorKind, may_retire: bool) -> &'static str {
        let was_refused = self.threads.iter().any(|thread| thread.slot.was_refused());
        if kind == ConnectorKind::Plain && !may_retire {
            "name the library's shutdown function as a hook (`--hook`, or `PlainLibrary::hook`), or if it has none have \
             its idle threads retired (`--retire-threads`, or `PlainLibrary::retire_threads`)"
        } else if kind == ConnectorKind::C && !may_retire {
            "stop it in an `UNMOOR_RELEASE_HOOK`, or if a dependency keeps it add `UNMOOR_RETIRE_IDLE_THREADS()`"
        } else if kind != ConnectorKind::Rust && was_refused {
            "it waits where it cannot be retired: stop it in a hook, or load the library once, in cache mode"
        } else if !may_retire && self.library.is_some() {
            "call that library's shutdown function in a release hook, add `release_hook!(unmoor_spi::RetireIdleThreads)`, \
             or use it from a parent connector, which is loaded once"
        } else if !may_retire {
            "stop it in a release hook, or if a dependency keeps it add `release_hook!(unmoor_spi::RetireIdleThreads)`"
        } else if was_refused && self.library.is_some() {
            "that library's threads cannot be retired: call its shutdown function in a release hook, or use it from a \
             parent connector, which is loaded once"
        } else if was_refused {
            "it waits within a call of the host, a parent or glibc, or with little stack left, and cannot be retired: \
             stop it in a release hook"
        } else {
            "threads are retired only when all are idle and no other root is left: stop a busy one in a release hook"
        }
    }
}

impl List {
    pub fn add(&mut self, thread: Arc<Thread>, joinable: Option<pthread_t>) {
        if self.entries.len() == self.entries.capacity() {
            self.entries
                .retain(|entry| entry.joinable.is_some() || !entry.thread.is_gone());
        }
        self.started += 1;
        self.entries.push(Entry {
            number: self.started,
            thread,
            joinable,
        });
    }

    /// The number of the thread with this handle. glibc reuses handles, so it is the newest.
    pub fn joinable(&self, handle: pthread_t) -> Option<u64> {
        self.entries
            .iter()
            .rfind(|entry| entry.joinable == Some(handle))
            .map(|entry| entry.number)
    }

    pub fn note_reaped(&mut self, number: u64) {
        for entry in self.entries.iter_mut().filter(|entry| entry.number == number) {
            entry.joinable = None;
        }
    }

    /// In the child of a `fork`, where glibc has taken the threads' stacks back.
    pub fn forget_all(&mut self) {
        // The one thread that is left may have its `FreezeSlot` here.
        std::mem::forget(std::mem::take(&mut self.entries));
    }
}

impl Threads {
    /// Whether each is gone or frozen.
    pub fn are_still(&self) -> bool {
        self.alive().iter().all(|thread| thread.slot.is_frozen())
    }

    /// Those that have ended are listed too, until they are joined or the list grows.
    pub fn each_freeze_slot(&self, mut visit: impl FnMut(&FreezeSlot)) {
        for entry in self.0.locked().entries.iter() {
            visit(&entry.thread.slot);
        }
    }

    pub fn thaw(&self, handle: pthread_t) {
        for entry in self
            .0
            .locked()
            .entries
            .iter()
            .filter(|entry| entry.joinable == Some(handle))
        {
            entry.thread.slot.thaw();
        }
    }

    pub fn running(&self) -> u64 {
        self.alive().len() as u64
    }

    pub fn note_named(&self) {
        let current = this_thread();
        let list = self.0.locked();
        let own = list.entries.iter().rfind(|entry| entry.thread.id() == Some(current));
        if let Some(entry) = own {
            entry.thread.has_named_itself.store(true, Ordering::Relaxed);
        }
    }

    /// One root for each place that has started threads, so that a pool has one line.
    pub fn roots(&self, manifest: &Manifest, symbols: &Symbols<'_>, may_retire: bool) -> Vec<Root> {
        let mut pools: Vec<Pool> = Vec::new();
        for thread in self.alive() {
            let library = symbols.library(&thread.creator);
            let origin = thread.origin.get_or_init(|| symbols.origin(&thread.creator)).clone();
            let is_same = |pool: &&mut Pool| pool.origin == origin || (library.is_some() && pool.library == library);
            match pools.iter_mut().find(is_same) {
                Some(pool) => pool.threads.push(thread),
                None => pools.push(Pool {
                    origin,
                    library,
                    threads: vec![thread],
                }),
            }
        }
        let root = |pool: &Pool| {
            let advice = pool.advice(manifest.kind, may_retire);
            Root::new(RootKind::Thread, &manifest.name, pool.describe(), advice)
        };
        pools.iter().map(root).collect()
    }

    /// It reads no debug information, which would take longer than the rest of a release.
    pub fn frozen(&self, connector: &str, symbols: &Symbols<'_>) -> Vec<RetiredThread> {
        let describe = |thread: &Arc<Thread>| RetiredThread {
            connector: connector.to_owned(),
            name: thread.name(),
            library: symbols.library(&thread.creator),
        };
        self.alive()
            .iter()
            .filter(|thread| thread.slot.is_frozen())
            .map(describe)
            .collect()
    }

    /// Frees the stacks of threads that nobody joined.
    ///
    /// # Safety
    ///
    /// They are gone, and nobody else will join them. The image is still mapped, since glibc keeps
    /// a thread's record on its stack, and that may be the image's memory.
    pub unsafe fn sweep(&self) -> u64 {
        let unjoined = std::mem::take(&mut self.0.locked().entries)
            .into_iter()
            .filter_map(|entry| entry.joinable);
        // SAFETY: the caller's promise.
        unjoined
            .map(|thread| unsafe { libc::pthread_detach(thread) })
            .filter(|&error| error == 0)
            .count() as u64
    }

    pub fn alive(&self) -> Vec<Arc<Thread>> {
        let list = self.0.locked();
        list.entries
            .iter()
            .filter(|entry| !entry.thread.is_gone())
            .map(|entry| entry.thread.clone())
            .collect()
    }
}

impl Thread {
    /// One that this thread is about to start, from these return addresses.
    pub fn new(creator: Vec<usize>) -> Arc<Self> {
        Arc::new(Self {
            identity: OnceLock::new(),
            is_gone: false.into(),
            creator,
            origin: OnceLock::new(),
            inherited_name: rustix::thread::name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            has_named_itself: false.into(),
            slot: FreezeSlot::default(),
        })
    }

    pub fn identify_as_current(&self) {
        self.identity.get_or_init(|| (this_thread(), ticks()));
    }

    /// `None` until it has started.
    pub fn id(&self) -> Option<pid_t> {
        self.identity.get().map(|&(id, _)| id)
    }

    fn is_gone(&self) -> bool {
        let Some(&(id, since)) = self.identity.get() else {
            return false;
        };
        // Ids are reused, though not within a second.
        let is_replaced = || {
            ticks() > since + TICKS_PER_SECOND
                && started_after(&format!("/proc/self/task/{id}/stat"), since) == Some(true)
        };
        let is_gone = self.is_gone.load(Ordering::Acquire) || has_ended(id) || is_replaced();
        self.is_gone.fetch_or(is_gone, Ordering::AcqRel) || is_gone
    }

    fn name(&self) -> Option<String> {
        let name = name_in(&format!("/proc/self/task/{}/comm", self.id()?))?;
        (name != self.inherited_name || self.has_named_itself.load(Ordering::Relaxed)).then_some(name)
    }
}
