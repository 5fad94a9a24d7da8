//! A connector file that has passed validation.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use super::shelf::Shelf;
use super::sync::Mutex;
use super::{LoadError, Manifest, Settings, Unfit, sys};

/// A connector file that the host has chosen to trust: see [`Host::trust`](super::Host::trust).
///
/// It holds the file open, so one renamed over it meanwhile is not the one that loads.
#[derive(Debug)]
pub struct Trusted {
    file: File,
    pub(super) content: Arc<Content>,
}

/// Tells one content of a path from the next. It changes when the file is replaced or rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Revision {
    inode: (u64, u64),
    size: u64,
    modified: Option<SystemTime>,
    changed: SystemTime,
}

/// What is known of one revision, and so is worked out only once.
#[derive(Debug)]
pub(super) struct Content {
    pub id: u64,
    pub path: PathBuf,
    pub revision: Revision,
    pub manifest: Manifest,
    pub is_superseded: AtomicBool,
    /// The exports found to match a caller, each with that caller's content id (0 for the host)
    /// and the place of its description within it.
    pub matched: Mutex<HashSet<(usize, u64, usize)>>,
}

impl Trusted {
    pub(super) fn open(path: &Path, shelf: &Shelf, settings: &Settings) -> Result<Self, LoadError> {
        let validate = || {
            let path = path.canonicalize()?;
            // Checked before opening, since opening a FIFO would block.
            check_kind(&path.metadata()?)?;
            let file = File::open(&path)?;
            let metadata = file.metadata()?;
            if !settings.allow_writable {
                check_writers(&metadata)?;
            }
            let revision = Revision::of(&metadata);
            let content = match shelf.content(&path, revision) {
                Some(known) => known,
                None => shelf.introduce(Content::read(path, &file, revision)?),
            };
            Ok(Self { file, content })
        };
        validate().map_err(|reason| LoadError::Refused { path: path.to_owned(), reason })
    }

    /// The file's canonical path.
    pub fn path(&self) -> &Path {
        &self.content.path
    }

    /// What it says about itself.
    pub fn manifest(&self) -> &Manifest {
        &self.content.manifest
    }

    /// Which content of the path this is.
    pub fn revision(&self) -> Revision {
        self.content.revision
    }

    /// A private copy that no image is using.
    pub(super) fn copy(&self, shelf: &Shelf) -> Result<sys::PrivateCopy, LoadError> {
        let fresh = || {
            let copy = sys::PrivateCopy::new(&self.file, self.path(), self.manifest());
            // Not `changed`, which also moves when a new file is renamed over this one.
            let now = Revision { changed: self.revision().changed, ..Revision::of(&self.file.metadata()?) };
            if now == self.revision() { copy } else { Err(Unfit::Changed) }
        };
        let copy = shelf.take(&self.content).map_or_else(fresh, Ok);
        copy.map_err(|reason| LoadError::Refused { path: self.path().to_owned(), reason })
    }
}

impl Content {
    fn read(path: PathBuf, file: &File, revision: Revision) -> Result<Self, Unfit> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        // File times advance in ticks. Past the tick of the last write, any other write shows.
        const TICK: Duration = Duration::from_millis(10);
        if let Ok(age) = revision.changed.elapsed() {
            std::thread::sleep(TICK.saturating_sub(age));
        }
        let (id, manifest) = (NEXT.fetch_add(1, Ordering::Relaxed), Manifest::read(file)?);
        Ok(Self { id, path, revision, manifest, is_superseded: false.into(), matched: Mutex::default() })
    }
}

impl Revision {
    pub(super) fn size(self) -> u64 {
        self.size
    }

    fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok();
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            // `cp -p` and `tar` set the modification time to whatever they like, but not this one.
            let changed = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
            ((metadata.dev(), metadata.ino()), SystemTime::UNIX_EPOCH + changed)
        };
        #[cfg(not(unix))]
        let (inode, changed) = ((0, 0), modified.unwrap_or(SystemTime::UNIX_EPOCH));
        Self { inode, size: metadata.len(), modified, changed }
    }
}

fn check_kind(metadata: &Metadata) -> Result<(), Unfit> {
    let why = match metadata {
        _ if metadata.is_dir() => "it is a folder",
        _ if !metadata.is_file() => "it is not a regular file",
        _ if metadata.len() == 0 => "it is empty",
        _ => return Ok(()),
    };
    Err(Unfit::not_a_connector(why))
}

#[cfg(unix)]
fn check_writers(metadata: &Metadata) -> Result<(), Unfit> {
    use std::os::unix::fs::MetadataExt;
    let (mode, owner, group) = (metadata.mode() & 0o7777, metadata.uid(), metadata.gid());
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    // Many systems give each user a group of the same number, and a umask that lets it write.
    let is_private_group = group == owner && owner != 0;
    if owner != user && owner != 0 {
        Err(Unfit::Writable(format!("it belongs to user {owner}")))
    } else if mode & 0o002 != 0 || (mode & 0o020 != 0 && !is_private_group) {
        Err(Unfit::Writable(format!("its mode is {mode:o}")))
    } else {
        Ok(())
    }
}

#[cfg(not(unix))]
fn check_writers(_: &Metadata) -> Result<(), Unfit> {
    // Access control lists are not examined.
    Ok(())
}
