//! What the host keeps for each thread that has run an image's code, and does when it ends.
//!
//! One pthread key serves every image. Its destructor is the host's, so glibc never holds a
//! pointer into an image, and the host's own thread-locals may still call images as they drop.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

use crate::fork::{Mutex, Repair};
use crate::host::sys::linux::os::wiping::wipe_own_stack;

/// Threads beyond this many at once share the heaps' locks instead of having caches.
pub(crate) const SLOTS: usize = 512;

const UNASKED: usize = usize::MAX;
const NO_SLOT: usize = usize::MAX - 1;

static TAKEN: Mutex<Taken> = Mutex::new(Taken([false; SLOTS]));

struct Taken([bool; SLOTS]);

impl Repair for Taken {
    fn replacement() -> Self {
        Self([true; SLOTS])
    }
}

/// What the ledger runs at a thread's end.
static DESTRUCTORS: OnceLock<fn()> = OnceLock::new();

type Work = Box<dyn FnOnce()>;

thread_local! {
    static SLOT: Cell<usize> = const { Cell::new(UNASKED) };
    static IS_ENDING: Cell<bool> = const { Cell::new(false) };
    static IS_DEDICATED: Cell<bool> = const { Cell::new(false) };
    /// Without a destructor, since those have run when it is needed.
    static LAST_WORK: ManuallyDrop<Cell<Option<Work>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Whether this thread is running images' destructors, which it does after its own thread-locals have gone.
pub(crate) fn is_thread_ending() -> bool {
    IS_ENDING.get()
}

/// A number that no other live thread has, if it is below [`SLOTS`].
#[inline]
pub(crate) fn slot() -> usize {
    SLOT.get()
}

/// Gives this thread a slot, if it has not asked before and one is free.
pub(crate) fn take_slot() -> usize {
    if SLOT.get() == UNASKED {
        let taken = &mut TAKEN.locked().0;
        match taken.iter().position(|&taken| !taken) {
            Some(free) if call_at_exit() => {
                taken[free] = true;
                SLOT.set(free);
            }
            _ => SLOT.set(NO_SLOT),
        }
    }
    SLOT.get()
}

/// Asks for `destructors`, which is always the same function, to run when this thread ends.
pub(crate) fn run_at_exit(destructors: fn()) {
    DESTRUCTORS.get_or_init(|| destructors);
    call_at_exit();
}

/// Says that this thread is there only to run an image's code.
///
/// Its stack is wiped after the destructors, whether it returns, exits or is cancelled.
pub(crate) fn dedicate_thread() {
    IS_DEDICATED.set(true);
    call_at_exit();
}

/// Has a dedicated thread do this after the destructors.
pub(crate) fn do_last(work: Work) {
    LAST_WORK.with(|last| last.set(Some(work)));
}

pub(crate) fn is_thread_dedicated() -> bool {
    IS_DEDICATED.get()
}

/// Runs an image's code that can no more unwind than a destructor can.
pub(crate) fn as_if_ending(work: impl FnOnce()) {
    let before = IS_ENDING.replace(true);
    work();
    IS_ENDING.set(before);
}

/// Asks for this thread's end to be noticed. Asked during that end, it earns another round.
fn call_at_exit() -> bool {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is writable, and `leave` is the host's code, which stays.
        (unsafe { libc::pthread_key_create(&mut key, Some(leave)) } == 0).then_some(key)
    };
    // SAFETY: the key is never deleted, and its value only has to be non-null.
    KEY.get_or_init(create)
        .is_some_and(|key| unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) } == 0)
}

extern "C" fn leave(_: *mut c_void) {
    IS_ENDING.set(true);
    if let Some(run) = DESTRUCTORS.get() {
        run();
    }
    // The next thread in this slot inherits its caches, so no heap has to be told.
    if let Some(taken) = TAKEN.locked().0.get_mut(SLOT.replace(NO_SLOT)) {
        *taken = false;
    }
    if let Some(work) = LAST_WORK.with(|last| last.take()) {
        work();
    }
    if IS_DEDICATED.get() {
        // SAFETY: this is the last work of a thread that has left its start routine.
        unsafe { wipe_own_stack() };
    }
}
