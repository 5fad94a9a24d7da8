//! The signal masks that an image has changed, on threads that may outlive it.

use libc::pid_t;

use crate::host::sys::linux::os::signal_safe::{PageVec, SignalSafe};
use crate::host::sys::linux::os::tasks::{blocked_signals, has_ended, this_thread};

#[derive(Default)]
pub(crate) struct Masks(SignalSafe<PageVec<Change>>);

/// Sets of signals have the first in their lowest bit.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    thread: pid_t,
    /// The signals that it has blocked or unblocked, and not put back.
    signals: u64,
    /// The mask that it left.
    mask: u64,
}

impl Change {
    /// Those of its signals that `mask` still has as it left them.
    fn left_in(self, mask: u64) -> u64 {
        self.signals & !(self.mask ^ mask)
    }
}

impl Masks {
    /// Notes that this thread's mask was `before` a call of the image's, and is `after`.
    pub fn note(&self, before: u64, after: u64) {
        let thread = this_thread();
        let mut changes = self.0.locked();
        let earlier = changes
            .iter()
            .position(|change| change.thread == thread)
            .map(|at| changes.swap_remove(at));
        // The end of a signal handler puts a mask back unseen.
        let still_changed = earlier.map_or(0, |earlier| earlier.left_in(before));
        let changed_now = before ^ after;
        // A signal that has changed twice is as it was.
        let signals = still_changed ^ changed_now;
        if changes.len() == changes.capacity() {
            changes.retain(|change| !has_ended(change.thread));
        }
        if signals != 0 {
            changes.push(Change {
                thread,
                signals,
                mask: after,
            });
        }
    }

    /// Whether the kernel says that a thread other than the image's own still has one of its changes.
    pub fn is_any_left(&self, is_own: impl Fn(pid_t) -> bool) -> bool {
        let changes = self
            .0
            .locked_if_used()
            .map(|changes| changes.clone())
            .unwrap_or_default();
        let is_left = |change: Change| blocked_signals(change.thread).is_some_and(|mask| change.left_in(mask) != 0);
        changes.into_iter().filter(|change| !is_own(change.thread)).any(is_left)
    }
}
