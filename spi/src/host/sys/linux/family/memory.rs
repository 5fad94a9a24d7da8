//! Files in memory. The linker shares one image per inode, so each image needs files of its own.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create, sendfile};

use crate::host::sys::linux::elf::Edit;
use crate::host::sys::linux::os::thread_state::{uncancelled, without_write_signals};

const FIXED_SIZE: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

/// The host may have closed its descriptor, as daemons close all, and then used the number for a file of its own.
pub(crate) struct MemoryFile {
    file: ManuallyDrop<File>,
    inode: (u64, u64),
}

impl MemoryFile {
    /// Copies parts of a file to the same places, within the kernel and without moving its offset.
    pub fn copy(name: &str, from: &File, mut parts: impl Iterator<Item = Range<u64>>) -> io::Result<Self> {
        let name = &name[..name.floor_char_boundary(200)];
        let mut file = File::from(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        let mut copy = |Range { mut start, end }| {
            file.seek(SeekFrom::Start(start))?;
            while let left @ 1.. = end - start
                && sendfile(&file, from, Some(&mut start), left as usize)? > 0
            {}
            Ok(())
        };
        write(|| parts.try_for_each(&mut copy))?;
        file.rewind()?;
        let status = file.metadata()?;
        Ok(Self {
            file: ManuallyDrop::new(file),
            inode: (status.dev(), status.ino()),
        })
    }

    pub fn edit(&self, edits: &[Edit]) -> io::Result<()> {
        write(|| {
            for (offset, bytes) in edits {
                self.write_all_at(bytes, *offset)?;
            }
            Ok(())
        })
    }

    /// From now on it can be edited, but no mapping of it can fault.
    pub fn seal_size(&self) -> io::Result<()> {
        Ok(fcntl_add_seals(&**self, FIXED_SIZE)?)
    }

    /// From now on it never changes.
    pub fn seal(&self) -> io::Result<()> {
        let seal = || fcntl_add_seals(&**self, FIXED_SIZE | SealFlags::WRITE);
        // The kernel waits only briefly for a page that something holds, as its own reclaim may.
        let settled = (0..20)
            .map(|_| seal())
            .find(|sealed| *sealed != Err(rustix::io::Errno::BUSY));
        Ok(settled.unwrap_or_else(seal)?)
    }

    pub fn path(&self) -> io::Result<PathBuf> {
        Ok(Path::new("/proc/self")
            .canonicalize()?
            .join(format!("fd/{}", self.as_raw_fd())))
    }

    pub fn is_open(&self) -> bool {
        self.metadata()
            .is_ok_and(|status| (status.dev(), status.ino()) == self.inode)
    }
}

fn write(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    without_write_signals(work).map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => {
            io::Error::new(error.kind(), "its private copy is larger than RLIMIT_FSIZE allows")
        }
        _ => error,
    })
}

impl Deref for MemoryFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

impl Drop for MemoryFile {
    fn drop(&mut self) {
        if self.is_open() {
            // Any thread may be the last to have a ledger, such as one of another image's within `fork`.
            // SAFETY: it is not used again.
            uncancelled(|| unsafe { ManuallyDrop::drop(&mut self.file) });
        }
    }
}
