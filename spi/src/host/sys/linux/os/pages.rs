//! Memory straight from the kernel.

use std::ffi::c_int;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use super::thread_state::errno;
use crate::host::sys::linux::arch::page_size;

const ANONYMOUS: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

/// The start of the page that has `address`.
pub(crate) fn page_of(address: usize) -> usize {
    address & !(page_size() - 1)
}

/// The pages that are wholly within `range`.
pub(crate) fn whole_pages(range: &Range<usize>) -> Range<usize> {
    range.start.next_multiple_of(page_size())..page_of(range.end)
}

/// `pages` in two parts, unless it is only one page.
pub(crate) fn halves(pages: &Range<usize>) -> Option<[Range<usize>; 2]> {
    let middle = pages.start + page_of(pages.len() / 2);
    (middle > pages.start).then_some([pages.start..middle, middle..pages.end])
}

/// New zeroed, writable pages, or null.
pub(crate) fn map_pages(length: usize) -> *mut u8 {
    // SAFETY: a mapping at an address of the kernel's choice disturbs no other.
    let pages = unsafe { libc::mmap(null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, ANONYMOUS, -1, 0) };
    if pages == libc::MAP_FAILED {
        null_mut()
    } else {
        pages.cast()
    }
}

/// Maps inaccessible pages over `range`, if all of it is free.
pub(crate) fn reserve(range: &Range<usize>) -> bool {
    let start = with_exposed_provenance_mut(range.start);
    let flags = ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: this replaces nothing. A kernel before 4.17 takes the address as a hint.
    unsafe {
        let pages = libc::mmap(start, range.len(), libc::PROT_NONE, flags, -1, 0);
        if pages != start && pages != libc::MAP_FAILED {
            libc::munmap(pages, range.len());
        }
        pages == start
    }
}

/// Puts new zeroed, writable pages in a part of `malloc`'s heap, whatever was done to the old ones.
///
/// # Safety
///
/// It is mapped, and nothing needs what is in it.
pub(crate) unsafe fn renew(range: &Range<usize>) -> bool {
    let start = with_exposed_provenance_mut(range.start);
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the caller's promise, and `sbrk` only asks.
    unsafe {
        // The kernel joins them to their neighbours only if the flags agree, and glibc's later arenas have this one.
        let like_the_rest = if start < libc::sbrk(0) { 0 } else { libc::MAP_NORESERVE };
        libc::mmap(
            start,
            range.len(),
            protection,
            ANONYMOUS | libc::MAP_FIXED | like_the_rest,
            -1,
            0,
        ) == start
    }
}

/// # Safety
///
/// Nothing uses these pages any more.
pub(crate) unsafe fn unmap(range: &Range<usize>) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(with_exposed_provenance_mut(range.start), range.len()) };
}

/// Whether the kernel says that some page of `range` is not mapped.
pub(crate) fn has_hole(range: &Range<usize>) -> bool {
    // SAFETY: with this flag it only looks. glibc's own function is a cancellation point.
    let result = unsafe { libc::syscall(libc::SYS_msync, range.start, range.len(), libc::MS_ASYNC) };
    result != 0 && errno() == libc::ENOMEM
}

/// Copies words that may change or vanish meanwhile, and returns those that could be read.
pub(crate) fn peek(address: usize, words: &mut [usize]) -> &[usize] {
    let to = libc::iovec {
        iov_base: words.as_mut_ptr().cast(),
        iov_len: size_of_val(words),
    };
    let from = libc::iovec {
        iov_base: with_exposed_provenance_mut(address),
        ..to
    };
    // SAFETY: the kernel checks the source, and `words` has room.
    let bytes = unsafe {
        match libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) {
            // Filters on system calls often refuse that one.
            -1 if errno() != libc::EFAULT => File::open("/proc/self/mem").map_or(-1, |memory| {
                libc::pread(memory.as_raw_fd(), to.iov_base, to.iov_len, address as i64)
            }),
            bytes => bytes,
        }
    };
    &words[..usize::try_from(bytes).unwrap_or(0) / size_of::<usize>()]
}
