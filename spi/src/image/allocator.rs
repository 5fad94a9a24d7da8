//! The image's global allocator: a door to the heap that the host keeps for it.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::abi::HostLink;

/// Allocates from the image's private heap, which the host unmaps whole after the image.
pub struct PrivateHeap;

/// The answer never changes for an image: a heap is only ever given before its first instruction.
#[inline]
fn private() -> Option<&'static HostLink> {
    super::link::link().filter(|link| !link.heap.is_null())
}

// SAFETY: every call goes to one and the same allocator (see `private`), with the caller's layout.
unsafe impl GlobalAlloc for PrivateHeap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the ones that both allocators ask for.
        unsafe {
            match private() {
                Some(host) => (host.services.heap.allocate)(host.heap, layout.size(), layout.align()),
                None => System.alloc(layout),
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe {
            match private() {
                Some(host) => (host.services.heap.allocate_zeroed)(host.heap, layout.size(), layout.align()),
                None => System.alloc_zeroed(layout),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe {
            match private() {
                Some(host) => (host.services.heap.free)(host.heap, block, layout.size(), layout.align()),
                None => System.dealloc(block, layout),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe {
            match private() {
                Some(host) => (host.services.heap.resize)(host.heap, block, layout.size(), layout.align(), size),
                None => System.realloc(block, layout, size),
            }
        }
    }
}
