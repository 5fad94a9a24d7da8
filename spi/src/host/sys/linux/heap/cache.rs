//! One thread's free blocks, by size class.

use std::ptr::null_mut;

use super::arena::Arena;

const CLASSES: usize = 40;
const LARGEST: usize = 32 << 10;

/// Steps of 16 bytes up to 128, then four steps for each doubling.
const SIZES: [usize; CLASSES] = {
    let mut sizes = [0; CLASSES];
    let mut class = 0;
    while class < CLASSES {
        sizes[class] = if class < 8 {
            16 * (class + 1)
        } else {
            (5 + class % 4) << (class / 4 + 3)
        };
        class += 1;
    }
    sizes
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Class(usize);

impl Class {
    /// `None` for what is too large or too strictly aligned to be cached.
    #[inline]
    pub fn of(size: usize, align: usize) -> Option<Self> {
        let last = size.wrapping_sub(1);
        let doubling = (last | 64).ilog2() as usize;
        (last < LARGEST && align <= 16).then(|| Self(4 * (doubling - 6) + (last >> (doubling - 2))))
    }

    pub fn size(self) -> usize {
        SIZES[self.0]
    }

    /// How many blocks a thread may keep: about 128 KiB of them.
    fn capacity(self) -> usize {
        ((128 << 10) / self.size()).clamp(8, 256)
    }
}

pub(super) struct Cache([Bin; CLASSES]);

/// A list that runs through the first word of each free block.
struct Bin {
    first: *mut u8,
    room: usize,
}

impl Cache {
    /// An empty cache in the arena, or null.
    pub fn create(arena: &mut Arena) -> *mut Self {
        let cache = arena.allocate(size_of::<Self>(), 64).cast::<Self>();
        if !cache.is_null() {
            let empty = std::array::from_fn(|class| Bin {
                first: null_mut(),
                room: Class(class).capacity(),
            });
            // SAFETY: the block was just allocated for this type.
            unsafe { cache.write(Self(empty)) };
        }
        cache
    }

    #[inline]
    pub fn pop(&mut self, class: Class) -> Option<*mut u8> {
        let bin = &mut self.0[class.0];
        let block = Some(bin.first).filter(|block| !block.is_null())?;
        // SAFETY: `push` wrote the link.
        bin.first = unsafe { block.cast::<*mut u8>().read() };
        bin.room += 1;
        Some(block)
    }

    #[inline]
    pub fn is_full(&self, class: Class) -> bool {
        self.0[class.0].room == 0
    }

    /// # Safety
    ///
    /// `block` is a free block of this class and this heap, and its bin is not full.
    #[inline]
    pub unsafe fn push(&mut self, class: Class, block: *mut u8) {
        let bin = &mut self.0[class.0];
        // SAFETY: every class has room and alignment for a pointer.
        unsafe { block.cast::<*mut u8>().write(bin.first) };
        bin.first = block;
        bin.room -= 1;
    }

    /// Takes a few blocks, and no more: each page touched is a fault that a short job pays for.
    pub fn refill(&mut self, class: Class, arena: &mut Arena) {
        for _ in 0..(512 / class.size()).min(self.0[class.0].room) {
            let block = arena.allocate(class.size(), 1);
            if !block.is_null() {
                // SAFETY: it was just allocated for this class, and there is room.
                unsafe { self.push(class, block) };
            }
        }
    }

    /// Gives half of a bin back, so that a thread that only frees does not hoard.
    pub fn spill(&mut self, class: Class, arena: &mut Arena) {
        for block in std::iter::from_fn(|| self.pop(class)).take(class.capacity() / 2) {
            // SAFETY: cached blocks are free, and came from the arena with this size.
            unsafe { arena.free(block, class.size(), 1) };
        }
    }

    pub fn bytes(&self) -> usize {
        (0..CLASSES)
            .map(Class)
            .map(|class| (class.capacity() - self.0[class.0].room) * class.size())
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_the_smallest_class_that_holds_it() {
        for size in 1..=LARGEST {
            assert_eq!(
                Class::of(size, 8).map(Class::size),
                SIZES.into_iter().find(|&class| class >= size),
                "{size}"
            );
        }
        assert!(Class::of(LARGEST + 1, 8).is_none() && Class::of(8, 32).is_none());
    }
}
