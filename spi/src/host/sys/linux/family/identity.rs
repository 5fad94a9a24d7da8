//! Telling one library from another.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::search::SearchPath;
use crate::host::sys::linux::elf::Facts;
use crate::host::sys::linux::linker::libraries::Sharing;

/// All that the linker would know a library by.
#[derive(Clone)]
pub(crate) struct Identity {
    /// As it was first asked for.
    pub name: PathBuf,
    /// Its name, if it was not found.
    pub path: PathBuf,
    pub(super) soname: Option<PathBuf>,
    inode: Option<Inode>,
}

/// Nothing keeps a copied file open, so a later one may have its number.
type Inode = (u64, u64, u64, Option<SystemTime>, Option<SystemTime>);

/// A library that is loaded once for the whole process, beyond glibc and libgcc.
#[derive(Clone)]
pub(crate) struct Shared {
    pub identity: Identity,
    pub why: Sharing,
    /// Whether the image's own code uses it, and not only another shared library.
    pub is_direct: bool,
}

/// A file that is open and has been read.
pub(super) struct Found {
    pub file: File,
    pub status: Metadata,
    pub facts: Facts,
    pub search: SearchPath,
    /// A guest's descriptor of a [`GuestCopy`](super::GuestCopy) of it.
    pub lent: Option<File>,
}

impl Identity {
    pub(super) fn of(name: &Path, path: PathBuf, found: Option<&Found>) -> Self {
        let soname = found.and_then(|found| found.facts.soname.as_ref()).map(PathBuf::from);
        let inode = |file: &Metadata| {
            (
                file.dev(),
                file.ino(),
                file.len(),
                file.created().ok(),
                file.modified().ok(),
            )
        };
        Self {
            name: name.to_owned(),
            path,
            soname,
            inode: found.map(|found| inode(&found.status)),
        }
    }

    /// For a library that is known only by its name.
    pub fn named(name: &Path) -> Self {
        Self::of(name, name.to_owned(), None)
    }

    pub(super) fn is_same_file(&self, other: &Self) -> bool {
        self.inode.is_some() && self.inode == other.inode
    }

    pub(super) fn answers_to(&self, name: &Path) -> bool {
        self.name == name || self.path == name || self.soname.as_deref() == Some(name)
    }
}
