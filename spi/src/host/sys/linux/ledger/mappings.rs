//! Memory mappings, and what the image did to pages that are not in one of its own.

use std::ops::Range;

use crate::host::sys::linux::os::pages::{halves, has_hole, renew, reserve, whole_pages};
use crate::host::sys::linux::os::ranges::Ranges;
use crate::host::sys::linux::os::signal_safe::{Kernel, SignalSafe};
use crate::host::sys::linux::os::thread_state::errno;

pub(crate) type Mappings = SignalSafe<Pages>;

#[derive(Default)]
pub(crate) struct Pages {
    pub own: Ranges<Kernel>,
    /// Others' pages that it protected, locked, advised on or mapped over. A `malloc` block's matter.
    altered: Ranges<Kernel>,
    /// Others' pages that it unmapped.
    punched: Ranges<Kernel>,
}

impl Pages {
    /// Grows the lists ahead of need. If one grew between an unmapping and a fixed mapping, its new
    /// pages could land in the hole that the image means to use.
    pub fn make_room(&mut self) {
        for list in [&mut self.own, &mut self.altered, &mut self.punched] {
            list.reserve(64);
        }
    }

    /// Call it before a fixed mapping. What that replaces stays its owner's, and the rest is the image's.
    pub fn claim(&mut self, mut range: Range<usize>) {
        while let Some(gap) = self.own.first_gap(range.clone()) {
            range.start = gap.end;
            self.claim_gap(gap);
        }
    }

    fn claim_gap(&mut self, gap: Range<usize>) {
        if reserve(&gap) {
            self.own.insert(gap);
        } else if errno() != libc::EEXIST {
            // The kernel will refuse the image's call too.
        } else if let Some(halves) = halves(&gap)
            && has_hole(&gap)
        {
            for half in halves {
                self.claim_gap(half);
            }
        } else {
            self.altered.insert(gap);
        }
    }

    pub fn note_altered(&mut self, range: Range<usize>) {
        if self.own.first_gap(range.clone()).is_some() {
            self.altered.insert(range);
        }
    }

    /// Call it before unmapping. Memory that is not mapped at all is nobody's.
    pub fn is_others(&self, range: &Range<usize>) -> bool {
        !self.own.overlaps(range.clone()) && !has_hole(range)
    }

    pub fn note_unmapped(&mut self, range: Range<usize>, is_others: bool) {
        if is_others {
            self.punched.insert(range.clone());
        }
        self.own.remove(range);
    }

    /// Whether some page of `range` may not be ordinary memory any more.
    pub fn has_altered(&self, range: Range<usize>) -> bool {
        self.altered.overlaps(range.clone()) || self.punched.overlaps(range)
    }

    /// The holes that it made in others' mappings, which anyone may have filled since.
    pub fn punched(&self) -> &Ranges<Kernel> {
        &self.punched
    }

    /// Makes a block's pages what `malloc`'s next caller expects, and returns whether it could.
    ///
    /// # Safety
    ///
    /// It is a live block, whose content nobody needs.
    pub unsafe fn restore(&self, block: &Range<usize>) -> bool {
        // SAFETY: the caller's promise.
        self.altered
            .within(whole_pages(block))
            .all(|pages| unsafe { renew(&pages) })
    }
}
