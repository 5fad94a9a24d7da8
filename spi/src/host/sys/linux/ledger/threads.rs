//! Threads. One is gone when the kernel says so: its destructors run after its function returns.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::tasks::{name_in, started_after, ticks};
use super::{Call, Functions, Word, int, pointer, wrap};
use crate::host::sync::Lock;
use crate::host::sys::linux::symbols::Symbols;
use crate::host::{Root, RootKind};

pub(super) fn functions() -> Functions {
    wrap! {
        "pthread_create" => create,
        "pthread_detach pthread_join pthread_tryjoin_np pthread_timedjoin_np pthread_clockjoin_np" => reap,
    }
}

#[derive(Default)]
pub(in super::super) struct Threads(Mutex<Vec<Entry>>);

struct Entry {
    thread: Arc<Thread>,
    /// While its stack waits for someone to join or detach it.
    joinable: Option<libc::pthread_t>,
}

type Routine = unsafe extern "C-unwind" fn(Word) -> Word;

/// What a new thread is handed.
struct Start<'a> {
    thread: Arc<Thread>,
    threads: &'a Threads,
    routine: Routine,
    argument: Word,
}

struct Thread {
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
        // SAFETY: `gettid` has no preconditions.
        let current = unsafe { libc::gettid() };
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
    fn is_gone(&self) -> bool {
        let Some(&(id, since)) = self.identity.get() else { return false };
        let is_gone = self.is_gone.load(Ordering::Acquire) || {
            // SAFETY: signal 0 only asks whether the thread exists.
            let is_free = unsafe { libc::tgkill(libc::getpid(), id, 0) } != 0;
            // Ids are reused, though not within a second.
            is_free || (ticks() > since + 100 && self.file("stat").is_some_and(|stat| started_after(&stat, since)))
        };
        self.is_gone.fetch_or(is_gone, Ordering::AcqRel) || is_gone
    }

    fn file(&self, name: &str) -> Option<String> {
        Some(format!("/proc/self/task/{}/{name}", self.identity.get()?.0))
    }
}

unsafe extern "C" fn create(call: Call, handle: Word, attributes: Word, routine: Routine, argument: Word) -> c_int {
    unsafe extern "C" {
        fn pthread_attr_getdetachstate(attributes: *const libc::pthread_attr_t, state: *mut c_int) -> c_int;
    }

    let ledger = call.ledger();
    // A finaliser's thread would run in an image that is gone.
    if ledger.gate.is_shut() {
        return libc::EAGAIN;
    }
    let (mut frames, mut state) = ([0usize; 64], libc::PTHREAD_CREATE_JOINABLE);
    // SAFETY: `frames` has room for what is asked, and the attributes are the image's own.
    let depth = unsafe {
        if attributes != 0 {
            pthread_attr_getdetachstate(pointer(attributes), &mut state);
        }
        libc::backtrace(frames.as_mut_ptr().cast(), frames.len() as c_int)
    };
    let creator = frames[..depth as usize].to_vec();
    let thread =
        Arc::new(Thread { identity: OnceLock::new(), is_gone: false.into(), creator, origin: OnceLock::new() });

    // Held across the call, so that the new thread is listed, and `handle` read, before it can
    // be joined or detached.
    let mut entries = ledger.threads.0.locked();
    if entries.len() == entries.capacity() {
        entries.retain(|entry| entry.joinable.is_some() || !entry.thread.is_gone());
    }
    let passed = Box::into_raw(Box::new(Start { thread: thread.clone(), threads: &ledger.threads, routine, argument }));
    // SAFETY: these are the image's arguments, with `start` in front of its routine.
    let error = int(unsafe {
        call.forward([handle, attributes, (start as *const ()).expose_provenance(), passed.expose_provenance()])
    });
    if error == 0 {
        // SAFETY: glibc has written the handle, and `start` waits for the lock before its routine
        // could free the place.
        let joinable =
            (state == libc::PTHREAD_CREATE_JOINABLE).then(|| unsafe { pointer::<libc::pthread_t>(handle).read() });
        entries.push(Entry { thread, joinable });
        ledger.gate.stir();
    } else {
        // SAFETY: no thread took it.
        drop(unsafe { Box::from_raw(passed) });
    }
    error
}

unsafe extern "C-unwind" fn start(passed: *mut Start<'_>) -> Word {
    let (routine, argument) = {
        // SAFETY: `create` gave this box away. The ledger outlives a thread that it lists.
        let Start { thread, threads, routine, argument } = *unsafe { Box::from_raw(passed) };
        drop(threads.0.locked());
        // SAFETY: `gettid` has no preconditions.
        thread.identity.get_or_init(|| (unsafe { libc::gettid() }, ticks()));
        (routine, argument)
    };
    // SAFETY: it is what the image asked to run. Nothing here needs dropping if it exits early.
    unsafe { routine(argument) }
}

unsafe extern "C-unwind" fn reap(call: Call, handle: libc::pthread_t, b: Word, c: Word, d: Word) -> c_int {
    let threads = &call.ledger().threads.0;
    // Before the call, since glibc may give the handle to a new thread as soon as it returns.
    let reaped = threads.locked().iter_mut().find(|entry| entry.joinable == Some(handle)).map(|entry| {
        entry.joinable = None;
        entry.thread.clone()
    });
    // SAFETY: these are the image's arguments.
    let error = int(unsafe { call.forward([handle as Word, b, c, d]) });
    if let Some(thread) = reaped.filter(|_| error != 0) {
        let mut entries = threads.locked();
        entries.retain(|entry| !Arc::ptr_eq(&entry.thread, &thread));
        entries.push(Entry { thread, joinable: Some(handle) });
    }
    error
}
