//! One revision of a connector file.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use object::ReadCache;
use serde::{Deserialize, Serialize};

use crate::fork::Mutex;
use crate::host::base::{ConnectorSpec, Manifest, Unfit};
use crate::host::sys;

/// Tells one content of a path from the next. It changes when the file is replaced or rewritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Revision {
    inode: (u64, u64),
    size: u64,
    /// How far from 1970, since serde has no time before that.
    modified: Option<Result<Duration, Duration>>,
    changed: SystemTime,
}

/// What is known of one revision, and so is worked out only once.
#[derive(Debug)]
pub(crate) struct Content {
    pub id: u64,
    /// With the canonical path.
    pub spec: ConnectorSpec,
    pub revision: Revision,
    pub manifest: Manifest,
    pub may_have_init: bool,
    pub is_superseded: AtomicBool,
    /// The exports found to match a caller, each with that caller's content id (0 for the host)
    /// and the place of its description within it.
    pub matched: Mutex<HashSet<(usize, u64, usize)>>,
}

/// What reading one revision has shown. A guest is told, and need not read it again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reading {
    revision: Revision,
    manifest: Manifest,
    may_have_init: bool,
}

impl Content {
    pub(super) fn read(spec: ConnectorSpec, file: &File, revision: Revision) -> Result<Self, Unfit> {
        // File times advance in ticks. Past the tick of the last write, any other write shows.
        const TICK: Duration = Duration::from_millis(10);
        if let Ok(age) = revision.changed.elapsed() {
            std::thread::sleep(TICK.saturating_sub(age));
        }
        sys::check_room(0).map_err(Unfit::Limit)?;
        let (manifest, may_have_init) = Manifest::read(&ReadCache::new(file), spec.description.as_ref())?;
        let reading = Reading {
            revision,
            manifest,
            may_have_init,
        };
        Ok(Self::new(spec, reading))
    }

    pub(super) fn new(spec: ConnectorSpec, reading: Reading) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            spec,
            revision: reading.revision,
            manifest: reading.manifest,
            may_have_init: reading.may_have_init,
            is_superseded: false.into(),
            matched: Mutex::default(),
        }
    }

    #[cfg(unmoor_isolates)]
    pub fn reading(&self) -> Reading {
        Reading {
            revision: self.revision,
            manifest: self.manifest.clone(),
            may_have_init: self.may_have_init,
        }
    }
}

impl Revision {
    /// Whether the file is as it was, even if a new one has been renamed over it since.
    pub(super) fn still_describes(self, metadata: &Metadata) -> bool {
        self == Self {
            changed: self.changed,
            ..Self::of(metadata)
        }
    }

    pub(super) fn is_of_file(self, metadata: &Metadata) -> bool {
        self.inode == Self::of(metadata).inode
    }

    pub(crate) fn of(metadata: &Metadata) -> Self {
        let since_1970 = |time: SystemTime| {
            time.duration_since(SystemTime::UNIX_EPOCH)
                .map_err(|before| before.duration())
        };
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            // `cp -p` and `tar` set the modification time to whatever they like, but not this one.
            let changed = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
            ((metadata.dev(), metadata.ino()), SystemTime::UNIX_EPOCH + changed)
        };
        #[cfg(not(unix))]
        let inode = (0, 0);
        #[cfg(not(unix))]
        let changed = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        Self {
            inode,
            size: metadata.len(),
            modified: metadata.modified().ok().map(since_1970),
            changed,
        }
    }
}
