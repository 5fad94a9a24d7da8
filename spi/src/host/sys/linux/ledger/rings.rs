//! The rings of io_uring and of the kernel's AIO, through which the kernel writes to an image's memory at any time.
//!
//! liburing makes and closes them by its own instructions. So the kernel is asked which rings the process has, and
//! one that came while such an image was loaded is taken to be that image's until it goes.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use crate::fork::Mutex;
use crate::host::base::{Root, RootKind};
use crate::host::sys::linux::intercept::side_effects::caller;
use crate::host::sys::linux::os::tasks::read;

/// The kernel cancels a closed ring's requests on a thread of its own, and does not say when it has.
const TIME_TO_CANCEL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Rings(Mutex<State>);

#[derive(Default)]
struct State {
    /// The rings that are not the image's, from when it could first make one.
    others: Option<BTreeSet<Ring>>,
    /// Those that may be its own, from when its code has run for the last time.
    suspects: Option<BTreeSet<Ring>>,
    /// The file that could make them, if that is a library.
    library: Option<String>,
    needs_time: bool,
}

/// One sign of a ring. Before Linux 5.12 all have one inode, so its place tells them apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Ring {
    place: String,
    inode: u64,
}

impl Rings {
    /// Call it before code runs that may make a ring. `is_certain` says that it is there to make them.
    pub fn watch(&self, library: Option<String>, is_certain: bool) {
        let mut state = self.0.locked();
        if state.others.is_none() || (is_certain && !state.needs_time) {
            state.library = library;
        }
        state.others.get_or_insert_with(|| in_process().unwrap_or_default());
        state.needs_time |= is_certain;
    }

    /// Call it only once the image's code has run for the last time. A finaliser may close a ring.
    pub fn root(&self, connector: &str) -> Option<Root> {
        let mut state = self.0.locked();
        let others = state.others.as_ref()?;
        let maker = caller(state.library.clone());
        let Some(mut rings) = in_process() else {
            let detail = format!("{maker} can make an io_uring, and `/proc` cannot be read to look for one");
            return Some(Root::new(
                RootKind::Call,
                connector,
                detail,
                "let the process open files in `/proc/self`",
            ));
        };
        rings.retain(|ring| !others.contains(ring) && state.suspects.as_ref().is_none_or(|old| old.contains(ring)));
        let place = state.suspects.insert(rings).first()?.place.clone();
        let detail = format!("{maker} makes rings for io_uring or AIO, and one is still open ({place})");
        Some(Root::new(
            RootKind::Call,
            connector,
            detail,
            "close it in a release hook; one that is really the host's or another job's pins it only until it closes",
        ))
    }

    /// Call it when there is no root, before any of the image's memory goes.
    pub fn wait_for_the_kernel(&self) {
        if self.0.locked().needs_time {
            std::thread::sleep(TIME_TO_CANCEL);
        }
    }
}

/// A ring lives while it has a descriptor or a mapping.
fn in_process() -> Option<BTreeSet<Ring>> {
    let mut rings = BTreeSet::new();
    for entry in std::fs::read_dir("/proc/self/fd").ok()?.flatten() {
        if entry
            .path()
            .read_link()
            .is_ok_and(|file| file.as_os_str() == "anon_inode:[io_uring]")
            && let Ok(status) = entry.path().metadata()
        {
            rings.insert(Ring {
                place: format!("descriptor {}", entry.file_name().display()),
                inode: status.ino(),
            });
        }
    }
    for line in read("/proc/self/maps")?.lines() {
        let fields: Vec<_> = line.split_ascii_whitespace().collect();
        if let [addresses, _, _, _, inode, "anon_inode:[io_uring]" | "/[aio]", ..] = fields[..] {
            rings.insert(Ring {
                place: format!("mapped at {addresses}"),
                inode: inode.parse().ok()?,
            });
        }
    }
    Some(rings)
}
