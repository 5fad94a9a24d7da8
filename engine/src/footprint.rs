//! What the kernel says that a process holds. None of it comes from the ledger.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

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
        let read = |file| fs::read(folder.join(file)).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (maps, status, rollup) = (read("maps")?, read("status")?, read("smaps_rollup")?);
        let targets = fs::read_dir(folder.join("fd"))?.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        let (copies, others): (Vec<_>, Vec<_>) = targets.partition(|target| target.to_string_lossy().starts_with(COPY));
        let inodes: BTreeSet<_> = maps
            .lines()
            .filter(|line| line.contains(COPY) && line.contains(" r-xp "))
            .map(|line| line.split_ascii_whitespace().nth(4))
            .collect();
        Ok(Self {
            threads: field(&status, "Threads:")?,
            descriptors: others.len() as u64,
            copies: copies.len() as u64,
            images: inodes.len() as u64,
            mappings: maps.lines().count() as u64,
            // The figure in `status` is a sum of per-core estimates, and this one is counted.
            resident_bytes: field(&rollup, "Rss:")? << 10,
            virtual_bytes: field(&status, "VmSize:")? << 10,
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

fn field(text: &str, name: &str) -> io::Result<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_ascii_whitespace().next()?.parse().ok());
    value.ok_or_else(|| io::Error::other(format!("/proc has no `{name}` for the process")))
}
