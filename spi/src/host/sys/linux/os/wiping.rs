//! Erasing what a job wrote in memory that the process will use again.
//!
//! A process that ends takes its keys and passwords with it. An image's own heap and mappings go back to the
//! kernel too, but `malloc` and glibc's cache of stacks give their memory to the next job as it is.

use std::ops::Range;

use super::pages::whole_pages;
use super::thread_state::stack;
use crate::host::sys::linux::arch::page_size;
use crate::host::sys::linux::intercept::imports::pointer;

/// From here on, dropping pages is cheaper than writing to them, and some may never have been touched.
const LARGE: usize = 1 << 20;

const FRAME: usize = 2048;

/// A host may release a loader on a coroutine's stack, whose size nobody here knows.
const NEAREST: usize = 8 << 10;

/// For a signal's handler, and for what `wipe_frames` needs beside its array.
const SPARE_STACK: usize = 8 << 10;

/// # Safety
///
/// It is writable private memory, whose content nobody needs.
pub(crate) unsafe fn wipe(block: Range<usize>) {
    let pages = whole_pages(&block);
    // SAFETY: the caller's promise.
    unsafe {
        let zero = |range: Range<usize>| libc::explicit_bzero(pointer(range.start), range.len());
        if block.len() >= LARGE && libc::madvise(pointer(pages.start), pages.len(), libc::MADV_DONTNEED) == 0 {
            zero(block.start..pages.start);
            zero(pages.end..block.end);
        } else {
            zero(block);
        }
    }
}

/// Overwrites the nearest dead frames below the caller's, as any call might.
#[inline(always)]
pub(crate) fn wipe_nearest_frames() {
    let here = 0_u8;
    wipe_frames((&raw const here).addr() - NEAREST);
}

/// Wipes every frame below the caller's.
///
/// # Safety
///
/// The thread is ending. Until then a coroutine's stack may lie within a frame, with live frames below it.
#[inline(always)]
pub(crate) unsafe fn wipe_own_stack() {
    let stack = stack().unwrap_or_default();
    let here = (&raw const stack).addr();
    let kept_by_glibc = libc::PTHREAD_STACK_MIN + 2 * page_size();
    let end = here
        .saturating_sub(kept_by_glibc)
        .max(stack.start + SPARE_STACK)
        .next_multiple_of(page_size());
    if !stack.contains(&here) || here <= end + page_size() {
        return;
    }
    wipe_frames(end);
    let deeper = whole_pages(&(stack.start..end));
    // SAFETY: they are this thread's, and hold no live frame. A signal's handler has returned by the time of the call.
    unsafe { libc::madvise(pointer(deeper.start), deeper.len(), libc::MADV_DONTNEED) };
}

#[inline(never)]
fn wipe_frames(end: usize) {
    let frame = [0_u8; FRAME];
    if std::hint::black_box(&frame).as_ptr().addr() > end {
        wipe_frames(end);
    }
    // Otherwise the call above could take this frame's place.
    std::hint::black_box(&frame);
}
