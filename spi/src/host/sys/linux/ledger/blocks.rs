//! Blocks from `malloc`, which statically linked C uses instead of the private heap.
//!
//! A block that is left can be freed only if nothing else could have freed or kept it. That holds
//! when the image shares only glibc: its functions that take over a block are wrapped or pin.

use std::collections::HashMap;
use std::ops::Range;

use crate::fork::Mutex;
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::os::wiping::wipe;

/// Addresses and sizes, split so that threads seldom meet. `None` where a sweep would not be safe.
pub(crate) struct Blocks(Option<[Mutex<HashMap<Word, usize>>; 8]>);

impl Blocks {
    pub fn new(can_sweep: bool) -> Self {
        Self(can_sweep.then(Default::default))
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
            shard.insert(block, unsafe { libc::malloc_usable_size(pointer(block)) });
        }
    }

    /// Returns its size, if it was listed.
    pub fn disown(&self, block: Word) -> Option<usize> {
        self.shard(block)?.locked().remove(&block)
    }

    pub fn has(&self, block: Word) -> bool {
        self.shard(block)
            .is_some_and(|shard| shard.locked().contains_key(&block))
    }

    pub fn all(&self) -> Vec<Range<usize>> {
        let list = |shard: &Mutex<HashMap<Word, usize>>| -> Vec<_> {
            shard
                .locked()
                .iter()
                .map(|(&block, size)| block..block + size)
                .collect()
        };
        self.0.iter().flatten().flat_map(list).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.0
            .iter()
            .flatten()
            .map(|shard| shard.locked().values().sum::<usize>() as u64)
            .sum()
    }

    /// Wipes and frees each block whose pages `restore` has made ordinary again.
    ///
    /// # Safety
    ///
    /// The image is gone.
    pub unsafe fn sweep(&self, restore: impl Fn(&Range<usize>) -> bool) -> u64 {
        let left = self
            .0
            .iter()
            .flatten()
            .flat_map(|shard| std::mem::take(&mut *shard.locked()));
        let mut bytes = 0;
        for block in left.map(|(block, size)| block..block + size).filter(restore) {
            bytes += block.len() as u64;
            // SAFETY: see the module's docs.
            unsafe {
                wipe(block.clone());
                libc::free(pointer(block.start));
            }
        }
        bytes
    }

    fn shard(&self, block: Word) -> Option<&Mutex<HashMap<Word, usize>>> {
        if block == 0 {
            return None;
        }
        let shards = self.0.as_ref()?;
        // glibc gives each thread an arena of its own, 64 MiB apart.
        Some(&shards[(block >> 26) % shards.len()])
    }
}
