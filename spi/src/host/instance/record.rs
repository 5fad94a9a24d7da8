//! The host's record of one image.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::connector::Caller;
use super::logs::Logs;
use super::outside::{self, Forwarded};
use super::weak::WeakHolds;
use super::{Common, LogSink};
use crate::LoaderId;
use crate::abi::{Describe, InstanceRef, Object, Refusal};
use crate::fork::Mutex;
use crate::host::base::counter::ImageName;
use crate::host::base::{Root, RootKind};
use crate::host::files::Content;
use crate::host::sys;

/// It is made before its image is opened, and dropped after the image is gone.
pub(crate) struct Instance {
    pub content: Arc<Content>,
    pub logs: LogSink,
    pub(super) name: Arc<ImageName>,
    pub(super) loader: Arc<Common>,
    /// The handles that it holds, by address. Each is removed before its record is freed.
    pub(super) held: Mutex<HashSet<usize>>,
    pub(super) weak_holds: WeakHolds,
    /// Its calls of other loaders and the host that have not ended, by their numbers.
    pub(super) pending_calls: Mutex<BTreeMap<u64, String>>,
    /// Writes what it has printed.
    pub(super) flush: OnceLock<extern "C" fn()>,
    /// An address that moves with the image, so that distances from it are the same in each copy.
    base: OnceLock<usize>,
    /// Its hook `RetireIdleThreads` sets it.
    pub(super) may_retire_threads: Arc<AtomicBool>,
}

impl Instance {
    pub fn new(content: Arc<Content>, loader: Arc<Common>, logs: LogSink) -> Arc<Self> {
        let name = Arc::new(ImageName {
            connector: content.manifest.name.clone(),
            loader: loader.id,
        });
        Arc::new(Self {
            content,
            logs,
            name,
            held: Mutex::default(),
            weak_holds: WeakHolds::new(loader.gate.clone()),
            loader,
            pending_calls: Mutex::default(),
            flush: OnceLock::new(),
            base: OnceLock::new(),
            may_retire_threads: Arc::default(),
        })
    }

    /// The instance behind a reference from an image, or `None` for the host's.
    ///
    /// # Safety
    ///
    /// `instance` is null, or from the link of an image that is mapped for all of `'a`.
    pub(super) unsafe fn behind<'a>(instance: InstanceRef) -> Option<&'a Self> {
        // SAFETY: `reference` made it from an instance, which outlives its image.
        unsafe { instance.0.cast::<Self>().as_ref() }
    }

    /// As [`Self::behind`], but to keep.
    pub(super) unsafe fn shared_behind(instance: InstanceRef) -> Option<Arc<Self>> {
        // SAFETY: as in `behind`, and the pointer is an `Arc`'s.
        (!instance.0.is_null()).then(|| unsafe {
            Arc::increment_strong_count(instance.0.cast::<Self>());
            Arc::from_raw(instance.0.cast())
        })
    }

    /// What its image names it by.
    pub fn reference(self: &Arc<Self>) -> InstanceRef {
        InstanceRef(Arc::as_ptr(self).cast())
    }

    pub(super) fn loader(&self) -> LoaderId {
        self.name.loader
    }

    pub(super) fn with_logs<T>(&self, work: impl FnOnce(&dyn Logs) -> T) -> T {
        match outside::host() {
            Some(host) => work(&Forwarded(host, self.content.id)),
            None => work(&self.logs),
        }
    }

    pub fn may_retire_threads(&self) -> bool {
        self.may_retire_threads.load(Ordering::SeqCst)
    }

    pub fn has_pending_calls(&self) -> bool {
        !self.pending_calls.locked().is_empty()
    }

    /// The callee's future may hold its locks, and may borrow from this image, so only this image can drop it.
    pub fn pending_calls(&self) -> Vec<Root> {
        let root = |call: &String| {
            let advice = "cancel the task that awaits it in a release hook, or keep its runtime in `lazy!`";
            Root::new(
                RootKind::Call,
                &self.name.connector,
                format!("its call of {call} is pending"),
                advice,
            )
        };
        BTreeSet::from_iter(self.pending_calls.locked().values())
            .into_iter()
            .map(root)
            .collect()
    }

    /// How many calls it is waiting for. Once it is gone, their futures can be neither finished nor dropped.
    pub fn awaited_calls(&self) -> u64 {
        self.weak_holds.count()
    }

    /// Writes what it has printed, when called, unless one of its threads has its output locked.
    ///
    /// # Safety
    ///
    /// Its image stays mapped until that call has returned.
    pub unsafe fn flusher(&self) -> impl FnOnce() + Send + use<> {
        let flush = self.flush.get().copied().unwrap_or(nothing);
        // SAFETY: it waits only for the lock on its output, and has taken nothing by then.
        move || unsafe { sys::unless_it_waits(flush) }
    }

    pub(super) fn set_base(&self, base: usize) {
        _ = self.base.set(base);
    }

    /// A new object from the first ancestor that exports `interface`.
    ///
    /// # Safety
    ///
    /// This image is mapped.
    pub(super) unsafe fn inherited(&self, interface: &str, describe: Describe) -> Option<Result<Object, Refusal>> {
        let (connector, export) = self
            .loader
            .ancestors
            .iter()
            .find_map(|ancestor| ancestor.exports(interface).next())?;
        let image = Some((self.content.id, self.base.get().copied().unwrap_or(0)));
        // SAFETY: a loader that is mapped keeps its ancestors mapped.
        Some(unsafe { connector.make(export, Caller { image, describe }) })
    }
}

extern "C" fn nothing() {}
