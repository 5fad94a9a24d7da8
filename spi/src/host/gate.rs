//! The way into a loader's code for callers that hold no lease: destructors at a thread's end.

use super::sync::{AtomicUsize, Ordering, yield_now};

const DECIDING: usize = usize::MAX - 1;
const SHUT: usize = usize::MAX;

/// Once shut, nobody is inside and nobody enters again.
pub(super) struct Gate {
    /// The number of callers inside, or one of the constants above.
    state: AtomicUsize,
    stirs: AtomicUsize,
}

#[cfg_attr(not(unmoor_unloads), allow(dead_code, reason = "only a ledger enters or stirs"))]
impl Gate {
    pub fn new() -> Self {
        Self { state: AtomicUsize::new(0), stirs: AtomicUsize::new(0) }
    }

    /// Runs `call` unless the gate is shut.
    pub fn pass<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        loop {
            match self.state.load(Ordering::Acquire) {
                SHUT => return None,
                // Skipping now would lose a destructor of an image that may yet stay.
                DECIDING => yield_now(),
                inside if self.swap(inside, inside + 1) => break,
                _ => yield_now(),
            }
        }
        let result = call();
        self.state.fetch_sub(1, Ordering::Release);
        Some(result)
    }

    /// Notes a new way for the loader's code to run, such as a thread, once it can be found.
    pub fn stir(&self) {
        self.stirs.fetch_add(1, Ordering::SeqCst);
    }

    /// Shuts the gate if nobody is inside, `audit` finds nothing, and then `commit` agrees.
    ///
    /// An audit looks at one place after another. If anything stirred meanwhile, running code may
    /// have moved from a place not yet seen to one already seen, so the audit does not count.
    pub fn shut_if(&self, audit: impl FnOnce() -> bool, commit: impl FnOnce() -> bool) -> bool {
        if !self.swap(0, DECIDING) {
            return false;
        }
        let stirs = self.stirs.load(Ordering::SeqCst);
        let shut = audit() && self.stirs.load(Ordering::SeqCst) == stirs && commit();
        self.state.store(if shut { SHUT } else { 0 }, Ordering::Release);
        shut
    }

    pub fn is_shut(&self) -> bool {
        self.state.load(Ordering::Acquire) == SHUT
    }

    fn swap(&self, from: usize, to: usize) -> bool {
        self.state.compare_exchange(from, to, Ordering::AcqRel, Ordering::Acquire).is_ok()
    }
}
