//! Room for a query's rows: a share of the memory, and folders for what does not fit in that.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bytesize::ByteSize;
use sysinfo::System;
use tempfile::TempDir;

pub const MIN_BYTES: u64 = 32 << 20;

/// A task that sorts or joins holds some buffers and batches that it cannot spill.
const TASK_BYTES: u64 = 128 << 20;

#[derive(clap::Args)]
pub struct Memory {
    /// What queries may hold before they spill to TMPDIR, such as 2GiB [default: half of this machine's or container's]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,
}

impl Memory {
    pub fn bytes(&self) -> u64 {
        self.memory.unwrap_or_else(|| {
            let mut system = System::new();
            system.refresh_memory();
            system
                .cgroup_limits()
                .map_or(system.total_memory(), |limits| limits.total_memory)
                / 2
        })
    }
}

/// How many tasks can spill side by side in so much memory.
pub fn tasks_in(bytes: u64) -> u32 {
    (bytes / TASK_BYTES).clamp(1, u16::MAX.into()) as u32
}

fn size(text: &str) -> Result<u64, String> {
    let ByteSize(bytes) = text.parse()?;
    if bytes < MIN_BYTES {
        Err("a query needs at least 32MiB".to_owned())
    } else {
        Ok(bytes)
    }
}

/// One in `TMPDIR` that only this user can look into.
pub fn folder(prefix: &str) -> io::Result<TempDir> {
    folder_in(&std::env::temp_dir(), prefix)
}

pub fn folder_in(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
}
