//! An image's private heap: mappings of its own, unmapped whole when it is gone.
//!
//! Small blocks come from a per-thread cache without any lock. Behind the caches is dlmalloc,
//! which coalesces, so a long-lived image does not fragment. Huge blocks are mappings by themselves,
//! and the pages under other free blocks go back to the kernel when much has been freed.

mod arena;
mod cache;
mod slack;
mod spare;

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::os::thread_state::keeping_errno;
use super::process::thread_end::{self, SLOTS};
use crate::abi::HeapTable;
use crate::fork::Mutex;
use arena::Arena;
use cache::{Cache, Class};
pub(crate) use spare::SparePages;

pub(crate) const HEAP: HeapTable = HeapTable {
    allocate,
    allocate_zeroed,
    free,
    resize,
};

pub(crate) struct Heap {
    /// By slot. Each lives in the arena, and only the thread in that slot touches it. A lock passes the
    /// slot on, and the sweep comes after all the image's code, so they need no ordering of their own.
    caches: [AtomicPtr<Cache>; SLOTS],
    arena: Mutex<Arena>,
}

impl Heap {
    /// It uses `spare` before it maps pages.
    pub fn new(spare: SparePages) -> Self {
        Self {
            caches: [const { AtomicPtr::new(null_mut()) }; SLOTS],
            arena: Mutex::new(Arena::new(spare)),
        }
    }

    /// Includes what threads have cached.
    pub fn bytes(&self) -> u64 {
        self.arena.locked().in_use() as u64
    }

    pub fn peak_bytes(&self) -> u64 {
        self.arena.locked().peak as u64
    }

    /// Its mappings.
    pub fn ranges(&self) -> Vec<Range<usize>> {
        self.arena.locked().ranges()
    }

    /// Unmaps everything, and returns how many bytes had not been freed. `spare` gets pages for the next heap.
    ///
    /// # Safety
    ///
    /// Nothing will use the heap or its blocks again. With `spare`, its pages are mapped as they were.
    pub unsafe fn sweep(&self, spare: Option<&mut SparePages>) -> u64 {
        // SAFETY: no thread is using its cache.
        let caches = self
            .caches
            .iter()
            .filter_map(|cache| unsafe { cache.load(Ordering::Relaxed).as_ref() });
        let cached: usize = caches.map(|cache| size_of::<Cache>() + cache.bytes()).sum();
        let mut arena = self.arena.locked();
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(spare) = spare {
                *spare = arena.take_spare();
            }
            arena.unmap_all();
        }
        arena.in_use().saturating_sub(cached) as u64
    }

    /// This thread's cache, or null.
    #[inline]
    fn cache(&self) -> *mut Cache {
        self.caches
            .get(thread_end::slot())
            .map_or(null_mut(), |cache| cache.load(Ordering::Relaxed))
    }

    #[inline]
    fn allocate(&self, size: usize, align: usize) -> *mut u8 {
        let class = Class::of(size, align);
        // SAFETY: the cache is this thread's alone, and nothing here re-enters the heap.
        let cached = class
            .zip(unsafe { self.cache().as_mut() })
            .and_then(|(class, cache)| cache.pop(class));
        cached.unwrap_or_else(|| keeping_errno(|| self.allocate_slowly(size, align)))
    }

    #[inline(never)]
    fn allocate_slowly(&self, size: usize, align: usize) -> *mut u8 {
        let Some(class) = Class::of(size, align) else {
            return self.arena.locked().allocate(size, align);
        };
        let slot = self.caches.get(thread_end::take_slot());
        let mut arena = self.arena.locked();
        if let Some(slot) = slot.filter(|slot| slot.load(Ordering::Relaxed).is_null()) {
            slot.store(Cache::create(&mut arena), Ordering::Relaxed);
        }
        // SAFETY: as in `allocate`.
        if let Some(cache) = unsafe { self.cache().as_mut() } {
            cache.refill(class, &mut arena);
        }
        arena.allocate(class.size(), 1)
    }

    /// # Safety
    ///
    /// `block` is from this heap, with this size and alignment, and is not used again.
    #[inline]
    unsafe fn free(&self, block: *mut u8, size: usize, align: usize) {
        // SAFETY: the caller's promise, and the cache is this thread's alone.
        unsafe {
            match (Class::of(size, align), self.cache().as_mut()) {
                (Some(class), Some(cache)) if !cache.is_full(class) => cache.push(class, block),
                // Callers drop a buffer between a failed call and their look at `errno`.
                _ => keeping_errno(|| self.free_slowly(block, size, align)),
            }
        }
    }

    #[inline(never)]
    unsafe fn free_slowly(&self, block: *mut u8, size: usize, align: usize) {
        let class = Class::of(size, align);
        let mut arena = self.arena.locked();
        // SAFETY: as in `free`.
        unsafe {
            arena.free(block, class.map_or(size, Class::size), align);
            if let (Some(class), Some(cache)) = (class, self.cache().as_mut()) {
                cache.spill(class, &mut arena);
            }
        }
    }

    /// # Safety
    ///
    /// As for `GlobalAlloc::realloc`.
    unsafe fn resize(&self, block: *mut u8, size: usize, align: usize, new: usize) -> *mut u8 {
        // SAFETY: the caller's promise. The old block is freed only once the new one exists.
        unsafe {
            let moved = match (Class::of(size, align), Class::of(new, align)) {
                (Some(old), Some(new)) if old == new => Some(block),
                (None, None) => keeping_errno(|| self.arena.locked().resize(block, size, align, new)),
                _ => None,
            };
            moved.unwrap_or_else(|| {
                let moved = self.allocate(new, align);
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, size.min(new));
                    self.free(block, size, align);
                }
                moved
            })
        }
    }
}

/// # Safety
///
/// `heap` is from the link of the image that is calling.
unsafe fn behind<'a>(heap: *const c_void) -> &'a Heap {
    // SAFETY: a ledger, and so its heap, outlives its image.
    unsafe { &*heap.cast() }
}

unsafe extern "C" fn allocate(heap: *const c_void, size: usize, align: usize) -> *mut u8 {
    // SAFETY: the image passes its own heap.
    unsafe { behind(heap) }.allocate(size, align)
}

unsafe extern "C" fn allocate_zeroed(heap: *const c_void, size: usize, align: usize) -> *mut u8 {
    // SAFETY: the image passes its own heap, and the block has `size` bytes.
    unsafe {
        let block = behind(heap).allocate(size, align);
        if !block.is_null() && !arena::is_huge(size, align) {
            block.write_bytes(0, size);
        }
        block
    }
}

unsafe extern "C" fn free(heap: *const c_void, block: *mut u8, size: usize, align: usize) {
    // SAFETY: the image passes its own heap, and `GlobalAlloc`'s arguments.
    unsafe { behind(heap).free(block, size, align) }
}

unsafe extern "C" fn resize(heap: *const c_void, block: *mut u8, size: usize, align: usize, new: usize) -> *mut u8 {
    // SAFETY: the image passes its own heap, and `GlobalAlloc`'s arguments.
    unsafe { behind(heap).resize(block, size, align, new) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn size() -> impl Strategy<Value = usize> {
        prop_oneof![8 => 1..300usize, 4 => 1..40_000usize, 1 => 4_000_000..4_400_000usize]
    }

    #[test]
    fn the_next_heap_gets_the_same_pages_and_nothing_that_was_in_them() {
        const SIZE: usize = 100_000;
        let mut spare = SparePages::default();
        let mut places = Vec::new();
        for _ in 0..3 {
            let heap = Heap::new(std::mem::take(&mut spare));
            let block = heap.allocate(SIZE, 1);
            places.push(block);
            // SAFETY: the block has that size, in pages that are all initialised, and the heap is not used again.
            unsafe {
                assert!(!std::slice::from_raw_parts(block, SIZE).contains(&0xa7));
                block.write_bytes(0xa7, SIZE);
                heap.sweep(Some(&mut spare));
            }
            assert_eq!(spare.bytes(), 256 << 10);
        }
        assert_eq!(places[1], places[2]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn blocks_are_aligned_keep_their_bytes_and_are_all_counted(
            steps in prop::collection::vec((0..4u8, size(), prop::sample::select(vec![1, 8, 16, 64, 8192]), any::<prop::sample::Index>()), 1..200),
        ) {
            let heap = Heap::new(SparePages::default());
            let table = (&raw const heap).cast();
            let mut live: Vec<(*mut u8, usize, usize, u8)> = Vec::new();
            // SAFETY: each block is used within its size, and given back as it was made.
            unsafe {
                let holds = |block: *mut u8, size, byte| std::slice::from_raw_parts(block, size) == vec![byte; size];
                for (fill, (action, size, mut align, pick)) in (1u8..).zip(steps) {
                    let block = if action < 2 || live.is_empty() {
                        let block = allocate_zeroed(table, size, align);
                        prop_assert!(holds(block, size, 0));
                        block
                    } else {
                        let (block, old, old_align, byte) = live.swap_remove(pick.index(live.len()));
                        prop_assert!(holds(block, old, byte));
                        align = old_align;
                        if action == 2 {
                            free(table, block, old, align);
                            continue;
                        }
                        let block = resize(table, block, old, align, size);
                        prop_assert!(holds(block, old.min(size), byte));
                        block
                    };
                    prop_assert_eq!(block.addr() % align, 0);
                    block.write_bytes(fill, size);
                    live.push((block, size, align, fill));
                }
                let left = live.iter().map(|&(_, size, align, _)| Class::of(size, align).map_or(size, Class::size));
                prop_assert_eq!(heap.sweep(None), left.sum::<usize>() as u64);
            }
        }
    }
}
