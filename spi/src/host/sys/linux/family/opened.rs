//! The families that a connector's images have opened with `dlopen`, kept for its next image.
//!
//! A family links to the copies that its image had before it, by their names. So it can serve again only as the
//! successor of the same family, which in turn had the same predecessors.

use std::path::Path;
use std::sync::{Arc, Weak};

use super::search::Search;
use super::{Family, Namespace, Setting, Source};
use crate::fork::Mutex;
use crate::fork::generation::{forks_so_far, generation};

/// Each file takes a descriptor.
const MAX_FILES: usize = 64;

/// The least recently used is the first.
#[derive(Default)]
pub(crate) struct OpenedFamilies(Mutex<Vec<Opened>>);

pub(crate) struct Opened {
    family: Arc<Family>,
    predecessor: Weak<Family>,
    caller: Weak<Source>,
    /// The names of copies lead to the process that made them.
    generation: u32,
    /// As of when no image had the family mapped.
    forks: u32,
}

impl Opened {
    pub fn namespace(&self) -> Namespace {
        self.family.namespace
    }

    /// Fits the family to the image of `setting`, if that can be done.
    pub fn relink(self, setting: &Setting<'_>) -> Option<Arc<Family>> {
        // A forked child may have the copies mapped, and would see them change.
        let may_change = self.forks == forks_so_far();
        let is_fit = self.family.copies.iter().all(|copy| copy.relink(setting, may_change));
        is_fit.then_some(self.family)
    }
}

impl OpenedFamilies {
    /// A family for `caller`'s `dlopen` of `name`, in an image whose last family is `predecessor`.
    pub fn take(&self, name: &Path, caller: &Arc<Source>, predecessor: &Arc<Family>) -> Option<Opened> {
        let name = caller.search.expand(name);
        let is_wanted = |opened: &mut Opened| {
            opened.predecessor.as_ptr() == Arc::as_ptr(predecessor)
                && opened.caller.as_ptr() == Arc::as_ptr(caller)
                && opened.family.copies[0].identity.name == name
        };
        let opened = self.0.locked().extract_if(.., is_wanted).next()?;

        let copies = &opened.family.copies;
        let (path, _) = Search::default().open(&name, &caller.search).ok()??;
        let is_current = opened.generation == generation()
            && copies[0].path() == path
            && copies.iter().all(|copy| copy.is_open() && copy.is_untouched());
        is_current.then_some(opened)
    }

    /// Call it before the image maps `family`.
    pub fn keep(&self, family: &Arc<Family>, caller: &Arc<Source>, predecessor: &Arc<Family>) {
        // Declared first, so that freeing megabytes happens after the lock is released.
        let mut dropped = Vec::new();
        let mut kept = self.0.locked();
        dropped.extend(kept.extract_if(.., |opened| opened.predecessor.strong_count() == 0));
        while files(&kept) + family.copies.len() > MAX_FILES {
            // Those that this image has are worth more than this one, which cannot serve without them.
            let Some(unused) = kept.iter().position(|opened| Arc::strong_count(&opened.family) == 1) else {
                return;
            };
            dropped.push(kept.remove(unused));
        }
        kept.push(Opened {
            family: family.clone(),
            predecessor: Arc::downgrade(predecessor),
            caller: Arc::downgrade(caller),
            generation: generation(),
            forks: forks_so_far(),
        });
    }

    /// For a library that did not link. By the next try, the process may have what it lacked.
    pub fn forget(&self, library: &Arc<Source>) {
        self.0
            .locked()
            .retain(|opened| !Arc::ptr_eq(&opened.family.copies[0], library));
    }

    /// Lets go of those whose files have gone or changed, as temporary files do.
    pub fn drop_outdated(&self) {
        let mut kept = std::mem::take(&mut *self.0.locked());
        kept.retain(|opened| opened.family.copies.iter().all(|copy| copy.is_untouched()));
        self.0.locked().extend(kept);
    }

    pub fn clear(&self) {
        let _dropped_after_the_lock = std::mem::take(&mut *self.0.locked());
    }

    pub fn bytes(&self) -> u64 {
        self.0.locked().iter().map(|opened| opened.family.bytes).sum()
    }

    pub fn descriptors(&self) -> usize {
        files(&self.0.locked())
    }
}

fn files(kept: &[Opened]) -> usize {
    kept.iter().map(|opened| opened.family.copies.len()).sum()
}
