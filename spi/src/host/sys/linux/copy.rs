//! A private, edited and sealed copy of a connector file.

use std::cell::UnsafeCell;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::elf::Facts;
use super::ledger::import_index;
use super::libraries;
use super::thunks::Thunks;
use crate::abi::Mooring;
use crate::host::{Manifest, Unfit};

/// The linker shares one image per inode and per name, so each image needs a file of its own.
pub(in crate::host) struct PrivateCopy {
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
    pub(super) mooring: Box<UnsafeCell<MaybeUninit<Mooring>>>,
}

// SAFETY: the mooring is written only by the copy's owner, while no image of it is mapped.
unsafe impl Send for PrivateCopy {}

impl PrivateCopy {
    pub fn new(file: &File, path: &Path, manifest: &Manifest) -> Result<Self, Unfit> {
        let memory = memory_file(&manifest.name)?;
        transfer(file, &memory)?;
        let facts = Facts::read(&memory)?;
        let thunks = Arc::new(Thunks::new()?);
        let mooring = Box::new(UnsafeCell::new(MaybeUninit::uninit()));

        memory.write_all_at(&mooring.get().expose_provenance().to_le_bytes(), facts.mooring_offset)?;
        for import in &facts.imports {
            if let Some(index) = import_index(&import.name) {
                memory.write_all_at(&import.bound_to(thunks.address(index)), import.offset)?;
            }
        }
        let seals = libc::F_SEAL_WRITE | libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        // SAFETY: this only restricts our own descriptor's file.
        if unsafe { libc::fcntl(memory.as_raw_fd(), libc::F_ADD_SEALS, seals) } != 0 {
            return Err(io::Error::last_os_error().into());
        }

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
            mooring,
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

fn memory_file(connector: &str) -> io::Result<File> {
    let name = CString::new(format!("unmoor:{connector:.200}"))?;
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is a C string, and a descriptor that comes back is new.
    unsafe {
        match libc::memfd_create(name.as_ptr(), flags) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

/// Copies within the kernel, and without moving `from`'s offset.
fn transfer(from: &File, to: &File) -> io::Result<()> {
    let mut offset = 0;
    loop {
        // SAFETY: both descriptors are open, and `offset` is writable.
        match unsafe { libc::sendfile(to.as_raw_fd(), from.as_raw_fd(), &mut offset, 1 << 30) } {
            0 => return Ok(()),
            -1 if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted => {
                return Err(io::Error::last_os_error());
            }
            _ => {}
        }
    }
}
