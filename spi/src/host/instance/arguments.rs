//! The objects that an image passes to the host, for as long as that call lasts.
//!
//! What the host holds is a lease. But a job's hooks are what cancels its calls, so they must not wait for the
//! arguments of those. An argument is therefore a loan, and becomes a lease if the host keeps it past the call.

use std::cell::Cell;
use std::sync::Arc;

use crate::fork::Mutex;
use crate::host::base::counter::{Counter, Hold, Note, Origin};
use crate::interface::Companion;

thread_local! {
    /// Those of the call whose arguments this thread is receiving, or null.
    static RECEIVING: Cell<*mut Arguments> = const { Cell::new(std::ptr::null_mut()) };
}

/// The objects among one call's arguments. Dropping it says that the call has ended.
#[derive(Default)]
pub(crate) struct Arguments {
    objects: Vec<Arc<Argument>>,
    /// The loaders that the first of them came from, once the call is being polled.
    callers: Option<Vec<Arc<Counter>>>,
    /// How many were left when those that the host had dropped were last taken out.
    in_use: usize,
}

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
        let mut arguments = Self::default();
        let received = arguments.receiving(receive);
        let has_any = !arguments.objects.is_empty();
        (received, has_any.then_some(arguments))
    }

    #[inline]
    fn receiving<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Restore(*mut Arguments);
        impl Drop for Restore {
            fn drop(&mut self) {
                RECEIVING.set(self.0);
            }
        }
        let _restore = Restore(RECEIVING.replace(self));
        work()
    }

    /// Adds an object of the loader with this `counter` to those that this thread is collecting, if it is.
    pub(super) fn add(counter: &Arc<Counter>, argument: impl FnOnce() -> Arc<Argument>) {
        // SAFETY: `receiving` is further up this thread's stack, and does not touch them meanwhile.
        let Some(arguments) = (unsafe { RECEIVING.get().as_mut() }) else {
            return;
        };
        // What the host takes from another job during a poll is a lease as usual.
        let is_callers = |callers: &Vec<Arc<Counter>>| callers.iter().any(|caller| Arc::ptr_eq(caller, counter));
        if arguments.callers.as_ref().is_none_or(is_callers) {
            let argument = argument();
            argument.uses.locked().calls += 1;
            arguments.objects.push(argument);
        }
    }
}

/// The items of a stream among the arguments, and the results of a handle, are arguments too.
impl Companion for Arguments {
    fn during(&mut self, poll: &mut dyn FnMut()) {
        self.callers
            .get_or_insert_with(|| self.objects.iter().map(|object| object.counter.clone()).collect());
        self.receiving(poll);
        if self.objects.len() >= 2 * self.in_use.max(8) {
            // A long upload would otherwise keep a record of each of its chunks.
            for object in self.objects.extract_if(.., |object| object.uses.locked().loans == 0) {
                object.end_call();
            }
            self.in_use = self.objects.len();
        }
    }
}

impl Drop for Arguments {
    fn drop(&mut self) {
        for object in &self.objects {
            object.end_call();
        }
    }
}

impl Argument {
    pub fn new(counter: Arc<Counter>, origin: Arc<Origin>, received_at: String) -> Arc<Self> {
        Arc::new(Self {
            counter,
            origin,
            received_at,
            uses: Mutex::default(),
        })
    }

    fn end_call(&self) {
        let mut uses = self.uses.locked();
        uses.calls = uses.calls.saturating_sub(1);
        if uses.calls == 0 && uses.loans > 0 && uses.lease.is_none() {
            let origin = self.origin.clone();
            let taken_at = self.received_at.clone();
            uses.lease = self
                .counter
                .lease(Note::Object {
                    origin,
                    holder: None,
                    taken_at,
                })
                .ok();
        }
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
