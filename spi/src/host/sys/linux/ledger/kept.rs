//! What pins an image, for good or until it is undone.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

use libc::pid_t;

use crate::fork::Mutex;
use crate::host::base::Root;
use crate::host::sys::linux::intercept::imports::Word;
use crate::host::sys::linux::intercept::side_effects::{LastingCall, still_there};
use crate::host::sys::linux::os::tasks::has_ended;

#[derive(Default)]
pub(crate) struct Kept {
    /// Without a lock, since a signal handler may make these calls. It has room for every distinct call that the wrappers record.
    lasting_calls: [(AtomicPtr<LastingCall>, AtomicUsize); 32],
    open: Mutex<BTreeSet<Open>>,
    /// For each thread that has a signal stack from the image, the one that it had before.
    stacks: Mutex<BTreeMap<pid_t, Word>>,
}

/// Something that the image can undo.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Open {
    pub subject: Subject,
    pub advice: &'static str,
    pub function: &'static str,
    /// Where that function returned to.
    pub caller: Word,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Log,
    Object(Word),
    Timer(Word),
}

fn read(slot: &AtomicPtr<LastingCall>) -> Option<&'static LastingCall> {
    // SAFETY: `record_lasting` stores only references that last for ever.
    unsafe { slot.load(SeqCst).as_ref() }
}

impl Kept {
    pub fn record_lasting(&self, lasting: &'static LastingCall, caller: Word) {
        let has_it = |(slot, _): &&(AtomicPtr<LastingCall>, _)| {
            _ = slot.compare_exchange(null_mut(), std::ptr::from_ref(lasting).cast_mut(), SeqCst, SeqCst);
            read(slot).is_some_and(|held| (held.0, held.1) == (lasting.0, lasting.1))
        };
        if let Some((_, last_caller)) = self.lasting_calls.iter().find(has_it) {
            last_caller.store(caller, SeqCst);
        }
    }

    /// Each with the place that its last call returned to.
    pub fn lasting_calls(&self) -> impl Iterator<Item = (&'static LastingCall, Word)> {
        self.lasting_calls
            .iter()
            .map_while(|(slot, caller)| Some((read(slot)?, caller.load(SeqCst))))
    }

    /// The roots that the image, or a thread's end, can remove.
    pub fn roots(&self, connector: &str, library_at: impl Fn(Word) -> Option<String>) -> Vec<Root> {
        let open = self.open.locked().clone();
        let objects = open
            .into_iter()
            .map(|open| still_there(connector, open.function, library_at(open.caller), open.advice));
        let has_stack = self.stacks.locked().keys().any(|&thread| !has_ended(thread));
        let advice = "put the earlier signal stack back before the call returns";
        objects
            .chain(has_stack.then(|| still_there(connector, "sigaltstack", None, advice)))
            .collect()
    }

    /// Whether it has a root that only the image's own code can remove.
    pub fn has_open(&self) -> bool {
        !self.open.locked().is_empty()
    }

    pub fn has(&self, subject: Subject) -> bool {
        self.open.locked().iter().any(|entry| entry.subject == subject)
    }

    pub fn add(&self, open: Open) {
        self.open.locked().insert(open);
    }

    pub fn remove(&self, subject: Subject) {
        self.open.locked().retain(|entry| entry.subject != subject);
    }

    /// Notes that `thread`'s signal stack was at `before` and is at `after`. Zero is none.
    pub fn exchange_stack(&self, thread: pid_t, before: Word, after: Word) {
        let mut stacks = self.stacks.locked();
        stacks.retain(|&thread, _| !has_ended(thread));
        if [0, *stacks.entry(thread).or_insert(before)].contains(&after) {
            stacks.remove(&thread);
        }
    }
}
