//! x86-64 Linux with glibc, where images really unload.
//!
//! The host copies a connector into a memfd and edits the copy before the linker sees it: the
//! image's imports of the C library's resource-making functions are bound to the [`ledger`], and
//! its mooring is filled in. So the books are open before the first constructor runs and stay open
//! past the last finaliser, and a connector carries none of this code.

mod copy;
mod elf;
mod heap;
mod image;
mod ledger;
mod libraries;
mod ranges;
mod symbols;
mod thunks;
mod visitor;

pub(in crate::host) use copy::PrivateCopy;
pub(in crate::host) use heap::HEAP;
pub(in crate::host) use image::{Closed, Image, Meter};

pub(in crate::host) const CANNOT_UNLOAD: Option<(&str, &str)> = None;

const PAGE: usize = 4096;

/// How many more pthread keys the process could make, or `None` where that is not measured.
///
/// It finds out by taking them all for a moment, so call it only while no other thread needs one.
pub fn free_thread_keys() -> Option<usize> {
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is writable.
        (unsafe { libc::pthread_key_create(&mut key, None) } == 0).then_some(key)
    };
    let keys: Vec<_> = std::iter::from_fn(create).collect();
    for &key in &keys {
        // SAFETY: it was just made, and nothing else knows it.
        unsafe { libc::pthread_key_delete(key) };
    }
    Some(keys.len())
}

/// New zeroed, writable pages, or null.
fn map_pages(length: usize) -> *mut u8 {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a mapping at an address of the kernel's choice disturbs no other.
    let pages = unsafe { libc::mmap(std::ptr::null_mut(), length, protection, flags, -1, 0) };
    if pages == libc::MAP_FAILED { std::ptr::null_mut() } else { pages.cast() }
}
