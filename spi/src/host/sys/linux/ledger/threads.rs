//! Threads. One is gone when the kernel says so: its destructors run after its function returns.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rustix::thread::gettid;

use crate::host::base::sync::Lock;
use crate::host::base::{Root, RootKind};
use crate::host::sys::linux::arch::TICKS_PER_SECOND;
use crate::host::sys::linux::symbols::Symbols;
use crate::host::sys::linux::tasks::{name_in, started_after, ticks};

#[derive(Default)]
pub(crate) struct Threads(pub Mutex<Vec<Entry>>);

pub(crate) struct Entry {
    pub thread: Arc<Thread>,
    /// While its stack waits for someone to join or detach it.
    pub joinable: Option<libc::pthread_t>,
}

pub(crate) struct Thread {
    /// Its id, and a time at which it had that id, in clock ticks since boot.
    identity: OnceLock<(libc::pid_t, u64)>,
    is_gone: AtomicBool,
    creator: Vec<usize>,
    origin: OnceLock<String>,
}

impl Threads {
    pub fn are_gone(&self) -> bool {
        self.0.locked().iter().all(|entry| entry.thread.is_gone())
    }

    pub fn running(&self) -> u64 {
        self.alive().len() as u64
    }

    pub fn includes_current(&self) -> bool {
        let current = gettid().as_raw_pid();
        self.alive().iter().any(|thread| thread.identity.get().is_some_and(|&(id, _)| id == current))
    }

    pub fn roots(&self, connector: &str, symbols: &Symbols<'_>) -> Vec<Root> {
        let root = |thread: &Arc<Thread>| {
            let name = name_in(&thread.file("comm").unwrap_or_default());
            let origin = thread.origin.get_or_init(|| symbols.origin(&thread.creator));
            let detail = format!("thread `{name}`, started {origin}, is still running");
            Root::new(RootKind::Thread, connector, detail, "stop and join it in a release hook")
        };
        self.alive().iter().map(root).collect()
    }

    /// Frees the stacks of threads that nobody joined.
    ///
    /// # Safety
    ///
    /// They are gone, and nobody else will join them.
    pub unsafe fn sweep(&self) -> u64 {
        let unjoined = std::mem::take(&mut *self.0.locked()).into_iter().filter_map(|entry| entry.joinable);
        // SAFETY: the caller's promise.
        unjoined.map(|thread| unsafe { libc::pthread_detach(thread) }).filter(|&error| error == 0).count() as u64
    }

    fn alive(&self) -> Vec<Arc<Thread>> {
        self.0.locked().iter().filter(|entry| !entry.thread.is_gone()).map(|entry| entry.thread.clone()).collect()
    }
}

impl Thread {
    /// One that is about to be started from these return addresses.
    pub fn new(creator: Vec<usize>) -> Arc<Self> {
        Arc::new(Self { identity: OnceLock::new(), is_gone: false.into(), creator, origin: OnceLock::new() })
    }

    pub fn identify_as_current(&self) {
        self.identity.get_or_init(|| (gettid().as_raw_pid(), ticks()));
    }

    pub fn is_gone(&self) -> bool {
        let Some(&(id, since)) = self.identity.get() else { return false };
        let is_gone = self.is_gone.load(Ordering::Acquire) || {
            // SAFETY: signal 0 only asks whether the thread exists.
            let is_free = unsafe { libc::tgkill(libc::getpid(), id, 0) } != 0;
            // Ids are reused, though not within a second.
            is_free
                || (ticks() > since + TICKS_PER_SECOND
                    && self.file("stat").is_some_and(|stat| started_after(&stat, since)))
        };
        self.is_gone.fetch_or(is_gone, Ordering::AcqRel) || is_gone
    }

    fn file(&self, name: &str) -> Option<String> {
        Some(format!("/proc/self/task/{}/{name}", self.identity.get()?.0))
    }
}
