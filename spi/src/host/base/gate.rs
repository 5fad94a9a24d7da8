//! The way into a loader's code for callers that hold no lease: destructors at a thread's end,
//! wakers, and the handlers of a `fork` or of the process's exit.
//!
//! A caller *passes* the gate, and is counted while inside. The release *shuts* it, which it can
//! only while nobody is inside. Callers that arrive during that decision wait for it: they go in
//! if the images stay, and skip their call if not. A shut gate also tells the ledger that only
//! finalisers are running, so it refuses them new threads and signal handlers.
//!
//! The gate also counts *new entries*: each thread or handler that the loader's code makes. The
//! audit looks at one place after another, and running code could move from a place not yet seen
//! to one already seen. It cannot do that without a new entry, which voids the audit.

use super::sync::{AtomicUsize, Ordering, generation, yield_now};

/// Plus the decider's fork generation. It is far above any number of callers.
const DECIDING: usize = usize::MAX / 2;
const SHUT: usize = usize::MAX;

fn deciding() -> usize {
    DECIDING + generation() as usize
}

/// Once shut, nobody is inside and nobody enters again.
pub(crate) struct Gate {
    /// The number of callers inside, or one of the constants above.
    state: AtomicUsize,
    new_entries: AtomicUsize,
    /// Not zero once the loader's `lazy!` statics have begun to go.
    lacks_statics: AtomicUsize,
}

#[cfg_attr(not(unmoor_unloads), allow(dead_code, reason = "only a ledger uses all of it"))]
impl Gate {
    pub fn new() -> Self {
        Self {
            state: AtomicUsize::new(0),
            new_entries: AtomicUsize::new(0),
            lacks_statics: AtomicUsize::new(0),
        }
    }

    /// Runs `call` unless the gate is shut.
    pub fn pass<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        let result = self.enter().then(call)?;
        self.leave();
        Some(result)
    }

    /// Goes in, unless the gate is shut. A caller that did has to [`leave`](Self::leave).
    pub fn enter(&self) -> bool {
        loop {
            match self.state.load(Ordering::Acquire) {
                SHUT => return false,
                // Skipping now would lose a destructor of an image that may yet stay.
                state if state == deciding() => yield_now(),
                // This is the child of a `fork`, which lacks the thread that was deciding.
                state @ DECIDING.. => _ = self.swap(state, 0),
                inside if self.swap(inside, inside + 1) => return true,
                _ => yield_now(),
            }
        }
    }

    pub fn leave(&self) {
        self.state.fetch_sub(1, Ordering::Release);
    }

    /// Notes a new way for the loader's code to run, such as a thread, once it can be found.
    pub fn note_new_entry(&self) {
        self.new_entries.fetch_add(1, Ordering::SeqCst);
    }

    /// Shuts the gate if nobody is inside, `audit` finds nothing, and then `commit` agrees.
    pub fn shut_if(&self, audit: impl FnOnce() -> bool, commit: impl FnOnce() -> bool) -> bool {
        if !self.swap(0, deciding()) {
            return false;
        }
        let new_entries = self.new_entries.load(Ordering::SeqCst);
        let shut = audit() && self.new_entries.load(Ordering::SeqCst) == new_entries && commit();
        self.state.store(if shut { SHUT } else { 0 }, Ordering::Release);
        shut
    }

    /// Call it before a static is dropped. Returns whether nobody is inside, who might still use one.
    pub fn note_statics_going(&self) -> bool {
        self.lacks_statics.store(1, Ordering::SeqCst);
        // Unlike a load, this is ordered with a caller's entry.
        self.swap(0, 0) || self.is_shut()
    }

    /// Ask it from inside.
    pub fn lacks_statics(&self) -> bool {
        self.lacks_statics.load(Ordering::SeqCst) != 0
    }

    pub fn is_shut(&self) -> bool {
        self.state.load(Ordering::Acquire) == SHUT
    }

    fn swap(&self, from: usize, to: usize) -> bool {
        self.state
            .compare_exchange(from, to, Ordering::AcqRel, Ordering::Acquire)
            .is_ok()
    }
}
