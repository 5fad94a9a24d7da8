//! What a caller can see of its own thread, and so what the host's bookkeeping must not disturb:
//! `errno`, signals and cancellation.

use std::cell::Cell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::null_mut;

const CANCEL_DISABLE: c_int = 1;
const CANCEL_DEFERRED: c_int = 0;

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    safe fn pthread_setcanceltype(kind: c_int, before: &mut c_int) -> c_int;
}

pub(crate) fn errno() -> c_int {
    // SAFETY: it is this thread's own.
    unsafe { *libc::__errno_location() }
}

pub(crate) fn set_errno(value: c_int) {
    // SAFETY: it is this thread's own.
    unsafe { *libc::__errno_location() = value };
}

/// Even waiting for a lock can change `errno`.
#[inline]
pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let before = errno();
    let result = work();
    set_errno(before);
    result
}

thread_local! {
    static IS_IN_LEDGER: Cell<bool> = const { Cell::new(false) };
}

/// Runs a wrapper's bookkeeping.
#[inline]
pub(crate) fn in_ledger<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_IN_LEDGER.replace(true);
    let result = keeping_errno(work);
    IS_IN_LEDGER.set(before);
    result
}

pub(crate) fn is_in_ledger() -> bool {
    IS_IN_LEDGER.get()
}

/// Where this thread's stack is.
pub(crate) fn stack() -> Option<Range<usize>> {
    let mut attributes = MaybeUninit::uninit();
    let mut bottom = null_mut();
    let mut size = 0;
    // SAFETY: the attributes are used only once they are filled in.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0).then(|| {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut bottom, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            bottom.addr()..bottom.addr() + size
        })
    }
}

/// For work that reads a file inside a wrapper whose function is no cancellation point.
pub(crate) fn uncancelled<T>(work: impl FnOnce() -> T) -> T {
    let mut before = 0;
    pthread_setcancelstate(CANCEL_DISABLE, &mut before);
    let result = work();
    pthread_setcancelstate(before, &mut 0);
    result
}

/// glibc makes a thread cancellable at any instruction while it waits. This ends that, for good.
pub(crate) fn forbid_cancellation() {
    pthread_setcancelstate(CANCEL_DISABLE, &mut 0);
    pthread_setcanceltype(CANCEL_DEFERRED, &mut 0);
}

/// The signals that this thread blocks, with the first in the lowest bit.
pub(crate) fn signal_mask() -> u64 {
    let mut mask = MaybeUninit::<libc::sigset_t>::zeroed();
    // SAFETY: this only reads, and a set starts with the kernel's word.
    unsafe {
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), mask.as_mut_ptr());
        mask.as_ptr().cast::<u64>().read()
    }
}

/// No handler runs on this thread while one of these lives.
pub(crate) struct SignalsBlocked {
    before: libc::sigset_t,
    _this_thread: PhantomData<*const ()>,
}

impl SignalsBlocked {
    pub fn new() -> Self {
        let mut all = MaybeUninit::zeroed();
        let mut before = MaybeUninit::zeroed();
        // SAFETY: zero is a valid set.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
            Self {
                before: before.assume_init(),
                _this_thread: PhantomData,
            }
        }
    }
}

impl Drop for SignalsBlocked {
    fn drop(&mut self) {
        // SAFETY: it is the set that this thread had.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, null_mut()) };
    }
}

/// Makes a write to a closed pipe, or past `RLIMIT_FSIZE`, an error that raises no signal.
pub(crate) fn without_write_signals<T>(work: impl FnOnce() -> T) -> T {
    let _blocked = SignalsBlocked::new();
    // SAFETY: zero is a valid set and a valid time, and the calls touch nothing else.
    unsafe {
        let (mut pending, mut raised): (libc::sigset_t, libc::sigset_t) = std::mem::zeroed();
        libc::sigpending(&mut pending);
        for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
            // One that was pending already is the host's.
            if libc::sigismember(&pending, signal) == 0 {
                libc::sigaddset(&mut raised, signal);
            }
        }
        let result = work();
        while libc::sigtimedwait(&raised, null_mut(), &std::mem::zeroed()) > 0 {}
        result
    }
}
