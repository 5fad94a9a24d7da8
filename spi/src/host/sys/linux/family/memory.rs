//! Files in memory. The linker shares one image per inode, so each image needs files of its own.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create, sendfile};

use crate::host::sys::linux::elf::{Edit, Facts};
use crate::host::sys::linux::os::thread_state::{uncancelled, without_write_signals};

const FIXED_SIZE: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW).union(SealFlags::SEAL);

/// The host may have closed its descriptor, as daemons close all, and then used the number for a file of its own.
pub(crate) struct MemoryFile {
    file: ManuallyDrop<File>,
    inode: (u64, u64),
    /// In a guest, what a [`GuestCopy`](super::GuestCopy) is given in place of seals.
    stamp: Option<SystemTime>,
}

impl MemoryFile {
    /// A new one, with parts of a file in the same places.
    pub fn copy(name: &str, from: &File, parts: impl Iterator<Item = Range<u64>>) -> io::Result<Self> {
        let memory = Self::of(create(name)?, None)?;
        memory.write(|file| copy_parts(file, from, parts))?;
        Ok(memory)
    }

    /// An empty one for guests.
    pub fn read_only(name: &str) -> io::Result<Self> {
        let file = create(name)?;
        Self::of(File::open(path_of(&file))?, None)
    }

    /// Makes the file that a guest was `lent` an unedited copy of `from`, which has these `facts` and last `changed` then.
    pub fn restore(lent: File, from: &File, facts: &Facts, changed: SystemTime) -> io::Result<Self> {
        let memory = Self::of(lent, Some(changed))?;
        let status = memory.metadata()?;
        // A new one may have been made within the tick of that change.
        let is_intact = status.len() > 0 && status.modified()? == changed;
        memory.write(|file| {
            if !is_intact {
                file.set_len(0)?;
                return copy_parts(file, from, facts.mapped.iter().cloned());
            }
            copy_parts(file, from, facts.editable_pages())?;
            // Edits may have added a segment.
            file.set_len(facts.mapped_length())
        })?;
        Ok(memory)
    }

    fn of(file: File, stamp: Option<SystemTime>) -> io::Result<Self> {
        let status = file.metadata()?;
        Ok(Self {
            file: ManuallyDrop::new(file),
            inode: (status.dev(), status.ino()),
            stamp,
        })
    }

    pub fn edit(&self, edits: &[Edit]) -> io::Result<()> {
        self.write(|file| {
            for (offset, bytes) in edits {
                file.write_all_at(bytes, *offset)?;
            }
            Ok(())
        })
    }

    /// From now on it can be edited, but no mapping of it can fault.
    pub fn seal_size(&self) -> io::Result<()> {
        Ok(fcntl_add_seals(&**self, FIXED_SIZE)?)
    }

    /// From now on it never changes while this process has it.
    pub fn seal(&self) -> io::Result<()> {
        if let Some(stamp) = self.stamp {
            // Only its owner may. A host that has since become another user has it filled each time.
            _ = self.set_modified(stamp);
            return Ok(());
        }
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

    fn write(&self, work: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let reopen = || File::options().write(true).open(path_of(self));
        let writable = self.stamp.is_some().then(reopen).transpose()?;
        let written = without_write_signals(|| work(writable.as_ref().unwrap_or(self)));
        written.map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => {
                io::Error::new(error.kind(), "its private copy is larger than RLIMIT_FSIZE allows")
            }
            _ => error,
        })
    }
}

fn create(name: &str) -> io::Result<File> {
    let name = &name[..name.floor_char_boundary(200)];
    Ok(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Copies within the kernel, and without moving the offset of `from`.
fn copy_parts(mut to: &File, from: &File, parts: impl Iterator<Item = Range<u64>>) -> io::Result<()> {
    for Range { mut start, end } in parts {
        to.seek(SeekFrom::Start(start))?;
        while let left @ 1.. = end - start
            && sendfile(to, from, Some(&mut start), left as usize)? > 0
        {}
    }
    to.rewind()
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
