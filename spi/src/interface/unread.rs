//! Which additions of a `&mut` argument the callee did not know, and so will not send back.
//!
//! The callee may be older than this code, so it is not asked. Each addition is freed by its sender's function,
//! which sees whether the callee has taken the content.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use crate::fork::Mutex;

/// For the additions of one type, and an index among them: in how many values it was not read.
#[derive(Default)]
pub(super) struct Unread(Mutex<BTreeMap<(TypeId, usize), usize>>);

enum Phase {
    Idle,
    /// An argument is being lowered. It gets a record with its first addition.
    Sending(Option<Arc<Unread>>),
    Returning(Arc<Unread>),
}

thread_local! {
    /// Without a destructor, since it is idle between calls.
    static PHASE: ManuallyDrop<RefCell<Phase>> = const { ManuallyDrop::new(RefCell::new(Phase::Idle)) };
}

/// Puts the outer phase back, also after a panic.
struct Outer(Phase);

impl Drop for Outer {
    fn drop(&mut self) {
        enter(std::mem::replace(&mut self.0, Phase::Idle));
    }
}

fn enter(phase: Phase) -> Phase {
    PHASE.with(|current| current.replace(phase))
}

impl Unread {
    /// Runs `lower`, and returns the record for its additions if it had any.
    pub fn sending<T>(lower: impl FnOnce() -> T) -> (T, Option<Arc<Self>>) {
        let _outer = Outer(enter(Phase::Sending(None)));
        let wire = lower();
        match enter(Phase::Idle) {
            Phase::Sending(unread) => (wire, unread),
            _ => (wire, None),
        }
    }

    /// Runs `lift`, for the argument on its way back.
    pub fn returning<T>(self: Arc<Self>, lift: impl FnOnce() -> T) -> T {
        let _outer = Outer(enter(Phase::Returning(self)));
        lift()
    }

    /// The record of the argument that this thread is lowering, if it is.
    pub fn of_sent() -> Option<Arc<Self>> {
        PHASE.with(|phase| match &mut *phase.borrow_mut() {
            Phase::Sending(unread) => Some(unread.get_or_insert_default().clone()),
            _ => None,
        })
    }

    /// What the callee did not know of these additions, if this thread is taking an argument back.
    ///
    /// Each is an index, and the number of values that had it.
    pub fn of_returned(additions: TypeId) -> Vec<(usize, usize)> {
        PHASE.with(|phase| match &*phase.borrow() {
            Phase::Returning(unread) => unread
                .0
                .locked()
                .range((additions, 0)..=(additions, usize::MAX))
                .map(|(&(_, index), &count)| (index, count))
                .collect(),
            _ => Vec::new(),
        })
    }

    pub fn add(&self, addition: (TypeId, usize)) {
        *self.0.locked().entry(addition).or_default() += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.0.locked().is_empty()
    }
}
