//! A connector file that has passed validation.

use std::fs::{File, Metadata};
use std::path::Path;
use std::sync::Arc;

use super::{Content, FileCache, Revision};
use crate::host::base::{ConnectorSpec, LoadError, Manifest, Settings, Unfit};
use crate::host::sys;

/// A connector file that the host has chosen to trust: see [`Host::trust`](crate::host::Host::trust).
///
/// It holds the file open, so one renamed over it meanwhile is not the one that loads.
#[derive(Debug)]
pub struct Trusted {
    pub(crate) file: File,
    pub(crate) content: Arc<Content>,
    /// In a guest, the [`GuestCopy`](sys::GuestCopy) that the host has lent it.
    lent: Option<File>,
}

impl Trusted {
    pub(super) fn new(file: File, content: Arc<Content>) -> Self {
        let lent = None;
        Self { file, content, lent }
    }

    pub(crate) fn open(spec: &ConnectorSpec, cache: &FileCache, settings: &Settings) -> Result<Self, LoadError> {
        let validate = || {
            let path = spec.path.canonicalize()?;
            // Checked before opening, since opening a FIFO would block.
            check_kind(&path.metadata()?)?;
            cache.trim();
            let file = File::open(&path)?;
            let metadata = file.metadata()?;
            if !settings.allow_writable {
                check_writers(&metadata)?;
            }
            let revision = Revision::of(&metadata);
            let spec = spec.at(path);
            let content = match cache.content(&spec, revision) {
                Some(known) => known,
                None => cache.introduce(Content::read(spec, &file, revision)?),
            };
            Ok(Self::new(file, content))
        };
        validate().map_err(|reason| LoadError::Refused {
            path: spec.path.clone(),
            reason,
        })
    }

    /// In a guest, for a file that its host has trusted and passed on.
    #[cfg(unmoor_isolates)]
    pub(crate) fn of_hosts(
        spec: ConnectorSpec,
        file: &File,
        reading: super::Reading,
        lent: Option<File>,
    ) -> Result<Self, LoadError> {
        // The host's descriptor shares its position with that of every other guest.
        let file = File::open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)));
        let file = file.map_err(|error| LoadError::Refused {
            path: spec.path.clone(),
            reason: error.into(),
        })?;
        let content = Arc::new(Content::new(spec, reading));
        Ok(Self { file, content, lent })
    }

    /// Refuses a file that has been written to since it was trusted.
    pub(crate) fn check_unchanged(&self) -> Result<(), LoadError> {
        let reason = match self.file.metadata() {
            Ok(metadata) if self.revision().still_describes(&metadata) => return Ok(()),
            Ok(_) => Unfit::Changed,
            Err(error) => error.into(),
        };
        let path = self.path().to_owned();
        Err(LoadError::Refused { path, reason })
    }

    /// The file's canonical path.
    pub fn path(&self) -> &Path {
        &self.content.spec.path
    }

    /// How it was asked for, with its canonical path.
    pub fn spec(&self) -> &ConnectorSpec {
        &self.content.spec
    }

    /// What it says about itself.
    pub fn manifest(&self) -> &Manifest {
        &self.content.manifest
    }

    /// Which content of the path this is.
    pub fn revision(&self) -> Revision {
        self.content.revision
    }

    /// Whether `path` still leads to this content.
    pub fn is_at(&self, path: impl AsRef<Path>) -> bool {
        path.as_ref()
            .metadata()
            .is_ok_and(|metadata| Revision::of(&metadata) == self.revision())
    }

    /// A private copy that no image is using.
    pub(crate) fn copy(&self, cache: &FileCache) -> Result<sys::PrivateCopy, LoadError> {
        let fresh = || {
            let copy = sys::PrivateCopy::new(
                &self.file,
                self.path(),
                self.manifest(),
                self.lent.as_ref(),
                cache.may_reset,
            );
            if self.revision().still_describes(&self.file.metadata()?) {
                copy
            } else {
                Err(Unfit::Changed)
            }
        };
        let copy = cache.take(&self.content).map_or_else(fresh, Ok);
        let copy = copy.and_then(|copy| copy.check_room().map(|()| copy).map_err(Unfit::Limit));
        copy.map_err(|reason| LoadError::Refused {
            path: self.path().to_owned(),
            reason,
        })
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
    let mode = metadata.mode() & 0o7777;
    let owner = metadata.uid();
    let group = metadata.gid();
    let user = rustix::process::geteuid().as_raw();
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
