//! What the kernel says that a process holds. None of it comes from the ledger.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

use procfs_core::FromBufRead;
use procfs_core::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps, SmapsRollup, Status};
use serde::{Deserialize, Serialize};

/// How `/proc` shows the private copy of a connector.
const COPY: &str = "/memfd:unmoor:";

/// A reading of `/proc`, on Linux.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Footprint {
    /// Threads.
    pub threads: u64,
    /// Open descriptors, apart from `copies`.
    pub descriptors: u64,
    /// Private copies of connector files, mapped or kept for the next load. Each is a descriptor.
    pub copies: u64,
    /// Copies that are mapped as code.
    pub images: u64,
    /// Memory mappings.
    pub mappings: u64,
    /// Resident memory.
    pub resident_bytes: u64,
    /// Address space.
    pub virtual_bytes: u64,
}

impl Footprint {
    /// Reads the process with this id, as it is this instant.
    pub fn of(process: u32) -> io::Result<Self> {
        let folder = Path::new("/proc").join(process.to_string());
        let maps: MemoryMaps = read_proc(&folder.join("maps"))?;
        let status: Status = read_proc(&folder.join("status"))?;
        // The figure in `status` is a sum of per-core estimates, and this one is counted.
        let rollup: SmapsRollup = read_proc(&folder.join("smaps_rollup"))?;
        let resident_bytes = rollup
            .memory_map_rollup
            .iter()
            .find_map(|all| all.extension.map.get("Rss"));
        let missing = || io::Error::other("/proc does not show the process's memory");

        let targets = fs::read_dir(folder.join("fd"))?.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        let (copies, others): (Vec<_>, Vec<_>) = targets.partition(|target| is_copy(target));
        let is_image = |map: &&MemoryMap| {
            map.perms.contains(MMPermissions::EXECUTE) && matches!(&map.pathname, MMapPath::Path(path) if is_copy(path))
        };
        let inodes: BTreeSet<_> = maps.iter().filter(is_image).map(|map| map.inode).collect();
        Ok(Self {
            threads: status.threads,
            descriptors: others.len() as u64,
            copies: copies.len() as u64,
            images: inodes.len() as u64,
            mappings: maps.len() as u64,
            resident_bytes: *resident_bytes.ok_or_else(missing)?,
            virtual_bytes: status.vmsize.ok_or_else(missing)? << 10,
        })
    }

    /// Reads an idle process once its threads have stopped ending. The kernel lists a thread for
    /// a moment after it has been joined.
    pub fn settled(process: u32) -> io::Result<Self> {
        let mut before = Self::of(process)?;
        loop {
            thread::sleep(Duration::from_millis(10));
            let now = Self::of(process)?;
            if now.threads >= before.threads {
                return Ok(now);
            }
            before = now;
        }
    }
}

/// This process's resident memory, without `malloc`'s first arena.
pub(crate) fn resident_beside_heap() -> io::Result<u64> {
    let maps: MemoryMaps = read_proc(Path::new("/proc/self/smaps"))?;
    let others = maps.iter().filter(|map| map.pathname != MMapPath::Heap);
    Ok(others.filter_map(|map| map.extension.map.get("Rss")).sum())
}

fn is_copy(path: &Path) -> bool {
    path.to_string_lossy().starts_with(COPY)
}

/// Parses a file of `/proc`. The parser takes only UTF-8, and a path in that file may be any bytes.
pub(crate) fn read_proc<T: FromBufRead>(path: &Path) -> io::Result<T> {
    let bytes = fs::read(path)?;
    T::from_buf_read(String::from_utf8_lossy(&bytes).as_bytes()).map_err(io::Error::other)
}
