//! How a wrapper is listed, and what it is told of its caller.

use std::sync::atomic::{AtomicPtr, Ordering};

use crate::host::sys::linux::imports::{Treatment, Word, pointer};
use crate::host::sys::linux::ledger::Ledger;

/// Names, separated by spaces, that get the same treatment.
pub(super) type Functions = Vec<(&'static str, Treatment)>;

macro_rules! wrap {
    ($($names:literal => $wrapper:expr),* $(,)?) => {
        vec![$(($names, $crate::host::sys::linux::imports::Treatment::Wrap(($wrapper as *const ()).expose_provenance()))),*]
    };
}
pub(super) use wrap;

/// What a thunk adds to a call: two addresses, typed as floats to travel in their registers.
///
/// Only a thunk makes one, so having one proves that an image is calling, and that its ledger lives.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Call {
    ledger: f64,
    pub real: f64,
}

impl Call {
    pub fn ledger(&self) -> &Ledger {
        let cell = std::ptr::with_exposed_provenance::<AtomicPtr<()>>(self.ledger.to_bits() as usize);
        // SAFETY: the cell and the ledger in it outlive the image that is calling.
        unsafe { &*(*cell).load(Ordering::Acquire).cast() }
    }

    /// The ledger, unless its locks cannot be trusted.
    pub fn lockable_ledger(&self) -> Option<&Ledger> {
        Some(self.ledger()).filter(|ledger| !ledger.is_forked.load(Ordering::Relaxed))
    }

    /// Calls the real function. Extra arguments are harmless, so one signature serves for all.
    ///
    /// It may unwind, as thread cancellation does, so callers keep no lock across a blocking one.
    ///
    /// # Safety
    ///
    /// The arguments suit that function. Those that the image passed do, as far as we can know.
    pub unsafe fn forward<const N: usize>(self, arguments: [Word; N]) -> Word {
        type Real = unsafe extern "C-unwind" fn(Word, ...) -> Word;
        let [a, b, c, d, e, f, g] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: `real` is a function's address, and the caller vouches for the arguments.
        unsafe { std::mem::transmute::<*const (), Real>(pointer(self.real.to_bits() as usize))(a, b, c, d, e, f, g) }
    }

    /// The wrapped function's name.
    pub fn name(self) -> &'static str {
        let aliases = self.ledger().thunks.imports.iter().filter(|import| import.real as u64 == self.real.to_bits());
        aliases.filter_map(|import| import.name.to_str().ok()).min_by_key(|name| name.len()).unwrap_or_default()
    }
}
