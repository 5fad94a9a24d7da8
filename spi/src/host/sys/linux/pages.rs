//! Memory straight from the kernel.

/// New zeroed, writable pages, or null.
pub(super) fn map_pages(length: usize) -> *mut u8 {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a mapping at an address of the kernel's choice disturbs no other.
    let pages = unsafe { libc::mmap(std::ptr::null_mut(), length, protection, flags, -1, 0) };
    if pages == libc::MAP_FAILED { std::ptr::null_mut() } else { pages.cast() }
}
