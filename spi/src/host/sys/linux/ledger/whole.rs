//! One image's ledger, with a part for each kind of resource.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::constructors::Constructors;
use super::formats::Formats;
use super::identity::Identity;
use super::masks::Masks;
use super::members::Members;
use super::opaque::Opaques;
use super::rings::Rings;
use super::semaphores::Semaphores;
use super::statics::Statics;
use super::unseen::{self, RawThreads};
use super::{
    blocks, children, descriptors, handlers, kept, linker, locals, locks, mappings, signals, streams, threads,
};
use crate::fork::generation::{generation, has_loss_since};
use crate::host::base::gate::Gate;
use crate::host::base::{Effect, Manifest, Root, RootKind, Usage};
use crate::host::sys::linux::family::{Family, OpenedFamilies, Shared, Source};
use crate::host::sys::linux::heap::{Heap, SparePages};
use crate::host::sys::linux::intercept::imports::{Treatment, Word};
use crate::host::sys::linux::intercept::side_effects::{LastingCall, SideEffect, still_there};
use crate::host::sys::linux::intercept::thunks::Table;
use crate::host::sys::linux::linker::libraries::Sharing;
use crate::host::sys::linux::os::pages::whole_pages;
use crate::host::sys::linux::os::tasks::is_a_timer_set;

pub(crate) struct Ledger {
    pub number: u64,
    /// The fork generation that loaded it.
    pub generation: u32,
    pub manifest: Arc<Manifest>,
    /// The connector's own file, which is the first of `members`.
    pub source: Arc<Source>,
    pub members: Members,
    /// Its copy's, for `dlopen` to use again.
    pub opened: Arc<OpenedFamilies>,
    pub(super) constructors: Constructors,
    /// Whether a shared library could free or keep what is the image's, unseen.
    pub uses_shared_libraries: bool,

    pub gate: Arc<Gate>,
    pub thunks: Table,
    /// The linker's, from before its constructors run.
    pub handle: OnceLock<usize>,
    /// Whether a wrapper was called before then. The linker runs a file's functions that choose between versions of a symbol.
    pub was_called_early: AtomicBool,
    pub heap: Heap,
    pub identity: Identity,
    pub threads: threads::Threads,
    pub children: children::Children,
    pub signals: signals::Signals,
    pub masks: Masks,
    pub semaphores: Semaphores,
    pub handlers: handlers::Handlers,
    pub kept: kept::Kept,
    pub linker: linker::Linker,
    pub locals: Arc<locals::Locals>,
    pub descriptors: descriptors::Descriptors,
    pub streams: streams::Streams,
    pub mappings: mappings::Mappings,
    pub blocks: blocks::Blocks,
    pub opaques: Opaques,
    pub statics: Statics,
    pub formats: Formats,
    pub rings: Rings,
    pub(super) raw_threads: RawThreads,
}

impl Ledger {
    pub fn new(
        manifest: Arc<Manifest>,
        family: Arc<Family>,
        opened: Arc<OpenedFamilies>,
        thunks: Table,
        gate: Arc<Gate>,
        spare: SparePages,
    ) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        // Zero means nobody's, and the last is the host's. An id comes round again after four billion loads.
        let id = (number % u64::from(u32::MAX - 1)) as u32 + 1;
        let linker = linker::Linker::default();
        for shared in family.direct_shared() {
            linker.reach(&shared.identity.name, shared.why.clone());
        }
        let is_library = |shared: &Shared| shared.why != Sharing::Program || manifest.is_rust();
        let uses_shared_libraries = family.direct_shared().any(is_library) || !manifest.vouched.is_empty();
        Arc::new(Self {
            number,
            generation: generation(),
            locals: locals::Locals::new(gate.clone()),
            blocks: blocks::Blocks::new(!uses_shared_libraries),
            manifest,
            source: family.copies[0].clone(),
            members: Members::new(family),
            constructors: Constructors::default(),
            opened,
            uses_shared_libraries,
            gate,
            thunks,
            handle: OnceLock::new(),
            was_called_early: false.into(),
            heap: Heap::new(spare),
            identity: Identity::default(),
            threads: threads::Threads::default(),
            children: children::Children::default(),
            signals: signals::Signals::new(id),
            masks: Masks::default(),
            semaphores: Semaphores::default(),
            handlers: handlers::Handlers::default(),
            kept: kept::Kept::default(),
            linker,
            descriptors: descriptors::Descriptors::new(id),
            streams: streams::Streams::default(),
            mappings: mappings::Mappings::default(),
            opaques: Opaques::default(),
            statics: Statics::default(),
            formats: Formats::default(),
            rings: Rings::default(),
            raw_threads: RawThreads::default(),
        })
    }

    pub fn connector(&self) -> &str {
        &self.manifest.name
    }

    #[inline]
    pub fn note_call(&self) {
        if self.handle.get().is_none() {
            self.was_called_early.store(true, Ordering::Relaxed);
        }
    }

    /// From now on, code that the ledger does not see calls the image or is called by it, through no interface.
    pub fn note_foreign_caller(&self) {
        self.thunks.ledger_slot.expose();
        if !self.manifest.sweeps_all {
            self.blocks.start_lending();
        }
    }

    /// Whether something else could free or close what the image makes now.
    pub fn may_lose_objects(&self) -> bool {
        self.uses_shared_libraries || self.blocks.is_lending()
    }

    /// Where its files are mapped.
    pub fn addresses(&self) -> Vec<Range<usize>> {
        self.members.mapped().map(|(_, addresses)| addresses).collect()
    }

    /// The shared libraries, beyond glibc and libgcc, that it uses or vouches for.
    pub fn shared_libraries(&self) -> Vec<String> {
        let reached = &self.linker.0.locked().reached;
        reached
            .keys()
            .map(|library| library.display().to_string())
            .chain(self.manifest.vouched.clone())
            .collect()
    }

    /// `None` if it has a process to itself, and so can have the process's locks.
    pub fn lock_owner(&self) -> Option<locks::Owner> {
        (!self.identity.is_alone()).then(|| locks::Owner {
            id: self.descriptors.id,
            process: self.identity.peek(),
        })
    }

    /// Closes a descriptor of a file that somebody may lock.
    ///
    /// # Safety
    ///
    /// The image gives it up.
    pub unsafe fn close_locked(&self, descriptor: c_int) -> std::io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { locks::close(self.descriptors.id, descriptor, self.children.ids()) }
    }

    /// Does now what a wrapper could not do for the first time within a signal handler.
    pub fn prepare_for_handlers(&self) {
        if self.members.import(c"getpid") {
            self.identity.get();
        }
    }

    /// The calls that it has made and that left something: each one's name, what it left, and where it returned to.
    fn side_effects(&self) -> impl Iterator<Item = (&'static str, SideEffect, Word)> {
        let recorded = self
            .thunks
            .used()
            .filter_map(|(import, caller)| match import.treatment {
                Treatment::LastingCall(side_effect) => Some((import.name.to_str().ok()?, side_effect, caller)),
                Treatment::Wrap(_) | Treatment::WrapVariadic(_) => None,
            });
        recorded.chain(
            self.kept
                .lasting_calls()
                .map(|(&LastingCall(name, side_effect), caller)| (name, side_effect, caller)),
        )
    }

    pub fn effects(&self) -> Vec<Effect> {
        let lasting = self
            .side_effects()
            .filter(|(_, side_effect, _)| [SideEffect::Process, SideEffect::Timer].contains(side_effect));
        let mut calls: Vec<_> = lasting.map(|(call, ..)| call).collect();
        let is_own = |id| self.threads.alive().iter().any(|thread| thread.id() == Some(id));
        calls.extend(self.masks.is_any_left(is_own).then_some("pthread_sigmask"));
        calls.extend(
            self.signals
                .has_shared()
                .then_some("sigaction(a signal that another job handles too)"),
        );
        calls.extend(self.opaques.is_locale_left().then_some("uselocale"));
        calls
            .into_iter()
            .map(|call| Effect {
                call: call.to_owned(),
                connector: self.connector().to_owned(),
            })
            .collect()
    }

    /// The roots that nothing can remove.
    pub fn lasting_roots(&self) -> Vec<Root> {
        let connector = self.connector();
        let calls = self
            .side_effects()
            .filter_map(|(call, side_effect, at)| side_effect.root(&self.manifest, call, self.library_at(at)));
        let mut roots: Vec<_> = calls.chain(self.linker.lasting_roots(&self.manifest)).collect();
        if has_loss_since(self.generation) {
            roots.push(Root::lost_in_fork(connector));
        }
        roots
    }

    /// The roots that are not running code, and can go.
    pub fn passing_roots(&self) -> Vec<Root> {
        let connector = self.connector();
        let mut roots = self.kept.roots(connector, |address| self.library_at(address));
        roots.extend(self.descriptors.roots(connector));
        roots.extend(self.linker.roots(connector, |addresses| self.owns_any(addresses)));
        if self.blocks.is_lending() && self.streams.has_lendable() {
            let detail = "a stream that it opened is not known to be closed";
            roots.push(Root::new(RootKind::Call, connector, detail, streams::CLOSE_OR_SWEEP_IT));
        }
        if self.has_punched_a_block() {
            roots.push(still_there(
                connector,
                "munmap",
                None,
                "do not unmap pages of a `malloc` block",
            ));
        }
        if let Some((call, _, at)) = self
            .side_effects()
            .find(|&(_, side_effect, _)| side_effect == SideEffect::Timer)
            && is_a_timer_set()
        {
            roots.push(still_there(
                connector,
                call,
                self.library_at(at),
                "cancel the timer in a release hook",
            ));
        }
        roots.extend(self.raw_threads.root(connector));
        if self
            .members
            .mapped()
            .any(|(file, _)| file.raw_calls.get().is_some_and(|calls| calls.may_handle_signals))
        {
            roots.extend(unseen::raw_handler(connector, &self.addresses()));
        }
        if self.members.mapped().any(|(file, _)| file.facts.has_robust_mutexes) {
            roots.extend(unseen::locked_mutex(
                connector,
                &[self.memory(), self.addresses(), self.blocks.all()].concat(),
            ));
        }
        roots
    }

    /// What goes with the image, apart from the image itself and what `malloc` gave it.
    pub fn memory(&self) -> Vec<Range<usize>> {
        let mut ranges = self.heap.ranges();
        if let Some(pages) = self.mappings.locked_if_used() {
            ranges.extend_from_slice(pages.own.all());
        }
        ranges
    }

    fn owns_any(&self, addresses: &[usize]) -> bool {
        let memory = [self.memory(), self.addresses()].concat();
        let is_in_memory = |address: &usize| memory.iter().any(|range| range.contains(address));
        addresses.iter().any(|address| {
            is_in_memory(address) || self.blocks.has(*address) || self.streams.0.locked().contains_key(address)
        })
    }

    /// Whether a page within `block` may fault when it is written.
    pub fn has_altered(&self, block: Range<usize>) -> bool {
        self.mappings
            .locked_if_used()
            .is_some_and(|pages| pages.has_altered(whole_pages(&block)))
    }

    fn has_punched_a_block(&self) -> bool {
        if self
            .mappings
            .locked_if_used()
            .is_none_or(|pages| pages.punched().all().is_empty())
        {
            return false;
        }
        let blocks = self.blocks.all();
        let pages = self.mappings.locked();
        blocks.into_iter().any(|block| pages.punched().overlaps(block))
    }

    pub fn usage(&self) -> Usage {
        Usage {
            threads: self.threads.running(),
            descriptors: self.descriptors.count(),
            keys: self.locals.keys(),
            heap_bytes: self.heap.bytes(),
            malloc_bytes: self.blocks.bytes(),
            mapped_bytes: self.mappings.locked_if_used().map_or(0, |pages| pages.own.bytes()),
            ..Usage::default()
        }
    }

    /// In the child of a `fork`, which has neither the parent's threads nor its children.
    pub(super) fn forget_the_parents(&self) {
        self.identity.note_child();
        self.threads.0.locked().forget_all();
        self.children.forget_all();
        self.semaphores.forget_all();
        self.thunks.ledger_slot.forget_users();
    }

    /// Streams go first, since they use descriptors and memory. `spare` gets pages for the next heap.
    ///
    /// # Safety
    ///
    /// The image is closed, and its threads are gone.
    pub unsafe fn sweep(&self, spare: Option<&mut SparePages>) -> Usage {
        self.children.sweep();
        let mut pages = self
            .mappings
            .locked_if_used()
            .map(|mut pages| std::mem::take(&mut *pages))
            .unwrap_or_default();
        let is_heap_altered = || self.heap.ranges().into_iter().any(|range| pages.has_altered(range));
        let spare = spare.filter(|_| !is_heap_altered());
        // SAFETY: the caller's promise.
        unsafe {
            self.streams.sweep(&self.descriptors, self.connector());
            // A caller of the image's symbols may have freed any of these.
            if !self.blocks.is_lending() {
                self.opaques.sweep();
            }
            let park = |descriptor| {
                locks::is_at_stake(descriptor)
                    .then(|| self.close_locked(descriptor))
                    .is_some()
            };
            let swept = Usage {
                descriptors: self.descriptors.sweep(park),
                keys: self.locals.keys(),
                malloc_bytes: self.blocks.sweep(|block| pages.restore(block)),
                mapped_bytes: pages.own.bytes(),
                heap_bytes: self.heap.sweep(spare),
                ..Usage::default()
            };
            pages.own.unmap_all();
            // Last, as for a process: whoever was waiting for these finds all else done.
            locks::sweep(self.descriptors.id);
            self.semaphores.sweep();
            self.identity.sweep();
            swept
        }
    }
}
