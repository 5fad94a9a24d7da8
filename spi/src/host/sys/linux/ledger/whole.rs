//! One image's ledger, with a part for each kind of resource.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use super::{blocks, children, descriptors, kept, linker, locals, mappings, signals, streams, threads};
use crate::host::base::gate::Gate;
use crate::host::base::{Manifest, Root, Usage};
use crate::host::sys::linux::heap::Heap;
use crate::host::sys::linux::imports::{Import, Treatment};
use crate::host::sys::linux::thunks::Thunks;

pub(crate) struct Ledger {
    pub gate: Arc<Gate>,
    pub thunks: Arc<Thunks>,
    /// Set in a child that the image forked, where another thread may have held any lock.
    pub is_forked: AtomicBool,
    /// Whether it uses another shared library, which could free or keep what is its own unseen.
    pub uses_other_libraries: bool,
    pub heap: Heap,
    pub threads: threads::Threads,
    pub children: children::Children,
    pub signals: signals::Signals,
    pub kept: kept::Kept,
    pub linker: linker::Linker,
    pub locals: Arc<locals::Locals>,
    pub descriptors: descriptors::Descriptors,
    pub streams: streams::Streams,
    pub mappings: mappings::Mappings,
    pub blocks: blocks::Blocks,
}

impl Ledger {
    pub fn new(manifest: &Manifest, uses_other_libraries: bool, thunks: Arc<Thunks>, gate: Arc<Gate>) -> Arc<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        // Zero means nobody's. A number comes round again after four billion loads.
        let id = NEXT.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1;
        Arc::new(Self {
            uses_other_libraries,
            locals: locals::Locals::new(gate.clone()),
            gate,
            thunks,
            is_forked: false.into(),
            heap: Heap::new(),
            threads: threads::Threads::default(),
            children: children::Children::default(),
            signals: signals::Signals::new(id),
            kept: kept::Kept::default(),
            linker: linker::Linker::new(manifest),
            descriptors: descriptors::Descriptors::new(id),
            streams: streams::Streams::default(),
            mappings: mappings::Mappings::default(),
            blocks: blocks::Blocks::new(!uses_other_libraries),
        })
    }

    /// The roots that nothing can remove.
    pub fn lasting_roots(&self, connector: &str) -> Vec<Root> {
        let pinned = self.thunks.used().filter_map(|import| match import {
            Import { name, treatment: Treatment::Pin(effect), .. } => {
                Some(effect.root(connector, &name.to_string_lossy()))
            }
            _ => None,
        });
        pinned.chain(self.linker.roots()).collect()
    }

    pub fn usage(&self) -> Usage {
        Usage {
            threads: self.threads.running(),
            descriptors: self.descriptors.count(),
            keys: self.locals.keys(),
            heap_bytes: self.heap.bytes(),
            malloc_bytes: self.blocks.bytes(),
            mapped_bytes: self.mappings.bytes(),
            ..Usage::default()
        }
    }

    /// Threads and streams go first, since they may use memory of the kinds that follow.
    ///
    /// # Safety
    ///
    /// The image is gone, and so are its threads.
    pub unsafe fn sweep(&self) -> Usage {
        self.children.sweep();
        // SAFETY: the caller's promise.
        unsafe {
            Usage {
                threads: self.threads.sweep(),
                descriptors: self.streams.sweep(&self.descriptors) + self.descriptors.sweep(),
                keys: self.locals.keys(),
                malloc_bytes: self.blocks.sweep(),
                mapped_bytes: self.mappings.sweep(),
                heap_bytes: self.heap.sweep(),
                ..Usage::default()
            }
        }
    }
}
