//! Auditing an image, closing it, and confirming that it is gone.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;

use libloading::Library;

use crate::abi::HostLink;
use crate::fork::generation::lost_in_a_fork;
use crate::host::base::{Effect, LibraryInfo, RetiredThread, Root, RootKind, Usage};
use crate::host::sys::linux::arch::page_size;
use crate::host::sys::linux::diagnostics::unmapped::UnmappedRanges;
use crate::host::sys::linux::family::Source;
use crate::host::sys::linux::heap::SparePages;
use crate::host::sys::linux::ledger::handlers::Lists;
use crate::host::sys::linux::ledger::{Ledger, process};
use crate::host::sys::linux::linker::objects;
use crate::host::sys::linux::linker::symbols::Symbols;
use crate::host::sys::linux::os::pages;
use crate::host::sys::linux::os::wiping::wipe_nearest_frames;
use crate::host::sys::linux::process::last_words;
use crate::host::sys::linux::process::thread_end::as_if_ending;
use crate::host::sys::linux::reset::{self, Dormant, Obstacle, Parts, Snapshot};
use crate::host::sys::linux::retire::{self, Bounds, FreezeSlot};
use crate::host::sys::linux::{PrivateCopy, wrappers};

/// A mapped image. Dropping it leaks it, which is always safe.
pub(crate) struct Image {
    pub(crate) library: ManuallyDrop<Library>,
    /// `None` if nobody wants it reset.
    pub(crate) snapshot: ManuallyDrop<Option<Result<Snapshot, Obstacle>>>,
    pub(crate) backing: ManuallyDrop<Backing>,
}

/// An image that the linker was told to unload, or that is to be reset. Dropping it leaks what the image left.
pub(crate) struct Closed {
    unjoined_threads: u64,
    /// If it is to be reset.
    kept: ManuallyDrop<Option<(Library, Snapshot)>>,
    /// Why it is not, though that was wanted.
    obstacle: Option<Obstacle>,
    backing: ManuallyDrop<Backing>,
}

/// All that an image's code refers to.
pub(crate) struct Backing {
    pub copy: PrivateCopy,
    pub ledger: Arc<Ledger>,
}

/// Reads an image's ledger from any thread.
pub(crate) struct Meter {
    ledger: Arc<Ledger>,
    pub copy_bytes: u64,
}

/// Call it when a connector file may have changed.
pub(crate) fn rename_replaced_images() {
    for member in process::open_ledgers().iter().flat_map(|ledger| ledger.members.all()) {
        member.source.rename_if_replaced();
    }
}

/// Freezes every thread of `images`, if all are idle. `loader` has the images that their stacks may have frames of.
pub(crate) fn freeze_threads(images: &[&Image], loader: &[Image]) -> bool {
    let threads: Vec<_> = images
        .iter()
        .flat_map(|image| image.backing.ledger.threads.alive())
        .collect();
    let Some(slots) = threads
        .iter()
        .map(|thread| Some((thread.id()?, &thread.slot)))
        .collect::<Option<Vec<_>>>()
    else {
        return false;
    };
    let ledgers = || loader.iter().map(|image| &image.backing.ledger);
    let memory = || {
        ledgers()
            .flat_map(|ledger| [ledger.memory(), ledger.blocks.all()].concat())
            .collect()
    };
    let bounds = || {
        Bounds::new(
            ledgers().flat_map(|ledger| ledger.addresses()).collect(),
            memory(),
            wrappers::imports,
        )
    };
    slots.is_empty() || retire::freeze(&slots, bounds)
}

impl Image {
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// Whether its constructors are known to return at once.
    pub fn starts_at_once(&self) -> bool {
        self.backing
            .copy
            .family
            .copies
            .iter()
            .all(|copy| copy.facts.constructors.are_boilerplate)
    }

    /// Runs its constructors, when called.
    ///
    /// # Safety
    ///
    /// It stays mapped until that call has returned.
    pub unsafe fn constructor(&self) -> impl FnOnce() -> Result<(), String> + Send + use<> {
        let ledger = self.backing.ledger.clone();
        move || {
            // SAFETY: the caller's promise.
            let constructed = unsafe { ledger.construct(&ledger.source) };
            ledger.blocks.end_constructing();
            constructed
        }
    }

    /// Whether its finalisers, and a flush of its standard output, are known to return at once.
    pub fn ends_at_once(&self) -> bool {
        let ledger = &self.backing.ledger;
        let mut output = libc::pollfd {
            fd: libc::STDOUT_FILENO,
            events: libc::POLLOUT,
            revents: 0,
        };
        // SAFETY: it is given the one entry that there is.
        let is_output_ready = unsafe { libc::poll(&mut output, 1, 0) } == 1;
        is_output_ready && ledger.handlers.0.locked().are_boilerplate()
    }

    pub fn link(&self) -> *const HostLink {
        self.backing.copy.link.get().cast()
    }

    /// Has the last words of a process that it ends name this job or shared loader.
    pub fn set_user(&self, user: &str) {
        let ledger = &self.backing.ledger;
        last_words::remember(ledger.number, ledger.addresses(), ledger.connector(), user);
    }

    pub fn meter(&self) -> Meter {
        Meter {
            ledger: self.backing.ledger.clone(),
            copy_bytes: self.backing.copy.bytes(),
        }
    }

    pub fn static_tls(&self) -> Option<String> {
        self.backing.copy.static_tls()
    }

    pub fn libraries(&self) -> Vec<LibraryInfo> {
        self.backing.copy.libraries()
    }

    /// Whether the kernel says that every thread and process that it started has ended. A frozen thread counts.
    pub fn is_idle(&self) -> bool {
        self.backing.ledger.threads.are_still() && self.backing.ledger.children.are_gone()
    }

    pub fn threads(&self) -> u64 {
        self.backing.ledger.threads.running()
    }

    pub fn has_children(&self) -> bool {
        !self.backing.ledger.children.are_gone()
    }

    pub fn thaw_threads(&self) {
        self.backing.ledger.threads.each_freeze_slot(FreezeSlot::thaw);
    }

    /// Those of its threads that are frozen.
    pub fn frozen_threads(&self) -> Vec<RetiredThread> {
        let ledger = &self.backing.ledger;
        ledger
            .threads
            .frozen(ledger.connector(), &Symbols::new(ledger.members.mapped()))
    }

    /// Lets its frozen threads end.
    ///
    /// # Safety
    ///
    /// The loader's gate is shut, and none of its code runs.
    pub unsafe fn retire_threads(&self) {
        self.backing.ledger.threads.each_freeze_slot(FreezeSlot::retire);
    }

    /// What it changed in the process.
    pub fn effects(&self) -> Vec<Effect> {
        self.backing.ledger.effects()
    }

    /// A root for each that has not.
    pub fn running(&self, may_retire: bool) -> Vec<Root> {
        let ledger = &self.backing.ledger;
        let symbols = Symbols::new(ledger.members.mapped());
        [
            ledger.threads.roots(&ledger.manifest, &symbols, may_retire),
            ledger.children.roots(ledger.connector()),
        ]
        .concat()
    }

    /// The roots that are not running code. With one that lasts, those that could go are beside the point.
    pub fn passive_roots(&self) -> Vec<Root> {
        Some(self.lasting_roots())
            .filter(|roots| !roots.is_empty())
            .unwrap_or_else(|| self.backing.ledger.passing_roots())
    }

    /// A root that is looked for only after the finalisers.
    pub fn open_ring(&self) -> Option<Root> {
        let ledger = &self.backing.ledger;
        ledger.rings.root(ledger.connector())
    }

    pub fn is_pinned_for_good(&self) -> bool {
        !self.lasting_roots().is_empty()
    }

    /// Whether it has a root that only its own code can remove.
    pub fn has_left_something_open(&self) -> bool {
        self.backing.ledger.kept.has_open() || self.backing.ledger.linker.has_own_handle()
    }

    fn lasting_roots(&self) -> Vec<Root> {
        let ledger = &self.backing.ledger;
        let permanent = (ledger.manifest.is_rust() && ledger.source.facts.is_nodelete()).then(|| {
            let detail = "the linker will not unload it, because it is linked with `-z nodelete`";
            Root::new(RootKind::Linker, ledger.connector(), detail, "link without that flag")
        });
        permanent.into_iter().chain(ledger.lasting_roots()).collect()
    }

    /// Takes its signal handlers out of the process, and returns whether none is still running.
    pub fn disarm(&self) -> bool {
        self.backing.ledger.signals.undo()
    }

    /// Runs its `atexit` functions and its finalisers, when called, unless they have run.
    ///
    /// # Safety
    ///
    /// None of its code is running, nothing else can call it, and it stays mapped until that call has returned.
    pub unsafe fn finaliser(&self) -> impl FnOnce() + Send + use<> {
        let ledger = self.backing.ledger.clone();
        // SAFETY: the caller's promise.
        move || as_if_ending(|| unsafe { ledger.handlers.run(Lists::next_at_exit) })
    }

    /// Unmaps it, if the linker agrees. If it has a snapshot and nothing is in the way, it stays for the sweep to reset.
    ///
    /// # Safety
    ///
    /// Its finalisers have run, an audit since has found no root, and none of its threads is frozen.
    pub unsafe fn close(self) -> Closed {
        let ledger = &self.backing.ledger;
        ledger.rings.wait_for_the_kernel();
        // SAFETY: the caller's promise.
        let unjoined_threads = unsafe { ledger.threads.sweep() };
        // It may well be the thread that has called the image.
        // SAFETY: the caller's promise.
        unsafe { ledger.members.wipe_thread_locals() };
        wipe_nearest_frames();
        // SAFETY: the caller's promise, and the handle is still open.
        lost_in_a_fork(|| unsafe { ledger.members.close() });

        let still_fits = |snapshot| {
            reset::after_use(ledger, &snapshot)?;
            if ledger.members.opened().any(is_mapped) {
                return Err("a library that it has opened cannot be unloaded without it".to_owned());
            }
            Ok(snapshot)
        };
        let snapshot = ManuallyDrop::into_inner(self.snapshot);
        let library = ManuallyDrop::into_inner(self.library);
        let (kept, obstacle) = match snapshot.map(|snapshot| snapshot.and_then(still_fits)).transpose() {
            Ok(Some(snapshot)) => (Some((library, snapshot)), None),
            other => {
                lost_in_a_fork(|| drop(library));
                (None, other.err())
            }
        };
        Closed {
            unjoined_threads,
            kept: ManuallyDrop::new(kept),
            obstacle,
            backing: self.backing,
        }
    }
}

/// It opens no file, since the process may have no descriptor to spare.
fn is_mapped((source, Range { start, .. }): (&Source, Range<usize>)) -> bool {
    // What is there may be another thread's new mapping. The linker unmaps an object before it unlists it.
    // Only the name of its copy is its own: another copy of Unmoor spells the file's name as we do.
    let is_own = |object: objects::Object<'_>| {
        (object.base() == start && object.name() == source.copy_name.as_c_str()).then_some(())
    };
    !pages::has_hole(&(start..start + page_size())) && objects::find_map(is_own).is_some()
}

impl Closed {
    /// A root if the image is still there, and is not meant to be.
    pub fn root(&self) -> Option<Root> {
        let is_lingering = self.kept.is_none() && self.backing.ledger.members.mapped().any(is_mapped);
        is_lingering.then(|| {
            let detail = "the linker kept it mapped after it was closed";
            let advice = "close other `dlopen` handles to it, and export no symbol that another library binds to";
            Root::new(RootKind::Linker, self.backing.ledger.connector(), detail, advice)
        })
    }

    /// Whether the sweep will reset it, or else why not. `None` if nobody has wanted that.
    pub fn will_reset(&self) -> Option<Result<(), String>> {
        match &self.obstacle {
            Some(obstacle) => Some(Err(obstacle.clone())),
            None => self.kept.is_some().then_some(Ok(())),
        }
    }

    pub fn unswept_bytes(&self) -> u64 {
        let blocks = &self.backing.ledger.blocks;
        if blocks.is_lending() {
            blocks.lendable_bytes()
        } else {
            0
        }
    }

    /// Whether something will be swept only because nobody has taken a symbol of the library.
    pub fn needs_sweep_all(&self) -> bool {
        let ledger = &self.backing.ledger;
        if ledger.manifest.is_rust() || ledger.manifest.sweeps_all || ledger.blocks.is_lending() {
            return false;
        }
        ledger.blocks.lendable_bytes() > 0 || ledger.streams.has_lendable()
    }

    /// What a dangling pointer could lead to, after the sweep.
    pub fn unmapped_ranges(&self) -> UnmappedRanges {
        let ledger = &self.backing.ledger;
        let files = ledger
            .members
            .mapped()
            .map(|(source, addresses)| (source.path().to_owned(), addresses));
        UnmappedRanges {
            files: files.collect(),
            memory: ledger.memory(),
        }
    }

    /// Takes back what the image left, and returns its copy for another load.
    ///
    /// # Safety
    ///
    /// It and its siblings, which may point into its heap, have no [`root`](Self::root).
    pub unsafe fn sweep(self) -> (Usage, PrivateCopy) {
        let Backing { mut copy, ledger } = ManuallyDrop::into_inner(self.backing);
        let kept = ManuallyDrop::into_inner(self.kept);
        process::remove(&ledger);
        last_words::forget(ledger.number);
        copy.opened.drop_outdated();
        let mut heap = SparePages::default();
        // SAFETY: the image is closed, so nothing uses what it owned.
        let swept = unsafe { ledger.sweep(kept.is_some().then_some(&mut heap)) };
        if let Some((library, snapshot)) = kept {
            let parts = Parts {
                library,
                snapshot,
                heap,
            };
            // SAFETY: nothing can reach it, and the sweep has taken back all that pointed into it.
            copy.dormant = Some(unsafe { Dormant::new(parts, copy.family.clone()) });
        }
        let usage = Usage {
            threads: self.unjoined_threads,
            ..swept
        };
        (usage, copy)
    }
}

impl Meter {
    pub fn usage(&self) -> Usage {
        self.ledger.usage()
    }

    pub fn peak_bytes(&self) -> u64 {
        self.ledger.heap.peak_bytes() + self.ledger.blocks.peak_bytes()
    }
}
