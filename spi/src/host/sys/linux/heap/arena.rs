//! The part of a heap that is behind its lock, and the record of every page that it has.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr::null_mut;

use dlmalloc::{Allocator, Dlmalloc};

use super::slack::Slack;
use super::spare::SparePages;
use crate::fork::Repair;
use crate::host::sys::linux::arch::page_size;
use crate::host::sys::linux::intercept::imports::pointer;
use crate::host::sys::linux::os::pages::{map_pages, whole_pages};
use crate::host::sys::linux::os::ranges::Ranges;

/// Whether a block is a mapping by itself, which starts out zero and goes back when freed.
pub(super) fn is_huge(size: usize, align: usize) -> bool {
    size >= 4 << 20 && align <= page_size()
}

pub(super) struct Arena {
    blocks: Dlmalloc<Pages>,
    in_use: usize,
    pub peak: usize,
    slack: Slack,
    /// Whether a fork has lost an earlier arena. That one's blocks stay valid, and are never freed.
    is_replacement: bool,
}

impl Repair for Arena {
    fn replacement() -> Self {
        Self {
            is_replacement: true,
            ..Self::new(SparePages::default())
        }
    }
}

struct Pages {
    mapped: RefCell<Ranges>,
    /// Doubles, so that a busy image makes few calls and an idle one holds little.
    step: Cell<usize>,
    may_grow: Cell<bool>,
    /// What an earlier heap has left. It is in `mapped` from the start.
    inherited: Range<usize>,
    is_inherited_unused: Cell<bool>,
}

impl Arena {
    pub fn new(spare: SparePages) -> Self {
        let inherited = spare.into_range();
        let mut mapped = Ranges::default();
        mapped.insert(inherited.clone());
        // dlmalloc writes at both ends of each mapping, so a larger first one would cost the smallest job a page fault.
        let pages = Pages {
            mapped: mapped.into(),
            step: Cell::new(2 * page_size()),
            may_grow: Cell::new(true),
            inherited,
            is_inherited_unused: Cell::new(true),
        };
        let mut blocks = Dlmalloc::new_with_allocator(pages);
        blocks.set_granularity(page_size());
        Self {
            blocks,
            in_use: 0,
            peak: 0,
            slack: Slack::default(),
            is_replacement: false,
        }
    }

    pub fn in_use(&self) -> usize {
        self.in_use
    }

    pub fn ranges(&self) -> Vec<Range<usize>> {
        self.blocks.allocator().mapped.borrow().all().to_vec()
    }

    pub fn allocate(&mut self, size: usize, align: usize) -> *mut u8 {
        let block = if is_huge(size, align) {
            self.blocks.allocator().map(size)
        } else {
            // SAFETY: the alignment is a `Layout`'s.
            unsafe { self.blocks.c_memalign(align, size) }
        };
        if !block.is_null() {
            self.count(0, size, align);
        }
        block
    }

    /// # Safety
    ///
    /// `block` is from `allocate` with this size, and is not used again.
    pub unsafe fn free(&mut self, block: *mut u8, size: usize, align: usize) {
        if self.is_lost(block) {
            return;
        }
        if is_huge(size, align) {
            _ = self.blocks.allocator().free(block, size);
        } else {
            // SAFETY: the caller's promise.
            unsafe { self.blocks.c_free(block) };
        }
        self.count(size, 0, align);
    }

    /// The block at its new size, or `None` if the caller has to move it.
    ///
    /// # Safety
    ///
    /// As for `GlobalAlloc::realloc`.
    pub unsafe fn resize(&mut self, block: *mut u8, size: usize, align: usize, new: usize) -> Option<*mut u8> {
        if self.is_lost(block) {
            return None;
        }
        let moved = match (is_huge(size, align), is_huge(new, align)) {
            (true, true) => self.blocks.allocator().remap(block, size, new, true),
            // SAFETY: the caller's promise, and dlmalloc aligns every block this well.
            (false, false) if align <= 16 => unsafe { self.blocks.c_realloc(block, new) },
            _ => return None,
        };
        (!moved.is_null()).then(|| {
            self.count(size, new, align);
            moved
        })
    }

    /// The pages that it has inherited, if they have suited its job, and otherwise new ones.
    ///
    /// # Safety
    ///
    /// None of its blocks is used again, and its pages are mapped as they were.
    pub unsafe fn take_spare(&mut self) -> SparePages {
        let length = SparePages::length_for(self.peak);
        let Pages { mapped, inherited, .. } = self.blocks.allocator_mut();
        let mapped = mapped.get_mut();
        // dlmalloc may have given them back.
        let is_whole = mapped.first_gap(inherited.clone()).is_none();
        if !is_whole || !(length..=2 * length).contains(&inherited.len()) {
            return SparePages::new(length);
        }
        mapped.remove(inherited.clone());
        // SAFETY: the caller's promise.
        unsafe { SparePages::cleared(std::mem::take(inherited)) }
    }

    /// # Safety
    ///
    /// Neither the arena nor any of its blocks is used again.
    pub unsafe fn unmap_all(&mut self) {
        // SAFETY: the caller's promise.
        unsafe { self.blocks.allocator_mut().mapped.get_mut().unmap_all() }
    }

    fn is_lost(&self, block: *mut u8) -> bool {
        self.is_replacement
            && !self
                .blocks
                .allocator()
                .mapped
                .borrow()
                .overlaps(block.addr()..block.addr() + 1)
    }

    /// Notes that a block of `old` bytes now has `new`. Either is zero if there is no block.
    fn count(&mut self, old: usize, new: usize, align: usize) {
        self.in_use = self.in_use - old + new;
        self.peak = self.peak.max(self.in_use);
        if !is_huge(old.max(new), align) && self.slack.is_due_after(old, new) {
            let free = self.purge();
            self.slack.purged(free);
        }
    }

    /// Gives the kernel the pages under each large free block, and returns their bytes.
    ///
    /// dlmalloc does not list its free blocks, so this allocates them, largest first.
    #[cold]
    fn purge(&mut self) -> usize {
        let mut taken = null_mut::<u8>();
        let mut bytes = 0;
        self.blocks.allocator().may_grow.set(false);
        // SAFETY: each block is ours until it is freed. Its first word links it to the one before,
        // and only whole pages after that word are dropped.
        unsafe {
            for size in ((2 * page_size()).max(16 << 10).ilog2()..=26)
                .rev()
                .map(|power| 1_usize << power)
            {
                while let block = self.blocks.c_malloc(size)
                    && !block.is_null()
                {
                    block.cast::<*mut u8>().write(std::mem::replace(&mut taken, block));
                    let pages = whole_pages(&(block.addr() + size_of::<usize>()..block.addr() + size));
                    libc::madvise(block.with_addr(pages.start).cast(), pages.len(), libc::MADV_DONTNEED);
                    bytes += pages.len();
                }
            }
            while !taken.is_null() {
                let next = taken.cast::<*mut u8>().read();
                self.blocks.c_free(std::mem::replace(&mut taken, next));
            }
        }
        self.blocks.allocator().may_grow.set(true);
        bytes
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

fn span(pages: *mut u8, size: usize) -> Range<usize> {
    pages.expose_provenance()..pages.addr() + size.next_multiple_of(page_size())
}

// SAFETY: it hands out fresh mappings of at least the size that it states.
unsafe impl Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        if !self.may_grow.get() {
            return (null_mut(), 0, 0);
        }
        if size <= self.inherited.len() && self.is_inherited_unused.replace(false) {
            return (pointer(self.inherited.start), self.inherited.len(), 0);
        }
        let ample = size.max(self.step.replace((self.step.get() * 2).clamp(256 << 10, 16 << 20)));
        match self.map(ample) {
            // Near a limit, what was asked for may still fit.
            pages if pages.is_null() => (self.map(size), size, 0),
            pages => (pages, ample, 0),
        }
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

    // `purge` gives pages back, wherever they are.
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
        page_size()
    }
}
