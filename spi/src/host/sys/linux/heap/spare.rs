//! Pages that one heap leaves to the next. Clearing a page costs far less than faulting a new one in.

use std::ops::Range;

use crate::host::sys::linux::arch::page_size;
use crate::host::sys::linux::intercept::imports::pointer;
use crate::host::sys::linux::os::pages::{map_pages, unmap};

/// Page faults matter only to a small job.
const MAX_BYTES: usize = 4 << 20;

/// A mapping that is all zero, or nothing. It is unmapped when it is dropped.
#[derive(Default)]
pub(crate) struct SparePages(Range<usize>);

impl SparePages {
    /// How many bytes suit a job that has had `peak` bytes in use. Its free blocks need room too.
    pub(super) fn length_for(peak: usize) -> usize {
        let ample = peak.saturating_add(peak / 2).clamp(2 * page_size(), MAX_BYTES);
        ample.next_power_of_two()
    }

    pub(super) fn new(length: usize) -> Self {
        match map_pages(length).expose_provenance() {
            0 => Self::default(),
            start => Self(start..start + length),
        }
    }

    /// Clears these pages, and takes them over.
    ///
    /// # Safety
    ///
    /// They are private and writable, and nothing uses them any more.
    pub(super) unsafe fn cleared(pages: Range<usize>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { pointer::<u8>(pages.start).write_bytes(0, pages.len()) };
        Self(pages)
    }

    pub fn bytes(&self) -> u64 {
        self.0.len() as u64
    }

    /// The caller has to unmap them.
    pub(super) fn into_range(mut self) -> Range<usize> {
        std::mem::take(&mut self.0)
    }
}

impl Drop for SparePages {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            // SAFETY: they are its own.
            unsafe { unmap(&self.0) };
        }
    }
}
