//! The part of a heap that is behind its lock, and the record of every page that it has.

use std::cell::{Cell, RefCell};
use std::ptr::null_mut;

use dlmalloc::{Allocator, Dlmalloc};

use crate::host::sys::linux::arch::PAGE;
use crate::host::sys::linux::pages::map_pages;
use crate::host::sys::linux::ranges::Ranges;

/// Whether a block is a mapping by itself, which starts out zero and goes back when freed.
pub(super) fn is_huge(size: usize, align: usize) -> bool {
    size >= 4 << 20 && align <= PAGE
}

pub(super) struct Arena {
    blocks: Dlmalloc<Pages>,
    in_use: usize,
}

struct Pages {
    mapped: RefCell<Ranges>,
    /// Doubles, so that a busy image makes few calls and an idle one holds little.
    step: Cell<usize>,
}

impl Arena {
    pub fn new() -> Self {
        Self {
            blocks: Dlmalloc::new_with_allocator(Pages { mapped: RefCell::default(), step: Cell::new(256 << 10) }),
            in_use: 0,
        }
    }

    pub fn in_use(&self) -> usize {
        self.in_use
    }

    pub fn allocate(&mut self, size: usize, align: usize) -> *mut u8 {
        let block = match is_huge(size, align) {
            true => self.blocks.allocator().map(size),
            // SAFETY: the alignment is a `Layout`'s.
            false => unsafe { self.blocks.c_memalign(align, size) },
        };
        self.in_use += if block.is_null() { 0 } else { size };
        block
    }

    /// # Safety
    ///
    /// `block` is from `allocate` with this size, and is not used again.
    pub unsafe fn free(&mut self, block: *mut u8, size: usize, align: usize) {
        self.in_use -= size;
        match is_huge(size, align) {
            true => _ = self.blocks.allocator().free(block, size),
            // SAFETY: the caller's promise.
            false => unsafe { self.blocks.c_free(block) },
        }
    }

    /// The block at its new size, or `None` if the caller has to move it.
    ///
    /// # Safety
    ///
    /// As for `GlobalAlloc::realloc`.
    pub unsafe fn resize(&mut self, block: *mut u8, size: usize, align: usize, new: usize) -> Option<*mut u8> {
        let moved = match (is_huge(size, align), is_huge(new, align)) {
            (true, true) => self.blocks.allocator().remap(block, size, new, true),
            // SAFETY: the caller's promise, and dlmalloc aligns every block this well.
            (false, false) if align <= 16 => unsafe { self.blocks.c_realloc(block, new) },
            _ => return None,
        };
        (!moved.is_null()).then(|| {
            self.in_use = self.in_use - size + new;
            moved
        })
    }

    /// # Safety
    ///
    /// Neither the arena nor any of its blocks is used again.
    pub unsafe fn unmap_all(&mut self) {
        // SAFETY: the caller's promise.
        unsafe { self.blocks.allocator_mut().mapped.get_mut().unmap_all() }
    }
}

impl Pages {
    fn map(&self, size: usize) -> *mut u8 {
        let pages = map_pages(size);
        if !pages.is_null() {
            self.mapped.borrow_mut().insert(span(pages, size));
        }
        pages
    }
}

fn span(pages: *mut u8, size: usize) -> std::ops::Range<usize> {
    pages.expose_provenance()..pages.addr() + size.next_multiple_of(PAGE)
}

// SAFETY: it hands out fresh mappings of at least the size that it states.
unsafe impl Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let size = size.max(self.step.replace((self.step.get() * 2).min(16 << 20)));
        (self.map(size), size, 0)
    }

    fn remap(&self, pages: *mut u8, size: usize, new: usize, can_move: bool) -> *mut u8 {
        // SAFETY: callers pass a mapping of ours, and stop using its old address.
        let moved = unsafe { libc::mremap(pages.cast(), size, new, if can_move { libc::MREMAP_MAYMOVE } else { 0 }) };
        if moved == libc::MAP_FAILED {
            return null_mut();
        }
        let mut mapped = self.mapped.borrow_mut();
        mapped.remove(span(pages, size));
        mapped.insert(span(moved.cast(), new));
        moved.cast()
    }

    fn free(&self, pages: *mut u8, size: usize) -> bool {
        // SAFETY: callers pass pages of ours that they no longer use.
        let is_freed = unsafe { libc::munmap(pages.cast(), size) } == 0;
        if is_freed {
            self.mapped.borrow_mut().remove(span(pages, size));
        }
        is_freed
    }

    // Trimming the top would only be faulted in again by the next batch.
    fn free_part(&self, _: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        false
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}
