//! What a loader has in the process.

use std::panic::Location;
use std::sync::Arc;

use super::hooks::Hooks;
use crate::host::base::counter::Hold;
use crate::host::base::{Effect, RetiredThread, Root};
use crate::host::instance::Instance;
use crate::host::sys;

pub(super) struct Resources {
    /// One for each image, in the same order.
    pub instances: Vec<Arc<Instance>>,
    /// All images are in `mapped` until the last audit, and all in `closed` after it.
    pub mapped: Vec<sys::Image>,
    pub closed: Vec<sys::Closed>,
    pub hooks: Hooks,
    /// The threads that have been told to end where they wait.
    pub retired: Vec<RetiredThread>,
    /// As of the last time that they were noted.
    pub effects: Vec<Effect>,
    /// Leases until the hooks have run, and loans from then on.
    pub parents: Vec<Hold>,
    pub loaded_at: &'static Location<'static>,
}

impl Resources {
    pub fn under(parents: Vec<Hold>, loaded_at: &'static Location<'static>) -> Self {
        Self {
            instances: Vec::new(),
            mapped: Vec::new(),
            closed: Vec::new(),
            hooks: Hooks::default(),
            retired: Vec::new(),
            effects: Vec::new(),
            parents,
            loaded_at,
        }
    }

    pub fn add(&mut self, instance: Arc<Instance>, image: sys::Image) {
        self.instances.push(instance);
        self.mapped.push(image);
    }

    /// Whether it has a root that only its own code can remove.
    pub fn has_left_something_open(&self) -> bool {
        self.has_pending_calls() || self.mapped.iter().any(sys::Image::has_left_something_open)
    }

    fn has_pending_calls(&self) -> bool {
        self.instances.iter().any(|instance| instance.has_pending_calls())
    }

    /// Whether no later look could ever find it free.
    pub fn is_pinned_for_good(&self) -> bool {
        self.mapped.iter().any(sys::Image::is_pinned_for_good)
    }

    /// Call it before the images close.
    pub fn note_effects(&mut self) {
        if !self.mapped.is_empty() {
            self.effects = self.mapped.iter().flat_map(sys::Image::effects).collect();
        }
    }

    pub fn has_threads(&self) -> bool {
        self.threads() > 0
    }

    fn threads(&self) -> u64 {
        self.mapped.iter().map(sys::Image::threads).sum()
    }

    /// Ends the frozen threads once no other runs, and returns whether all are gone.
    ///
    /// # Safety
    ///
    /// The gate is shut, and the finalisers have run or their thread is a root.
    pub unsafe fn retire_threads(&mut self) -> bool {
        // One that ends during the look may have thawed another that was already seen.
        let before = self.threads();
        if !self.is_idle() || self.threads() != before {
            return false;
        }
        if before > 0 {
            self.retired
                .extend(self.mapped.iter().flat_map(sys::Image::frozen_threads));
        }
        for image in &self.mapped {
            // SAFETY: the caller's promise, and that was the look.
            unsafe { image.retire_threads() };
        }
        before == 0
    }

    /// Writes what the images have printed, when called.
    ///
    /// # Safety
    ///
    /// They stay mapped until that call has returned.
    pub unsafe fn flusher(&self) -> impl FnOnce() + Send + use<> {
        // SAFETY: the caller's promise.
        let flushers: Vec<_> = self
            .instances
            .iter()
            .map(|instance| unsafe { instance.flusher() })
            .collect();
        move || {
            for flush in flushers {
                flush();
            }
        }
    }

    pub fn may_retire_threads(&self) -> bool {
        self.instances.iter().any(|instance| instance.may_retire_threads())
    }

    /// Freezes the threads of the connectors that allow it, if all are idle and nothing else runs.
    pub fn freeze_threads(&self) -> bool {
        let (willing, others): (Vec<_>, Vec<_>) =
            self.images().partition(|(instance, _)| instance.may_retire_threads());
        self.hooks.roots().next().is_none()
            && others.iter().all(|(_, image)| image.is_idle())
            && willing.iter().all(|(_, image)| !image.has_children())
            && sys::freeze_threads(
                &willing.iter().map(|&(_, image)| image).collect::<Vec<_>>(),
                &self.mapped,
            )
    }

    fn images(&self) -> impl Iterator<Item = (&Arc<Instance>, &sys::Image)> {
        self.instances.iter().zip(&self.mapped)
    }

    pub fn roots(&self) -> Vec<Root> {
        let images = self.images().flat_map(|(instance, image)| {
            image
                .running(instance.may_retire_threads())
                .into_iter()
                .chain(image.passive_roots())
                .chain(instance.pending_calls())
        });
        self.hooks.roots().cloned().chain(images).collect()
    }

    /// Call it only after the finalisers.
    pub fn open_rings(&self) -> Vec<Root> {
        self.mapped.iter().filter_map(sys::Image::open_ring).collect()
    }

    /// Whether none of their own code is running.
    pub fn is_idle(&self) -> bool {
        self.hooks.roots().next().is_none() && self.mapped.iter().all(sys::Image::is_idle)
    }

    pub fn has_passive_root(&self) -> bool {
        self.has_pending_calls() || self.mapped.iter().any(|image| !image.passive_roots().is_empty())
    }
}
