//! What an image took from the process.
//!
//! Each module keeps the books for one kind of resource, and lists in `functions` the C library
//! calls that it wraps. `pins` lists the calls that cannot be undone.

mod blocks;
mod children;
mod descriptors;
mod kept;
mod linker;
mod locals;
mod mappings;
mod pins;
mod signals;
mod streams;
mod syscalls;
mod tasks;
mod threads;

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

pub(super) use locals::run_destructors;

use super::PrivateCopy;
use super::heap::Heap;
use super::thunks::Thunks;
use crate::host::gate::Gate;
use crate::host::{Root, Usage};

pub(super) struct Ledger {
    gate: Arc<Gate>,
    thunks: Arc<Thunks>,
    /// Set in a child that the image forked, where another thread may have held any lock.
    is_forked: AtomicBool,
    /// Whether it uses another shared library, which could free or keep what is its own unseen.
    has_company: bool,
    pub heap: Heap,
    pub threads: threads::Threads,
    pub children: children::Children,
    pub signals: signals::Signals,
    pub kept: kept::Kept,
    pub linker: linker::Linker,
    locals: Arc<locals::Locals>,
    descriptors: descriptors::Descriptors,
    streams: streams::Streams,
    mappings: mappings::Mappings,
    blocks: blocks::Blocks,
}

impl Ledger {
    pub fn new(copy: &PrivateCopy, gate: Arc<Gate>) -> Arc<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        // Zero means nobody's. A number comes round again after four billion loads.
        let id = NEXT.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1;
        let has_company = !copy.foreign.is_empty() || !copy.manifest.vouched.is_empty();
        Arc::new(Self {
            has_company,
            locals: locals::Locals::new(gate.clone()),
            gate,
            thunks: copy.thunks.clone(),
            is_forked: false.into(),
            heap: Heap::new(),
            threads: threads::Threads::default(),
            children: children::Children::default(),
            signals: signals::Signals::new(id),
            kept: kept::Kept::default(),
            linker: linker::Linker::new(&copy.manifest),
            descriptors: descriptors::Descriptors::new(id),
            streams: streams::Streams::default(),
            mappings: mappings::Mappings::default(),
            blocks: blocks::Blocks::new(!has_company),
        })
    }

    /// The roots that nothing can remove.
    pub fn lasting_roots(&self, connector: &str) -> Vec<Root> {
        let pinned = self.thunks.used().filter_map(|index| match &imports()[index] {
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

/// A function of the C library that images do not reach directly.
pub(super) struct Import {
    pub name: CString,
    /// What the linker would have bound it to.
    pub real: usize,
    pub treatment: Treatment,
}

#[derive(Clone, Copy)]
pub(super) enum Treatment {
    /// Go to this function, which takes a [`Call`] and then the real one's arguments.
    Wrap(usize),
    /// Note the use, and go to the real one.
    Pin(pins::Effect),
}

/// Names, separated by spaces, that get the same treatment.
type Functions = Vec<(&'static str, Treatment)>;

macro_rules! wrap {
    ($($names:literal => $wrapper:expr),* $(,)?) => {
        vec![$(($names, super::Treatment::Wrap(($wrapper as *const ()).expose_provenance()))),*]
    };
}
use wrap;

/// Every such function that this process's C library has, by name.
pub(super) fn imports() -> &'static [Import] {
    static IMPORTS: LazyLock<Vec<Import>> = LazyLock::new(|| {
        let modules = [
            blocks::functions,
            children::functions,
            descriptors::functions,
            kept::functions,
            linker::functions,
            locals::functions,
            mappings::functions,
            pins::functions,
            signals::functions,
            streams::functions,
            syscalls::functions,
            threads::functions,
        ];
        let mut imports = Vec::new();
        for (names, treatment) in modules.into_iter().flat_map(|functions| functions()) {
            for name in names.split_ascii_whitespace().filter_map(|name| CString::new(name).ok()) {
                imports.extend(resolve(&name).map(|real| Import { name, real, treatment }));
            }
        }
        imports.sort_by(|a, b| a.name.cmp(&b.name));
        imports
    });
    &IMPORTS
}

pub(super) fn import_index(name: &CStr) -> Option<usize> {
    imports().binary_search_by(|import| import.name.as_c_str().cmp(name)).ok()
}

fn resolve(name: &CStr) -> Option<usize> {
    // SAFETY: the name is a C string.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.expose_provenance()).filter(|&address| address != 0)
}

/// What a thunk adds to a call: two addresses, typed as floats to travel in xmm0 and xmm1.
///
/// Only a thunk makes one, so having one proves that an image is calling, and that its ledger lives.
#[repr(C)]
#[derive(Clone, Copy)]
struct Call {
    ledger: f64,
    real: f64,
}

/// An integer or pointer argument or result, whatever its C type. Only its low half is defined
/// where that type is `int`.
type Word = usize;

impl Call {
    fn ledger(&self) -> &Ledger {
        let cell = std::ptr::with_exposed_provenance::<AtomicPtr<Ledger>>(self.ledger.to_bits() as usize);
        // SAFETY: the cell and the ledger in it outlive the image that is calling.
        unsafe { &*(*cell).load(Ordering::Acquire) }
    }

    /// The ledger, unless its locks cannot be trusted.
    fn books(&self) -> Option<&Ledger> {
        Some(self.ledger()).filter(|ledger| !ledger.is_forked.load(Ordering::Relaxed))
    }

    /// Calls the real function. Extra arguments are harmless, so one signature serves for all.
    ///
    /// It may unwind, as thread cancellation does, so callers keep no lock across a blocking one.
    ///
    /// # Safety
    ///
    /// The arguments suit that function. Those that the image passed do, as far as we can know.
    unsafe fn forward<const N: usize>(self, arguments: [Word; N]) -> Word {
        type Real = unsafe extern "C-unwind" fn(Word, ...) -> Word;
        let [a, b, c, d, e, f, g] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: `real` is a function's address, and the caller vouches for the arguments.
        unsafe { std::mem::transmute::<*const (), Real>(pointer(self.real.to_bits() as usize))(a, b, c, d, e, f, g) }
    }

    /// The wrapped function's name.
    fn name(self) -> &'static str {
        let aliases = imports().iter().filter(|import| import.real as u64 == self.real.to_bits());
        aliases.filter_map(|import| import.name.to_str().ok()).min_by_key(|name| name.len()).unwrap_or_default()
    }
}

fn pointer<T>(word: Word) -> *mut T {
    std::ptr::with_exposed_provenance_mut(word)
}

fn int(word: Word) -> libc::c_int {
    word as libc::c_int
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_function_is_listed_twice() {
        let twice: Vec<_> =
            super::imports().array_windows().filter(|[a, b]| a.name == b.name).map(|[a, _]| &a.name).collect();
        assert!(twice.is_empty(), "{twice:?}");
    }
}
