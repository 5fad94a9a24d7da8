//! Blocks from `malloc`, which C uses instead of the private heap.
//!
//! A block that is left can be freed only if nothing else could have freed or kept it. That holds
//! when the image shares only glibc: its functions that take over a block are wrapped or pin.
//!
//! Once the host or a sibling calls the image's symbols, a block may be a result for that caller to free, however long
//! ago it was made. It is then *lent*: it is counted, and never touched. Only the blocks of the constructors stay the
//! image's own. They are its statics', and every library in C++ has some.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::fork::Mutex;
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::os::wiping::wipe;

/// Without random keys. A thread asks for its first with `getrandom`, which is a cancellation point, and `free` is none.
type Shard = Mutex<HashMap<Word, Block, BuildHasherDefault<DefaultHasher>>>;

pub(crate) struct Blocks {
    /// By address, split so that threads seldom meet. `None` where a sweep would not be safe.
    shards: Option<[Shard; 8]>,
    bytes: AtomicUsize,
    peak: AtomicUsize,
    is_constructing: AtomicBool,
    is_lending: AtomicBool,
}

#[derive(Clone, Copy)]
struct Block {
    size: usize,
    is_lendable: bool,
}

impl Blocks {
    pub fn new(can_sweep: bool) -> Self {
        Self {
            shards: can_sweep.then(Default::default),
            bytes: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            is_constructing: true.into(),
            is_lending: false.into(),
        }
    }

    pub fn is_constructing(&self) -> bool {
        self.is_constructing.load(Ordering::SeqCst)
    }

    pub fn end_constructing(&self) {
        self.is_constructing.store(false, Ordering::SeqCst);
    }

    pub fn start_lending(&self) {
        self.is_lending.store(true, Ordering::SeqCst);
    }

    pub fn is_lending(&self) -> bool {
        self.is_lending.load(Ordering::SeqCst)
    }

    /// # Safety
    ///
    /// `block` is null or a live block.
    pub unsafe fn own(&self, block: Word) {
        let Some(mut shard) = self.shard(block).map(Mutex::locked) else {
            return;
        };
        // Out of memory, one block leaks where the process would abort.
        if shard.try_reserve(1).is_ok() {
            // SAFETY: the caller's promise.
            let size = unsafe { libc::malloc_usable_size(pointer(block)) };
            let is_lendable = !self.is_constructing();
            // One that somebody else has freed is still listed.
            let stale = shard.insert(block, Block { size, is_lendable });
            let growth = size.wrapping_sub(stale.map_or(0, |stale| stale.size));
            let bytes = self.bytes.fetch_add(growth, Ordering::Relaxed).wrapping_add(growth);
            if bytes > self.peak.load(Ordering::Relaxed) {
                self.peak.fetch_max(bytes, Ordering::Relaxed);
            }
        }
    }

    /// Returns its size, if it was listed as the image's own.
    pub fn disown(&self, block: Word) -> Option<usize> {
        let entry = self.shard(block)?.locked().remove(&block)?;
        self.bytes.fetch_sub(entry.size, Ordering::Relaxed);
        self.is_own(entry).then_some(entry.size)
    }

    pub fn has(&self, block: Word) -> bool {
        let entry = self.shard(block).and_then(|shard| shard.locked().get(&block).copied());
        entry.is_some_and(|entry| self.is_own(entry))
    }

    /// Those that go with the image.
    pub fn all(&self) -> Vec<Range<usize>> {
        let mut all = Vec::new();
        for shard in self.shards.iter().flatten() {
            all.extend(
                shard
                    .locked()
                    .iter()
                    .filter_map(|(&start, &block)| self.own_range(start, block)),
            );
        }
        all
    }

    pub fn bytes(&self) -> u64 {
        self.sum(|block| block.size)
    }

    pub fn peak_bytes(&self) -> u64 {
        self.peak.load(Ordering::Relaxed) as u64
    }

    /// What is lent, or would be once a symbol is taken.
    pub fn lendable_bytes(&self) -> u64 {
        self.sum(|block| if block.is_lendable { block.size } else { 0 })
    }

    /// Wipes and frees each block whose pages `restore` has made ordinary again.
    ///
    /// # Safety
    ///
    /// The image is gone.
    pub unsafe fn sweep(&self, restore: impl Fn(&Range<usize>) -> bool) -> u64 {
        let left = self
            .shards
            .iter()
            .flatten()
            .flat_map(|shard| std::mem::take(&mut *shard.locked()));
        let mut bytes = 0;
        for block in left
            .filter_map(|(start, block)| self.own_range(start, block))
            .filter(restore)
        {
            bytes += block.len() as u64;
            // SAFETY: see the module's docs.
            unsafe {
                wipe(block.clone());
                libc::free(pointer(block.start));
            }
        }
        bytes
    }

    fn is_own(&self, block: Block) -> bool {
        !(block.is_lendable && self.is_lending())
    }

    fn own_range(&self, start: Word, block: Block) -> Option<Range<usize>> {
        self.is_own(block).then_some(start..start + block.size)
    }

    fn sum(&self, size: impl Fn(Block) -> usize) -> u64 {
        let of_shard = |shard: &Shard| shard.locked().values().copied().map(&size).sum::<usize>();
        self.shards.iter().flatten().map(of_shard).sum::<usize>() as u64
    }

    fn shard(&self, block: Word) -> Option<&Shard> {
        if block == 0 {
            return None;
        }
        let shards = self.shards.as_ref()?;
        // glibc gives each thread an arena of its own, 64 MiB apart.
        Some(&shards[(block >> 26) % shards.len()])
    }
}
