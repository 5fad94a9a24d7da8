//! Bounds what the spans of a guest make the host's subscriber keep. No real connector comes near these limits.
//!
//! A subscriber keeps a span's fields, and all that is recorded later, until the span and its children are closed. It may
//! close a chain of parents by recursion.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 100;

/// What a subscriber spends on a span that has no field.
const BYTES_OF_A_SPAN: usize = 1024;

#[derive(Default)]
pub(crate) struct SpanBudget {
    open: HashMap<u64, Arc<Share>>,
    spent: Arc<AtomicUsize>,
}

/// One span's part of the budget, which it has for as long as the subscriber has the span.
struct Share {
    spent: Arc<AtomicUsize>,
    bytes: AtomicUsize,
    depth: usize,
    _parent: Option<Arc<Share>>,
}

impl SpanBudget {
    /// Whether the span may be opened, with fields of so many bytes.
    pub fn open(&mut self, id: u64, parent: u64, bytes: usize) -> bool {
        let parent = self.open.get(&parent).cloned();
        let share = Share {
            spent: self.spent.clone(),
            bytes: AtomicUsize::new(0),
            depth: parent.as_ref().map_or(1, |parent| parent.depth + 1),
            _parent: parent,
        };
        let is_allowed = share.depth <= MAX_DEPTH && share.grow(BYTES_OF_A_SPAN + bytes);
        if is_allowed {
            self.open.insert(id, Arc::new(share));
        }
        is_allowed
    }

    /// Whether so many more bytes may be recorded in the span.
    pub fn record(&mut self, id: u64, bytes: usize) -> bool {
        self.open.get(&id).is_some_and(|share| share.grow(bytes))
    }

    pub fn close(&mut self, id: u64) {
        self.open.remove(&id);
    }
}

impl Share {
    fn grow(&self, bytes: usize) -> bool {
        let fits = self.spent.load(Relaxed) + bytes <= MAX_BYTES;
        if fits {
            self.spent.fetch_add(bytes, Relaxed);
            self.bytes.fetch_add(bytes, Relaxed);
        }
        fits
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.spent.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_closed_span_counts_for_as_long_as_it_has_a_child() {
        let mut budget = SpanBudget::default();
        assert!(budget.open(1, 0, MAX_BYTES / 2) && budget.open(2, 1, 0));
        budget.close(1);
        assert!(!budget.record(2, MAX_BYTES / 2) && !budget.open(3, 0, MAX_BYTES / 2));
        budget.close(2);
        assert!(budget.open(3, 0, MAX_BYTES / 2));
    }
}
