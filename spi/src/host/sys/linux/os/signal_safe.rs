//! A lock and a vector for the wrappers of functions that a signal handler may call.

use std::alloc::Layout;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};

use allocator_api2::alloc::{AllocError, Allocator};

use super::pages::map_pages;
use super::thread_state::SignalsBlocked;
use crate::fork::{Mutex, MutexGuard, Repair};
use crate::host::sys::linux::arch::page_size;

/// It is held only with signals blocked, so a handler never waits for the code that it interrupted.
#[derive(Default)]
pub(crate) struct SignalSafe<T> {
    value: Mutex<T>,
    is_used: AtomicBool,
}

/// Fields drop in order: the lock goes before signals return.
pub(crate) struct Guard<'a, T>(
    MutexGuard<'a, T>,
    #[allow(dead_code, reason = "it is held")] SignalsBlocked,
);

impl<T> SignalSafe<T> {
    pub const fn new(value: T) -> Self {
        Self {
            value: Mutex::new(value),
            is_used: AtomicBool::new(false),
        }
    }
}

impl<T: Repair> SignalSafe<T> {
    pub fn locked(&self) -> Guard<'_, T> {
        let blocked = SignalsBlocked::new();
        self.is_used.store(true, Ordering::SeqCst);
        Guard(self.value.locked(), blocked)
    }

    /// `None` if the value is still the first, which spares most audits two system calls.
    pub fn locked_if_used(&self) -> Option<Guard<'_, T>> {
        self.is_used.load(Ordering::SeqCst).then(|| self.locked())
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// Allocates whole pages, since the handler may have interrupted `malloc`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Kernel;

/// A vector that a signal handler may grow.
#[derive(Clone)]
pub(crate) struct PageVec<T>(allocator_api2::vec::Vec<T, Kernel>);

impl<T> PageVec<T> {
    pub const fn new() -> Self {
        Self(allocator_api2::vec::Vec::new_in(Kernel))
    }
}

impl<T> Default for PageVec<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Deref for PageVec<T> {
    type Target = allocator_api2::vec::Vec<T, Kernel>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for PageVec<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<T> IntoIterator for PageVec<T> {
    type Item = T;
    type IntoIter = allocator_api2::vec::IntoIter<T, Kernel>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

// SAFETY: each block is a mapping of its own, which any `Kernel` can unmap.
unsafe impl Allocator for Kernel {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let pages = (layout.align() <= page_size())
            .then(|| map_pages(layout.size().max(1)))
            .and_then(NonNull::new);
        Ok(NonNull::slice_from_raw_parts(pages.ok_or(AllocError)?, layout.size()))
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: it is a mapping from `allocate`, which the caller gives up.
        unsafe { libc::munmap(block.as_ptr().cast(), layout.size().max(1)) };
    }
}
