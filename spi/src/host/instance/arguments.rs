//! The objects that an image passes to the host, for as long as that call lasts.
//!
//! What the host holds is a lease. But a job's hooks are what cancels its calls, so they must not wait for the
//! arguments of those. An argument is therefore a loan, and becomes a lease if the host keeps it past the call.

use std::cell::Cell;
use std::sync::Arc;

use crate::fork::Mutex;
use crate::host::base::counter::{Counter, Hold, Note, Origin};

thread_local! {
    /// Those of the call whose arguments this thread is receiving, or null.
    static RECEIVING: Cell<*mut Arguments> = const { Cell::new(std::ptr::null_mut()) };
}

/// The objects among one call's arguments. Dropping it says that the call has ended.
#[derive(Default)]
pub(crate) struct Arguments(Vec<Arc<Argument>>);

/// An object that has been an argument.
pub(super) struct Argument {
    counter: Arc<Counter>,
    origin: Arc<Origin>,
    received_at: String,
    uses: Mutex<Uses>,
}

#[derive(Default)]
struct Uses {
    calls: usize,
    /// The host's handles that are loans because of those calls.
    loans: usize,
    /// Stands for all of those that have outlasted the calls.
    lease: Option<Hold>,
}

/// One of those handles.
pub(super) struct ArgumentLoan(Arc<Argument>);

impl Arguments {
    /// Runs `receive`, and returns the objects of images that it has given to the host.
    #[inline]
    pub fn collect<T>(receive: impl FnOnce() -> T) -> (T, Option<Self>) {
        struct Restore(*mut Arguments);
        impl Drop for Restore {
            fn drop(&mut self) {
                RECEIVING.set(self.0);
            }
        }

        let mut arguments = Self::default();
        let restore = Restore(RECEIVING.replace(&raw mut arguments));
        let received = receive();
        drop(restore);
        (received, (!arguments.0.is_empty()).then_some(arguments))
    }

    /// Adds an object to those that this thread is collecting, if it is.
    pub(super) fn add(argument: impl FnOnce() -> Arc<Argument>) {
        // SAFETY: `collect` is further up this thread's stack, and does not touch them meanwhile.
        if let Some(arguments) = unsafe { RECEIVING.get().as_mut() } {
            let argument = argument();
            argument.uses.locked().calls += 1;
            arguments.0.push(argument);
        }
    }
}

impl Drop for Arguments {
    fn drop(&mut self) {
        for argument in &self.0 {
            let mut uses = argument.uses.locked();
            uses.calls = uses.calls.saturating_sub(1);
            if uses.calls == 0 && uses.loans > 0 && uses.lease.is_none() {
                let (origin, taken_at) = (argument.origin.clone(), argument.received_at.clone());
                uses.lease = argument.counter.lease(Note::Object { origin, holder: None, taken_at }).ok();
            }
        }
    }
}

impl Argument {
    pub fn new(counter: Arc<Counter>, origin: Arc<Origin>, received_at: String) -> Arc<Self> {
        Arc::new(Self { counter, origin, received_at, uses: Mutex::default() })
    }

    /// `None` unless it is an argument now.
    pub fn lend(self: &Arc<Self>) -> Option<ArgumentLoan> {
        let mut uses = self.uses.locked();
        if uses.calls == 0 {
            return None;
        }
        uses.loans += 1;
        Some(ArgumentLoan(self.clone()))
    }
}

impl Drop for ArgumentLoan {
    fn drop(&mut self) {
        let mut uses = self.0.uses.locked();
        uses.loans = uses.loans.saturating_sub(1);
        let lease = if uses.loans == 0 { uses.lease.take() } else { None };
        // Ending the last lease may run the hooks.
        drop(uses);
        drop(lease);
    }
}
