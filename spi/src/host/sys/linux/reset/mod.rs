//! Resetting an image in place, so that the next load of its copy need not map and relocate it.
//!
//! 1. **Snapshot.** The first load saves the writable data of the connector and of the libraries that it links. That is
//!    after the linker has relocated them, and before any constructor has run.
//! 2. **Release.** Hooks, proof, finalisers and sweep are as ever. But the image's copy keeps the linker's handle, unless
//!    something is [in the way](obstacles). Libraries that the image has opened with `dlopen` are unloaded in any case.
//! 3. **Restore.** After the sweep the data is put back, and every thread's [thread-locals](thread_locals) are outdated.
//! 4. **Load.** The next image gets a new ledger, and the host runs the constructors again.
//!
//! A [`Dormant`] image is thus what `dlopen` would have given. Dropping it unloads it, which runs none of its code.

mod handles;
mod obstacles;
mod protections;
mod snapshot;
pub(super) mod thread_locals;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use libloading::Library;

pub(super) use obstacles::Obstacle;
pub(super) use snapshot::{Snapshot, after_use};

use crate::fork::generation::lost_in_a_fork;
use crate::host::sys::linux::family::Family;
use crate::host::sys::linux::heap::SparePages;
use crate::host::sys::linux::linker::objects;

static DORMANT_FILES: AtomicU64 = AtomicU64::new(0);

/// An image that has been reset, and that no loader has.
pub(crate) struct Dormant {
    /// `None` once it has been woken.
    parts: Option<Parts>,
    family: Arc<Family>,
}

pub(crate) struct Parts {
    pub library: Library,
    pub snapshot: Snapshot,
    pub heap: SparePages,
}

impl Dormant {
    /// Puts the image's data back.
    ///
    /// # Safety
    ///
    /// The snapshot is of that library, and nothing runs or uses its image.
    pub unsafe fn new(parts: Parts, family: Arc<Family>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { parts.snapshot.restore() };
        DORMANT_FILES.fetch_add(family.copies.len() as u64, Ordering::Relaxed);
        Self {
            parts: Some(parts),
            family,
        }
    }

    pub fn wake(mut self) -> Parts {
        self.parts.take().expect("it is woken only once")
    }

    /// The memory that it takes beside its copy.
    pub fn bytes(&self) -> u64 {
        self.parts
            .as_ref()
            .map_or(0, |parts| parts.snapshot.bytes() + parts.heap.bytes())
    }

    /// Whether somebody has opened one of its files since it was reset.
    pub fn is_held(&self) -> bool {
        self.parts.as_ref().is_some_and(|parts| parts.snapshot.is_held())
    }

    fn is_loaded(&self) -> bool {
        let is_copy = |name: &_| self.family.copies.iter().any(|copy| *copy.copy_name == *name);
        objects::find_map(|object| is_copy(object.name()).then_some(())).is_some()
    }
}

impl Drop for Dormant {
    fn drop(&mut self) {
        DORMANT_FILES.fetch_sub(self.family.copies.len() as u64, Ordering::Relaxed);
        let Some(parts) = self.parts.take() else { return };
        // Its numbers for thread-locals are free once it is closed.
        drop(parts.snapshot);
        lost_in_a_fork(|| drop(parts.library));
        // Somebody else has a handle. Another copy must never get its name, or the linker would answer with this one.
        if self.is_loaded() {
            std::mem::forget(self.family.clone());
        }
    }
}

/// How many files are mapped for images that have been reset, and wait for their next load.
pub fn dormant_files() -> u64 {
    DORMANT_FILES.load(Ordering::Relaxed)
}
