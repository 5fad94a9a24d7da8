//! A connector's file, kept open so that it can be loaded again after another has taken its path.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::{Content, Revision, Trusted};

/// One revision of a connector's file, to fall back on.
///
/// The host may close its descriptor, as daemons close all, and then use the number for a file of its own.
#[derive(Debug)]
pub struct KeptFile {
    file: ManuallyDrop<File>,
    content: Arc<Content>,
}

impl Trusted {
    /// Keeps this revision open. `None` if its path no longer leads to it.
    pub fn keep(&self) -> Option<KeptFile> {
        let file = tagged::open(self.path()).ok()?;
        let is_same = Revision::of(&file.metadata().ok()?) == self.revision();
        is_same.then(|| KeptFile {
            file: ManuallyDrop::new(file),
            content: self.content.clone(),
        })
    }
}

impl KeptFile {
    /// The revision, ready to load. `None` if the file has been written to, or its descriptor closed.
    pub fn trusted(&self) -> Option<Trusted> {
        if !self.is_open() || !self.content.revision.still_describes(&self.file.metadata().ok()?) {
            return None;
        }
        Some(Trusted::new(self.file.try_clone().ok()?, self.content.clone()))
    }

    fn is_open(&self) -> bool {
        tagged::is_tagged(&self.file)
            && self
                .file
                .metadata()
                .is_ok_and(|it| self.content.revision.is_of_file(&it))
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        if self.is_open() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// The tag is a pair of flags that mean nothing for reading a regular file, so nobody else's descriptor has it.
#[cfg(unix)]
mod tagged {
    use std::fs::File;

    use rustix::fs::{Mode, OFlags};

    const TAG: OFlags = OFlags::APPEND.union(OFlags::NONBLOCK);

    pub fn open(path: &std::path::Path) -> std::io::Result<File> {
        Ok(rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC | TAG, Mode::empty())?.into())
    }

    pub fn is_tagged(file: &File) -> bool {
        rustix::fs::fcntl_getfl(file).is_ok_and(|flags| flags.contains(TAG))
    }
}

/// Nobody closes another's handles there.
#[cfg(not(unix))]
mod tagged {
    use std::fs::File;

    pub fn open(path: &std::path::Path) -> std::io::Result<File> {
        File::open(path)
    }

    pub fn is_tagged(_: &File) -> bool {
        true
    }
}
