//! The few instructions between an image's import and the ledger.
//!
//! A wrapper has to know which image called it, from where, and which function it stands for. That
//! travels in floating-point registers, so that its other arguments stay put. Of the wrapped
//! functions only a variadic one can have arguments there, and its thunk saves them first.
//!
//! An image can give a thunk's address away, as that of `free` to a library that takes an
//! allocator. So thunks are never unmapped. While they have no ledger they lead to the real
//! functions, and when their copy goes they wait for another.

use std::ffi::CStr;
use std::io;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::imports::{Import, Treatment};
use crate::fork::Mutex;
use crate::host::sys::linux::arch::{self, THUNK_SIZE};
use crate::host::sys::linux::os::pages::{map_pages, unmap};

static SPARE: Mutex<Vec<Table>> = Mutex::new(Vec::new());

/// A table that one copy has to itself.
pub(crate) struct Thunks(Table);

/// One thunk for each import.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    code: usize,
    /// Sorted by name.
    bindings: &'static [Binding],
    /// Those that only note their caller, which each audit reads.
    recording: &'static [&'static Binding],
    pub ledger_slot: &'static LedgerSlot,
}

/// What one thunk tells its wrapper.
pub(crate) struct Binding {
    pub import: &'static Import,
    pub ledger_slot: &'static LedgerSlot,
    /// Where the last call returned to, if the thunk is a recording one and was called.
    caller: AtomicUsize,
}

/// Where a table's calls go.
#[derive(Default)]
pub(crate) struct LedgerSlot {
    ledger: AtomicPtr<()>,
    /// Whether one of its images has dealt with a shared library or the host's own C, which may call at any time.
    is_exposed: AtomicBool,
    /// The calls that are using the ledger, if it is exposed.
    users: AtomicUsize,
}

impl Thunks {
    pub fn new(imports: &'static [Import]) -> io::Result<Self> {
        let spare = SPARE.locked().pop();
        spare.map_or_else(|| Table::new(imports), Ok).map(Self)
    }
}

impl Deref for Thunks {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.0
    }
}

impl Drop for Thunks {
    fn drop(&mut self) {
        SPARE.locked().push(self.0);
    }
}

impl Table {
    fn new(imports: &'static [Import]) -> io::Result<Self> {
        let length = imports.len() * THUNK_SIZE;
        let code = map_pages(length);
        if code.is_null() {
            return Err(io::Error::last_os_error());
        }
        let ledger_slot: &LedgerSlot = Box::leak(Box::default());
        let bindings: Vec<_> = imports
            .iter()
            .map(|import| Binding {
                import,
                ledger_slot,
                caller: 0.into(),
            })
            .collect();
        for (index, binding) in bindings.iter().enumerate() {
            let text = binding.thunk();
            assert!(text.len() <= THUNK_SIZE);
            // SAFETY: the pages have that much room for each import.
            unsafe {
                code.add(index * THUNK_SIZE)
                    .copy_from_nonoverlapping(text.as_ptr(), text.len())
            };
        }
        let start = code.expose_provenance();
        // SAFETY: these are the pages mapped above, which nobody else knows yet.
        unsafe {
            if !arch::make_executable(code, length) {
                let error = io::Error::last_os_error();
                unmap(&(start..start + length));
                return Err(error);
            }
        }
        let bindings = &*bindings.leak();
        let recording = bindings
            .iter()
            .filter(|binding| matches!(binding.import.treatment, Treatment::LastingCall(_)));
        Ok(Self {
            code: start,
            bindings,
            recording: recording.collect::<Vec<_>>().leak(),
            ledger_slot,
        })
    }

    /// The import called `name`, with its thunk's address.
    pub fn find(&self, name: &CStr) -> Option<(&'static Import, usize)> {
        let index = self
            .bindings
            .binary_search_by(|binding| binding.import.name.as_c_str().cmp(name))
            .ok()?;
        Some((self.bindings[index].import, self.code + index * THUNK_SIZE))
    }

    /// Sends calls to `ledger` from now on. No image of the copy may be in use.
    ///
    /// # Safety
    ///
    /// It points at a `Ledger` that lives until [`LedgerSlot::detach`] has returned.
    pub unsafe fn attach(&self, ledger: *const (), is_exposed: bool) {
        // The store of the ledger publishes these.
        for binding in self.recording {
            binding.caller.store(0, Relaxed);
        }
        self.ledger_slot.is_exposed.fetch_or(is_exposed, SeqCst);
        self.ledger_slot.ledger.store(ledger.cast_mut(), SeqCst);
    }

    /// The imports with a recording thunk that were called, and from where.
    pub fn used(&self) -> impl Iterator<Item = (&'static Import, usize)> {
        self.recording
            .iter()
            .map(|binding| (binding.import, binding.caller.load(SeqCst)))
            .filter(|&(_, caller)| caller != 0)
    }
}

impl Binding {
    fn thunk(&self) -> Vec<u8> {
        let this = std::ptr::from_ref(self).expose_provenance();
        match self.import.treatment {
            Treatment::Wrap(wrapper) => arch::wrapping_thunk(this, wrapper),
            Treatment::WrapVariadic(wrapper) => arch::variadic_thunk(this, wrapper),
            Treatment::LastingCall(_) => {
                arch::recording_thunk(self.caller.as_ptr().expose_provenance(), self.import.real)
            }
        }
    }
}

impl LedgerSlot {
    /// Gives `work` the ledger, or null. The ledger lives until `work` returns, which has to be soon.
    ///
    /// Callers are counted only where they may be foreign. The proof of the release covers the image's own.
    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(*const ()) -> T) -> T {
        let is_counted = self.is_exposed.load(SeqCst);
        if is_counted {
            self.users.fetch_add(1, SeqCst);
        }
        let result = work(self.ledger.load(SeqCst));
        if is_counted {
            self.users.fetch_sub(1, SeqCst);
        }
        result
    }

    /// Call it before code outside the image can get a thunk's address.
    pub fn expose(&self) {
        self.is_exposed.store(true, SeqCst);
    }

    /// Returns when no call has the ledger any more.
    pub fn detach(&self) {
        self.ledger.store(std::ptr::null_mut(), SeqCst);
        while self.users.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
    }

    /// In the child of a `fork`, which has none of the other threads.
    pub fn forget_users(&self) {
        self.users.store(0, SeqCst);
    }
}
