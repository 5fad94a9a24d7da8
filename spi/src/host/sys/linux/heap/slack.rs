//! Decides when a heap gives free pages back, which the next batch would have to fault in again.

/// This much may always stay.
const KEPT: usize = 16 << 20;

/// A purge walks every free block, so it waits until at least this much more was freed.
const LEAST_FREED: usize = 256 << 10;

/// Bytes of the blocks that share mappings.
#[derive(Default)]
pub(super) struct Slack {
    in_use: usize,
    /// The most that was in use since the last purge.
    peak: usize,
    /// The most that was ever in use.
    touched: usize,
    /// An estimate of what the kernel has not been given back.
    resident: usize,
}

impl Slack {
    /// Notes that a block of `old` bytes now has `new`, and says whether to purge.
    ///
    /// That is each time the use halves, since blocks that are freed in any order leave whole pages only at the end.
    pub fn is_due_after(&mut self, old: usize, new: usize) -> bool {
        self.in_use = self.in_use - old + new;
        self.peak = self.peak.max(self.in_use);
        self.touched = self.touched.max(self.in_use);
        self.resident = self.resident.max(self.in_use);
        self.resident - self.in_use > KEPT && self.peak - self.in_use >= self.in_use.max(LEAST_FREED)
    }

    /// `free` is all that has no pages now, from this purge or an earlier one.
    pub fn purged(&mut self, free: usize) {
        self.peak = self.in_use;
        self.resident = self.touched.saturating_sub(free).max(self.in_use);
    }
}
