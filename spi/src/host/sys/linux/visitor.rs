//! What the host keeps for each thread that has run an image's code, and does when it ends.
//!
//! One pthread key serves every image. Its destructor is the host's, so glibc never holds a
//! pointer into an image, and the host's own thread-locals may still call images as they drop.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::{Mutex, OnceLock};

use crate::host::sync::Lock;

/// Threads beyond this many at once share the heaps' locks instead of having caches.
pub(super) const SEATS: usize = 512;

const UNASKED: usize = usize::MAX;
const STANDING: usize = usize::MAX - 1;

static TAKEN: Mutex<[bool; SEATS]> = Mutex::new([false; SEATS]);

thread_local! {
    static SEAT: Cell<usize> = const { Cell::new(UNASKED) };
}

/// A number that no other live thread has, if it is below [`SEATS`].
#[inline]
pub(super) fn seat() -> usize {
    SEAT.get()
}

/// Gives this thread a seat, if it has not asked before and one is free.
pub(super) fn take_seat() -> usize {
    if SEAT.get() == UNASKED {
        let mut taken = TAKEN.locked();
        let free = taken.iter().position(|&taken| !taken).filter(|_| call_at_exit());
        SEAT.set(free.inspect(|&seat| taken[seat] = true).unwrap_or(STANDING));
    }
    SEAT.get()
}

/// Asks for this thread's end to be noticed. Asked during that end, it earns another round.
pub(super) fn call_at_exit() -> bool {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is writable, and `leave` is the host's code, which stays.
        (unsafe { libc::pthread_key_create(&mut key, Some(leave)) } == 0).then_some(key)
    };
    // SAFETY: the key is never deleted, and its value only has to be non-null.
    KEY.get_or_init(create).is_some_and(|key| unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) } == 0)
}

extern "C" fn leave(_: *mut c_void) {
    super::ledger::run_destructors();
    // The next thread in this seat inherits its caches, so no heap has to be told.
    if let Some(taken) = TAKEN.locked().get_mut(SEAT.replace(STANDING)) {
        *taken = false;
    }
}
