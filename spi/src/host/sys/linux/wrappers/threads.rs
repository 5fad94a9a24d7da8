//! The calls that start, join or detach a thread.

use std::ffi::c_int;
use std::sync::Arc;

use super::call::{C11_ERROR, Call, Functions, wrap};
use crate::fork::generation;
use crate::host::sys::linux::arch::Routine;
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::ledger::Ledger;
use crate::host::sys::linux::ledger::threads::Thread;
use crate::host::sys::linux::process::thread_end::{dedicate_thread, do_last};
use crate::host::sys::linux::retire::FreezeSlot;

pub(super) fn functions() -> Functions {
    wrap! {
        "pthread_create" => create,
        "thrd_create" => create_c11,
        "pthread_cond_signal pthread_cond_broadcast cnd_signal cnd_broadcast" => touch_condition::<true>,
        "pthread_cond_destroy cnd_destroy" => touch_condition::<false>,
        "pthread_join pthread_tryjoin_np pthread_timedjoin_np pthread_clockjoin_np@31 thrd_join" => reap::<true>,
        "pthread_detach thrd_detach" => reap::<false>,
        "pthread_setname_np" => name,
    }
}

/// What a new thread is handed.
struct Start {
    thread: Arc<Thread>,
    call: Call,
    routine: Routine,
    argument: Word,
}

unsafe extern "C" fn create(call: Call, handle: Word, attributes: Word, routine: Routine, argument: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    unsafe {
        start_thread(call, handle, attributes, routine, argument, |routine, argument| {
            call.forward([handle, attributes, routine, argument])
        })
    }
    .unwrap_or(libc::EAGAIN)
}

unsafe extern "C" fn create_c11(call: Call, handle: Word, routine: Routine, argument: Word) -> c_int {
    // SAFETY: these are the image's arguments. A `thrd_t` is a `pthread_t`, and an `int` is returned as a word is.
    unsafe {
        start_thread(call, handle, 0, routine, argument, |routine, argument| {
            call.forward([handle, routine, argument])
        })
    }
    .unwrap_or(C11_ERROR)
}

/// `make` calls the real function with a routine and its argument. `None` if the image may start no thread.
unsafe fn start_thread(
    call: Call,
    handle: Word,
    attributes: Word,
    routine: Routine,
    argument: Word,
    make: impl Fn(Word, Word) -> Word,
) -> Option<c_int> {
    unsafe extern "C" {
        fn pthread_attr_getdetachstate(attributes: *const libc::pthread_attr_t, state: *mut c_int) -> c_int;
    }

    let create = |ledger: &Ledger| {
        // A finaliser's thread would run in an image that is gone.
        if ledger.gate.is_shut() {
            return None;
        }
        let mut frames = [0usize; 64];
        let mut state = libc::PTHREAD_CREATE_JOINABLE;
        // SAFETY: `frames` has room for what is asked, and the attributes are the image's own.
        let depth = unsafe {
            if attributes != 0 {
                pthread_attr_getdetachstate(pointer(attributes), &mut state);
            }
            // The unwinder may take a lock of the linker's, which `fork` leaves held if another thread had it.
            if generation() > 0 {
                0
            } else {
                libc::backtrace(frames.as_mut_ptr().cast(), frames.len() as c_int)
            }
        };
        let thread = Thread::new(frames[..depth as usize].to_vec());
        let passed = Box::into_raw(Box::new(Start {
            thread: thread.clone(),
            call,
            routine,
            argument,
        }));

        // Held across the call, so that the new thread is listed, and `handle` read, before it can
        // be joined or detached.
        let mut list = ledger.threads.0.locked();
        // SAFETY: these are the image's arguments, with `start` in front of its routine. If glibc
        // has made no thread, the box is still ours. If it has, it has written the handle, and
        // `start` waits for the lock before its routine could free the place.
        unsafe {
            let start = (start as *const ()).expose_provenance();
            let error = int(make(start, passed.expose_provenance()));
            if error == 0 {
                list.add(
                    thread,
                    (state == libc::PTHREAD_CREATE_JOINABLE).then(|| pointer::<libc::pthread_t>(handle).read()),
                );
                ledger.gate.note_new_entry();
            } else {
                drop(Box::from_raw(passed));
            }
            Some(error)
        }
    };
    call.note(create)
        .unwrap_or_else(|| Some(int(make(routine as Word, argument))))
}

unsafe extern "C-unwind" fn start(passed: *mut Start) -> Word {
    let (slot, routine, argument) = {
        // SAFETY: `create` gave this box away.
        let Start {
            thread,
            call,
            routine,
            argument,
        } = *unsafe { Box::from_raw(passed) };
        call.note(|ledger| drop(ledger.threads.0.locked()));
        thread.identify_as_current();
        dedicate_thread();
        do_last(Box::new(move || {
            // SAFETY: the image is mapped until this thread is gone.
            _ = call.note(|ledger| unsafe { ledger.members.wipe_thread_locals() })
        }));
        (&raw const thread.slot, routine, argument)
    };
    // SAFETY: it is what the image asked to run. Nothing here needs dropping if it exits early, and the
    // ledger keeps a thread's record until the kernel says that it is gone.
    unsafe { (*slot).run(routine, argument) }
}

/// If the call fails or is cancelled, the thread stays joinable.
unsafe extern "C-unwind" fn reap<const WAITS: bool>(
    call: Call,
    handle: libc::pthread_t,
    b: Word,
    c: Word,
    d: Word,
) -> c_int {
    // Only a finaliser can find a thread frozen. It has told that one to stop, and wants its result.
    call.note(|ledger| (WAITS && ledger.gate.is_shut()).then(|| ledger.threads.thaw(handle)));
    // Before the call, since glibc may give the handle to a new thread as soon as it returns.
    let number = call.note(|ledger| ledger.threads.0.locked().joinable(handle)).flatten();
    // SAFETY: these are the image's arguments.
    let error = int(unsafe { call.forward([handle as Word, b, c, d]) });
    if let Some(number) = number
        && error == 0
    {
        call.note(|ledger| ledger.threads.0.locked().note_reaped(number));
    }
    error
}

/// A pool's threads start each other, so a name that was inherited may be a thread's own as well.
unsafe extern "C-unwind" fn name(call: Call, handle: libc::pthread_t, name: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    unsafe {
        if handle == libc::pthread_self() {
            call.note(|ledger| ledger.threads.note_named());
        }
        int(call.forward([handle as Word, name]))
    }
}

/// A finaliser that wakes a frozen waiter thaws it. One that destroys its condition would wait for it.
unsafe extern "C-unwind" fn touch_condition<const WAKES: bool>(call: Call, condition: Word) -> c_int {
    let object = condition..condition + size_of::<libc::pthread_cond_t>();
    let mut has_frozen_waiter = false;
    let visit = |slot: &FreezeSlot| match slot.is_frozen_on(&object) {
        true if WAKES => slot.thaw(),
        is_frozen => has_frozen_waiter |= is_frozen,
    };
    call.note(|ledger| ledger.gate.is_shut().then(|| ledger.threads.each_freeze_slot(visit)));
    if has_frozen_waiter {
        0
    } else {
        // SAFETY: it is the image's argument.
        int(unsafe { call.forward([condition]) })
    }
}
