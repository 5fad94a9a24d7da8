//! What pins an image, for good or until it is undone.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::host::base::Root;
use crate::host::base::sync::Lock;
use crate::host::sys::linux::effect::Effect;
use crate::host::sys::linux::imports::Word;

/// Each entry is what it concerns, its effect, and the call that made it.
#[derive(Default)]
pub(crate) struct Kept(Mutex<BTreeSet<(Subject, Effect, &'static str)>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Process,
    Log,
    Object(Word),
    Timer(Word),
    SignalStack(libc::pid_t),
}

impl Kept {
    pub fn roots(&self, connector: &str) -> Vec<Root> {
        self.0.locked().iter().map(|&(_, effect, function)| effect.root(connector, function)).collect()
    }

    pub(crate) fn has(&self, object: Word) -> bool {
        self.0.locked().iter().any(|entry| entry.0 == Subject::Object(object))
    }

    pub(crate) fn forget(&self, object: Word) {
        self.remove(Subject::Object(object));
    }

    pub fn add(&self, subject: Subject, effect: Effect, function: &'static str) {
        self.0.locked().insert((subject, effect, function));
    }

    pub fn remove(&self, subject: Subject) {
        self.0.locked().retain(|entry| entry.0 != subject);
    }
}
