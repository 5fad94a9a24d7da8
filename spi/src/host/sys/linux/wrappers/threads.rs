//! The calls that start, join or detach a thread.

use std::ffi::c_int;
use std::sync::Arc;

use super::call::{Call, Functions, wrap};
use crate::host::base::sync::Lock;
use crate::host::sys::linux::imports::{Word, int, pointer};
use crate::host::sys::linux::ledger::threads::{Entry, Thread, Threads};

pub(super) fn functions() -> Functions {
    wrap! {
        "pthread_create" => create,
        "pthread_detach pthread_join pthread_tryjoin_np pthread_timedjoin_np pthread_clockjoin_np" => reap,
    }
}

type Routine = unsafe extern "C-unwind" fn(Word) -> Word;

/// What a new thread is handed.
struct Start<'a> {
    thread: Arc<Thread>,
    threads: &'a Threads,
    routine: Routine,
    argument: Word,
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
    let thread = Thread::new(frames[..depth as usize].to_vec());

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
        ledger.gate.note_new_entry();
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
        thread.identify_as_current();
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
