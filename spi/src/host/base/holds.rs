//! The state machine that says when a loader's hooks run, and when its images may close.
//!
//! `Leased` → `Ended` → `Closed`, never back. Leases exist only in the first phase, and the end
//! of the last one is the only way out of it, so exactly one caller ever starts the release.

use std::collections::BTreeMap;

use super::sync::{Mutex, Repair};

/// The leases and loans on one loader, each with a note `N` about who has it.
pub(crate) struct Holds<N>(Mutex<State<N>>);

struct State<N> {
    is_closed: bool,
    /// Whether a fork has lost the lists. Anyone may have a hold then, so the loader stays leased for good.
    is_lost: bool,
    leases: BTreeMap<u64, N>,
    loans: BTreeMap<u64, N>,
    issued: u64,
}

/// One lease or loan. It is not `Clone`, so it is surrendered at most once.
pub(crate) struct Ticket(u64);

/// A moment at which there was no lease and no loan.
pub(crate) struct Vacancy(u64);

/// The loader's last lease has ended, and whoever gets this must release it.
#[must_use]
pub(crate) struct LastLease(());

impl<N> Repair for State<N> {
    fn replacement() -> Self {
        // No new ticket is taken for an earlier one.
        Self {
            is_closed: false,
            is_lost: true,
            leases: BTreeMap::new(),
            loans: BTreeMap::new(),
            issued: 1 << 63,
        }
    }
}

impl<N> State<N> {
    fn is_leased(&self) -> bool {
        self.is_lost || !self.leases.is_empty()
    }
}

impl<N> Holds<N> {
    pub fn new(note: N) -> (Self, Ticket) {
        let leases = BTreeMap::from([(0, note)]);
        let state = State {
            is_closed: false,
            is_lost: false,
            leases,
            loans: BTreeMap::new(),
            issued: 0,
        };
        (Self(Mutex::new(state)), Ticket(0))
    }

    /// Another lease, or the note back once the last one has ended.
    pub fn lease(&self, note: N) -> Result<Ticket, N> {
        let mut state = self.0.locked();
        if !state.is_leased() {
            return Err(note);
        }
        state.issued += 1;
        let number = state.issued;
        state.leases.insert(number, note);
        Ok(Ticket(number))
    }

    /// A loan, or the note back once the images are closing.
    pub fn lend(&self, note: N) -> Result<Ticket, N> {
        let mut state = self.0.locked();
        if state.is_closed {
            return Err(note);
        }
        state.issued += 1;
        let number = state.issued;
        state.loans.insert(number, note);
        Ok(Ticket(number))
    }

    pub fn surrender(&self, Ticket(number): Ticket) -> Option<LastLease> {
        let mut state = self.0.locked();
        let was_last =
            state.loans.remove(&number).is_none() && state.leases.remove(&number).is_some() && !state.is_leased();
        was_last.then_some(LastLease(()))
    }

    pub fn vacancy(&self) -> Option<Vacancy> {
        let state = self.0.locked();
        (!state.is_leased() && state.loans.is_empty()).then_some(Vacancy(state.issued))
    }

    /// Refuses all loans from now on, if there has been none at any time since `vacancy`.
    ///
    /// One that came and went could have run code that the audit has already looked past.
    pub fn close(&self, vacancy: Vacancy) -> bool {
        let mut state = self.0.locked();
        state.is_closed |= state.issued == vacancy.0;
        state.is_closed
    }

    pub fn lease_count(&self) -> usize {
        self.0.locked().leases.len()
    }

    /// The oldest `limit` of them.
    pub fn leases<T>(&self, limit: usize, view: impl FnMut(&N) -> T) -> Vec<T> {
        self.0.locked().leases.values().take(limit).map(view).collect()
    }

    pub fn loans<T>(&self, view: impl FnMut(&N) -> T) -> Vec<T> {
        self.0.locked().loans.values().map(view).collect()
    }
}
