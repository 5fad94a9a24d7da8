//! Large data, in files of shared memory that their sender has sealed.
//!
//! The receiver maps such a file, and keeps it open for a while. So what it passes on is not copied again.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};

use super::fault::{Fault, Result, ensure};
use crate::fork::Mutex;

/// The most that one call, result or item may have.
pub const MAX_BYTES: usize = i32::MAX as usize;

/// What Arrow prefers.
pub const ALIGNMENT: usize = 64;

const SEALS: SealFlags = SealFlags::WRITE.union(SealFlags::SHRINK).union(SealFlags::GROW);

/// A smaller file is read, which is quicker than mapping it.
const MIN_MAPPED: usize = 64 << 10;

/// A process has 65,530 mappings and often 1,024 descriptors, and a host may keep any number of batches.
const MAX_MAPPED: usize = 8192;
const MAX_OPEN: usize = 64;

static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// The regions whose files are open, by where they start.
static OPEN: Mutex<BTreeMap<usize, Weak<Region>>> = Mutex::new(BTreeMap::new());

/// A file that is being written.
pub struct Draft {
    file: File,
    length: usize,
}

/// A sealed file that is mapped.
pub struct Region {
    memory: &'static [u8],
    pub file: Option<File>,
}

struct Owner(Arc<Region>);

pub fn too_large() -> Fault {
    Fault::refused("more than 2 GiB cannot pass between two processes at once")
}

impl Draft {
    pub fn new() -> Result<Self> {
        let file = rustix::fs::memfd_create(c"message", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        Ok(Self {
            file: file.into(),
            length: 0,
        })
    }

    /// Returns where they start.
    pub fn append(&mut self, bytes: &[u8]) -> Result<usize> {
        let start = self.length.next_multiple_of(ALIGNMENT);
        self.length = start + bytes.len();
        if self.length > MAX_BYTES {
            return Err(too_large());
        }
        self.file.write_all_at(bytes, start as u64)?;
        Ok(start)
    }

    pub fn seal(self) -> Result<OwnedFd> {
        for _ in 0..8 {
            match rustix::fs::fcntl_add_seals(&self.file, SEALS) {
                Ok(()) => return Ok(self.file.into()),
                // The kernel refuses while it has a page in hand itself, as when it compacts memory.
                Err(Errno::BUSY) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(Errno::BUSY.into())
    }
}

/// The content of a file that the other side has sent.
pub fn open(file: OwnedFd) -> Result<Bytes> {
    let file = File::from(file);
    let length = check(&file)?;
    if length < MIN_MAPPED || MAPPED.load(Ordering::Relaxed) >= MAX_MAPPED {
        let mut copy = vec![0; length];
        file.read_exact_at(&mut copy, 0)?;
        return Ok(copy.into());
    }

    let flags = MapFlags::PRIVATE | MapFlags::POPULATE;
    // SAFETY: the mapping is new. Its file can neither change nor shrink, and the region unmaps it when it is dropped.
    let memory = unsafe {
        let start = rustix::mm::mmap(null_mut(), length, ProtFlags::READ, flags, &file, 0)?;
        std::slice::from_raw_parts(start.cast::<u8>(), length)
    };
    MAPPED.fetch_add(1, Ordering::Relaxed);
    let mut open = OPEN.locked();
    let file = (open.len() < MAX_OPEN).then_some(file);
    let region = Arc::new(Region { memory, file });
    if region.file.is_some() {
        open.insert(memory.as_ptr().addr(), Arc::downgrade(&region));
    }
    Ok(Bytes::from_owner(Owner(region)))
}

/// Returns the file's length, if reading it can neither fault, nor wait, nor allocate.
fn check(file: &File) -> Result<usize> {
    let is_sealed = rustix::fs::fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SEALS));
    ensure(is_sealed, "it sent memory that it can still change")?;
    let is_ordinary = rustix::fs::fstatfs(file)?.f_type as u32 == libc::TMPFS_MAGIC as u32;
    let metadata = file.metadata()?;
    let has_no_hole = metadata.blocks().saturating_mul(512) >= metadata.len();
    ensure(is_ordinary && has_no_hole, "it sent memory that is not there")?;
    ensure(metadata.len() <= MAX_BYTES as u64, "it sent too much at once")?;
    Ok(metadata.len() as usize)
}

impl Region {
    /// The open region that `bytes` lie in, and where they start in it.
    pub fn around(bytes: &[u8]) -> Option<(Arc<Self>, usize)> {
        let start = bytes.as_ptr().addr();
        let nearest = OPEN.locked().range(..=start).next_back()?.1.clone();
        let region = nearest.upgrade()?;
        let offset = start - region.memory.as_ptr().addr();
        (offset + bytes.len() <= region.memory.len()).then_some((region, offset))
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        OPEN.locked().remove(&self.memory.as_ptr().addr());
        // SAFETY: it is the mapping that `open` made, and each slice of it had a count of this region.
        _ = unsafe { rustix::mm::munmap(self.memory.as_ptr().cast_mut().cast(), self.memory.len()) };
        MAPPED.fetch_sub(1, Ordering::Relaxed);
    }
}

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        self.0.memory
    }
}
