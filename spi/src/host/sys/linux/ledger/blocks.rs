//! Blocks from `malloc`, which statically linked C uses instead of the private heap.
//!
//! A block that is left can be freed only if nothing else could have freed or kept it. That holds
//! when the image uses glibc alone: its functions that take over a block are wrapped or pin.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::host::base::sync::Lock;
use crate::host::sys::linux::imports::{Word, pointer};

/// Addresses and sizes, split so that threads seldom meet. `None` where a sweep would not be safe.
pub(crate) struct Blocks(Option<[Mutex<HashMap<Word, usize>>; 8]>);

impl Blocks {
    pub fn new(can_sweep: bool) -> Self {
        Self(can_sweep.then(Default::default))
    }

    /// Where `block` is listed, if blocks are.
    pub fn shard(&self, block: Word) -> Option<&Mutex<HashMap<Word, usize>>> {
        let shards = self.0.as_ref().filter(|_| block != 0)?;
        // glibc gives each thread an arena of its own, 64 MiB apart.
        Some(&shards[(block >> 26) % shards.len()])
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().flatten().map(|shard| shard.locked().values().sum::<usize>() as u64).sum()
    }

    /// # Safety
    ///
    /// The image is gone.
    pub unsafe fn sweep(&self) -> u64 {
        let bytes = self.bytes();
        for block in self.0.iter().flatten().flat_map(|shard| std::mem::take(&mut *shard.locked()).into_keys()) {
            // SAFETY: see the module's docs.
            unsafe { libc::free(pointer(block)) };
        }
        bytes
    }
}
