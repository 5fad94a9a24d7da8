//! A private, edited and sealed copy of a connector file.

use std::cell::UnsafeCell;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create, sendfile};

use super::elf::Facts;
use super::thunks::Thunks;
use super::{libraries, wrappers};
use crate::abi::HostLink;
use crate::host::base::{Manifest, Unfit};

/// The linker shares one image per inode and per name, so each image needs a file of its own.
pub(crate) struct PrivateCopy {
    memory: File,
    /// Unique for as long as `memory` is open, which is longer than its image is mapped. It has
    /// the process's number and not `self`, so that a debugger can open it too.
    pub(super) name: PathBuf,
    pub(super) inode: u64,
    pub(super) original: PathBuf,
    pub(super) manifest: Manifest,
    pub(super) facts: Facts,
    pub(super) foreign: Vec<String>,
    pub(super) thunks: Arc<Thunks>,
    /// The file points here. It is filled in anew for each image.
    pub(super) link: Box<UnsafeCell<MaybeUninit<HostLink>>>,
}

// SAFETY: the `HostLink` is written only by the copy's owner, while no image of it is mapped.
unsafe impl Send for PrivateCopy {}

impl PrivateCopy {
    pub fn new(file: &File, path: &Path, manifest: &Manifest) -> Result<Self, Unfit> {
        let memory = memory_file(file, &manifest.name)?;
        let facts = Facts::read(&memory)?;
        let thunks = Arc::new(Thunks::new(wrappers::imports())?);
        let link = Box::new(UnsafeCell::new(MaybeUninit::uninit()));

        memory.write_all_at(&link.get().expose_provenance().to_le_bytes(), facts.link_offset)?;
        for import in &facts.imports {
            if let Some((_, thunk)) = thunks.find(&import.name) {
                memory.write_all_at(&import.bound_to(thunk), import.offset)?;
            }
        }
        let seals = SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL;
        fcntl_add_seals(&memory, seals).map_err(io::Error::from)?;

        let name = Path::new("/proc/self").canonicalize()?.join(format!("fd/{}", memory.as_raw_fd()));
        let (inode, foreign) = (memory.metadata()?.ino(), libraries::foreign(&facts));
        Ok(Self {
            memory,
            name,
            inode,
            original: path.to_owned(),
            manifest: manifest.clone(),
            facts,
            foreign,
            thunks,
            link,
        })
    }

    /// In a child after `fork`, `name` would lead to a descriptor of the parent.
    pub(super) fn rename_if_forked(&mut self) {
        let own = PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), self.memory.as_raw_fd()));
        if own != self.name && own.metadata().is_ok_and(|file| file.ino() == self.inode) {
            self.name = own;
        }
    }
}

/// Copies within the kernel, and without moving `original`'s offset.
fn memory_file(original: &File, connector: &str) -> io::Result<File> {
    let memory = memfd_create(format!("unmoor:{connector:.200}"), MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    let mut offset = 0;
    while rustix::io::retry_on_intr(|| sendfile(&memory, original, Some(&mut offset), 1 << 30))? > 0 {}
    Ok(memory.into())
}
