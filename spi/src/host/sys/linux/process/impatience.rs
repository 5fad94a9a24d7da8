//! Trying a lock of an image's that has no function for that.
//!
//! A program that ends flushes its standard output only if nobody has that locked. The standard library keeps that
//! attempt to itself. But it waits for a lock through `syscall`, whose wrapper can leave the call instead.

use std::cell::Cell;

use crate::host::sys::linux::arch::{call_with_way_out, leave_to, way_out};
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::os::thread_state::without_write_signals;

thread_local! {
    /// Where the way out starts, while this thread is within [`unless_it_waits`].
    static START: Cell<usize> = const { Cell::new(0) };
}

/// Calls `work`, and returns early if that waits for a lock.
///
/// # Safety
///
/// Wherever it can wait, its frames may be forgotten.
pub(crate) unsafe fn unless_it_waits(work: extern "C" fn()) {
    unsafe extern "C-unwind" fn call(work: Word) -> Word {
        // SAFETY: it is the function from below.
        unsafe { std::mem::transmute::<*mut (), extern "C" fn()>(pointer(work))() };
        0
    }
    // No signal's handler, whose frames have to return, comes between.
    without_write_signals(|| {
        // SAFETY: the routine takes that argument, and the cell is this thread's.
        unsafe { call_with_way_out((work as *const ()).expose_provenance(), call, START.with(Cell::as_ptr)) };
        START.set(0);
    });
}

/// Call it before a wait on a futex, from a frame that has nothing to drop.
pub(crate) fn before_waiting() {
    if let start @ 1.. = START.get() {
        // SAFETY: that call is further up this thread's stack, and its caller's promise covers the frames since.
        unsafe { leave_to(start, way_out(start)) }
    }
}
