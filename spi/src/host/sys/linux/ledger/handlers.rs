//! The functions that an image wants called when it ends, and around a `fork`.
//!
//! They are kept here instead of in glibc, which would run finalisers only when nothing can stop the
//! unmapping, would call a fork handler during it, and does not reuse the slots of `atexit`.

use std::ops::Range;

use crate::fork::Mutex;
use crate::host::sys::linux::intercept::imports::Word;
use crate::host::sys::linux::process::exceptions::call_catching;

/// It ignores the argument if it takes none.
pub(crate) type Function = unsafe extern "C" fn(Word);

#[derive(Clone, Copy)]
pub(crate) struct AtFork {
    pub prepare: Option<Function>,
    pub parent: Option<Function>,
    pub child: Option<Function>,
}

#[derive(Default)]
pub(crate) struct Handlers(pub Mutex<Lists>);

/// Each in the order of registration.
#[derive(Default)]
pub(crate) struct Lists {
    /// Each with an address in the file that registered it.
    pub at_exit: Vec<((Function, Word), Word)>,
    finalisers: Vec<(Function, Word)>,
    /// Whether some of those could take long.
    has_own_finalisers: bool,
    pub at_quick_exit: Vec<(Function, Word)>,
    pub at_fork: Vec<AtFork>,
}

/// Takes the function that is to run next.
pub(crate) type Next = fn(&mut Lists) -> Option<(Function, Word)>;

impl Lists {
    /// Adds those of a file that has just been loaded at `addresses`, the last to run first.
    ///
    /// What its constructors registered ends with it, since its users' finalisers may need its statics.
    pub fn add_finalisers(&mut self, addresses: &Range<usize>, finalisers: Vec<Function>, are_boilerplate: bool) {
        let own: Vec<_> = self
            .at_exit
            .extract_if(.., |(_, file)| addresses.contains(file))
            .collect();
        self.has_own_finalisers |= !are_boilerplate || !own.is_empty();
        self.finalisers.extend(own.into_iter().map(|(entry, _)| entry));
        self.finalisers
            .extend(finalisers.into_iter().map(|finaliser| (finaliser, 0)));
    }

    /// Whether all that is to run at the end is known to return at once.
    pub fn are_boilerplate(&self) -> bool {
        self.at_exit.is_empty() && !self.has_own_finalisers
    }

    /// Finalisers run last, as they do when a process exits.
    pub fn next_at_exit(&mut self) -> Option<(Function, Word)> {
        self.at_exit
            .pop()
            .map(|(entry, _)| entry)
            .or_else(|| self.finalisers.pop())
    }
}

impl Handlers {
    /// Runs each function once, and those that they register too. One that throws stops no other.
    ///
    /// # Safety
    ///
    /// The image stays mapped meanwhile.
    pub unsafe fn run(&self, next: Next) {
        let next = || next(&mut self.0.locked());
        while let Some((function, argument)) = next() {
            // SAFETY: the image registered both, and the caller's promise.
            unsafe { call_catching(function as Word, [argument, 0, 0]) };
        }
    }
}
