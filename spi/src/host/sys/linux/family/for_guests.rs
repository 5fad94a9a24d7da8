//! A copy of a connector that one guest after another maps, since copying is half of what a large connector's start costs.
//!
//! The host makes it empty, and lends it to one guest at a time. The first fills it. Each later one restores the few pages
//! that edits can touch, and then makes its own edits.
//!
//! It cannot be sealed. So every descriptor of it is read-only, apart from one that a guest has for the moment of a write.
//! And a guest that has finished its edits *stamps* it, by setting its time of modification to the time at which the connector's
//! file last changed. A later `write` or `truncate` replaces that time. A copy without the right stamp is therefore half made, damaged or
//! outdated, and is filled anew.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use super::memory::MemoryFile;

pub(crate) struct GuestCopy {
    process: u32,
    memory: MemoryFile,
}

impl GuestCopy {
    /// `None` if the host has no room for it. A guest then makes a copy of its own.
    pub fn empty(connector: &str) -> Option<Self> {
        Some(Self {
            process: std::process::id(),
            memory: MemoryFile::read_only(&format!("unmoor:{connector}")).ok()?,
        })
    }

    pub fn lend(&self) -> Option<File> {
        self.memory.try_clone().ok()
    }

    pub fn bytes(&self) -> u64 {
        self.memory.metadata().map_or(0, |status| status.blocks() * 512)
    }

    /// After a `fork` it is the parent's, which may have lent it.
    pub fn is_usable(&self) -> bool {
        self.process == std::process::id() && self.memory.is_open()
    }
}
