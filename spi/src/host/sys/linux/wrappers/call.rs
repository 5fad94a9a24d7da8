//! How a wrapper is listed, and what it is told of its caller.
//!
//! A wrapper must do all that its function's manual page says, and nothing else that the caller
//! could see. So it reaches the ledger only through [`Call::note`], which keeps `errno`; it is a
//! cancellation point only where its function is one; and if a signal handler may call that function,
//! it neither calls `malloc` nor takes a lock that the interrupted code could hold.

use std::sync::Arc;

use crate::host::sys::linux::intercept::imports::{Treatment, Word, pointer};
use crate::host::sys::linux::intercept::side_effects::LastingCall;
use crate::host::sys::linux::intercept::thunks::Binding;
use crate::host::sys::linux::ledger::Ledger;
use crate::host::sys::linux::ledger::kept::{Open, Subject};
use crate::host::sys::linux::os::thread_state::in_ledger;

/// Names, separated by spaces, that get the same treatment. `name@34` came with glibc 2.34, and
/// `name=other` is another library's name for a function of glibc's.
pub(super) type Functions = Vec<(&'static str, Treatment)>;

/// `thrd_error`.
pub(super) const C11_ERROR: std::ffi::c_int = 2;

macro_rules! wrap {
    ($($names:literal => $wrapper:expr),* $(,)?) => {
        vec![$(($names, $crate::host::sys::linux::intercept::imports::Treatment::Wrap(($wrapper as *const ()).expose_provenance()))),*]
    };
}
pub(super) use wrap;

/// What a thunk adds to a call: two addresses, typed as floats to travel in their registers.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Call {
    binding: f64,
    return_address: f64,
}

impl Call {
    fn binding(self) -> &'static Binding {
        // SAFETY: only a thunk makes a `Call`, and bindings last for ever.
        unsafe { &*pointer(self.binding.to_bits() as usize) }
    }

    /// Lets `work` read or write the ledger, unless the image is gone. It must not block or unwind.
    #[inline]
    pub fn note<T>(self, work: impl FnOnce(&Ledger) -> T) -> Option<T> {
        in_ledger(|| {
            self.binding().ledger_slot.with(|ledger| {
                // SAFETY: the ledger slot has a `Ledger` or null, and keeps it alive meanwhile.
                let ledger = unsafe { ledger.cast::<Ledger>().as_ref() }?;
                ledger.note_call();
                Some(work(ledger))
            })
        })
    }

    /// The ledger, for work that blocks or runs the image's code.
    pub fn ledger(self) -> Option<Arc<Ledger>> {
        // SAFETY: the ledger slot has the pointer of an `Arc`, and keeps that alive meanwhile.
        let ledger = self.binding().ledger_slot.with(|ledger| unsafe {
            let ledger = std::ptr::NonNull::new(ledger.cast_mut())?.cast::<Ledger>().as_ptr();
            Arc::increment_strong_count(ledger);
            Some(Arc::from_raw(ledger))
        })?;
        ledger.note_call();
        Some(ledger)
    }

    /// As [`Self::note`], for something that the call made. If it returns to another library, which
    /// was given the function's address, then that is the library's and must not be swept.
    #[inline]
    pub fn note_made(self, work: impl FnOnce(&Ledger)) {
        self.note(|ledger| {
            if self.is_from(ledger) {
                work(ledger);
            }
        });
    }

    pub fn is_from(self, ledger: &Ledger) -> bool {
        ledger.members.at(self.caller()).is_some()
    }

    /// Where it returns to.
    pub fn caller(self) -> Word {
        self.return_address.to_bits() as usize
    }

    /// Calls the real function. Extra arguments are harmless, so one signature serves for all.
    ///
    /// It may unwind, as thread cancellation does, so callers have nothing to drop across a blocking one.
    ///
    /// # Safety
    ///
    /// The arguments suit that function. Those that the image passed do, as far as we can know.
    #[inline]
    pub unsafe fn forward<const N: usize>(self, arguments: [Word; N]) -> Word {
        type Real = unsafe extern "C-unwind" fn(Word, ...) -> Word;
        let [a, b, c, d, e, f, g, h, i, j] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: `real` is a function's address, and the caller vouches for the arguments.
        unsafe {
            std::mem::transmute::<*const (), Real>(pointer(self.binding().import.real))(a, b, c, d, e, f, g, h, i, j)
        }
    }

    /// Notes that the call has left something for good.
    pub fn record_lasting(self, lasting: &'static LastingCall) {
        self.note(|ledger| ledger.kept.record_lasting(lasting, self.caller()));
    }

    /// Pins under this function's name, until [`Self::undo`].
    pub fn keep(self, subject: Subject, advice: &'static str) {
        let function = self.binding().import.name.to_str().unwrap_or_default();
        self.note(|ledger| {
            ledger.kept.add(Open {
                subject,
                advice,
                function,
                caller: self.caller(),
            })
        });
    }

    pub fn undo(self, subject: Subject) {
        self.note(|ledger| ledger.kept.remove(subject));
    }
}
