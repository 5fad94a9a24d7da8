//! Bounds what the spans of a guest make the host's subscriber keep.
//!
//! A subscriber keeps a span's fields, and all that is recorded later, until the span and its children are closed. It may
//! close a chain of parents by recursion.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MAX_BYTES: usize = 64 << 20;
/// So that a span which is recorded in for each row leaves room for the others.
const MAX_BYTES_OF_A_SPAN: usize = 4 << 20;
const MAX_DEPTH: usize = 100;

/// What a subscriber spends on a span that has no field.
const BYTES_OF_A_SPAN: usize = 1024;

#[derive(Default)]
pub(crate) struct SpanBudget {
    open: HashMap<u64, Arc<Share>>,
    spent: Arc<AtomicUsize>,
    has_refused: bool,
}

/// One span's part of the budget, which it has for as long as the subscriber has the span.
struct Share {
    spent: Arc<AtomicUsize>,
    bytes: AtomicUsize,
    /// The longest name of its fields, which a subscriber may write again with each value.
    name_bytes: usize,
    depth: usize,
    _parent: Option<Arc<Share>>,
}

impl SpanBudget {
    /// Whether the span may be opened, with values of these sizes.
    pub fn open(&mut self, id: u64, parent: u64, name_bytes: usize, values: &[usize]) -> bool {
        let parent = self.open.get(&parent).cloned();
        let share = Share {
            spent: self.spent.clone(),
            bytes: AtomicUsize::new(0),
            name_bytes,
            depth: parent.as_ref().map_or(1, |parent| parent.depth + 1),
            _parent: parent,
        };
        let is_new = !self.open.contains_key(&id);
        let is_allowed = is_new && share.depth <= MAX_DEPTH && share.grow(BYTES_OF_A_SPAN + share.cost_of(values));
        if is_allowed {
            self.open.insert(id, Arc::new(share));
        }
        is_allowed
    }

    /// Whether values of these sizes may be recorded in the span.
    pub fn record(&mut self, id: u64, values: &[usize]) -> bool {
        self.open
            .get(&id)
            .is_some_and(|share| share.grow(share.cost_of(values)))
    }

    /// Returns whether it is the first.
    pub fn note_refusal(&mut self) -> bool {
        !std::mem::replace(&mut self.has_refused, true)
    }

    pub fn close(&mut self, id: u64) {
        self.open.remove(&id);
    }
}

impl Share {
    fn cost_of(&self, values: &[usize]) -> usize {
        values.iter().map(|bytes| self.name_bytes + bytes).sum()
    }

    fn grow(&self, bytes: usize) -> bool {
        let fits =
            self.bytes.load(Relaxed) + bytes <= MAX_BYTES_OF_A_SPAN && self.spent.load(Relaxed) + bytes <= MAX_BYTES;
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

    const LARGE: [usize; 1] = [MAX_BYTES_OF_A_SPAN - BYTES_OF_A_SPAN];

    #[test]
    fn a_closed_span_counts_for_as_long_as_it_has_a_child() {
        let mut budget = SpanBudget::default();
        let last = (MAX_BYTES / MAX_BYTES_OF_A_SPAN) as u64;
        for id in 1..=last {
            assert!(budget.open(id, id - 1, 0, &LARGE));
            budget.close(id - 1);
        }
        assert!(!budget.open(100, 0, 0, &[]));
        budget.close(last);
        assert!(budget.open(100, 0, 0, &LARGE));
    }

    #[test]
    fn a_span_that_is_open_is_not_opened_again_and_one_that_is_full_stops_no_other() {
        let mut budget = SpanBudget::default();
        assert!(budget.open(1, 0, 0, &LARGE));
        assert_eq!([budget.open(1, 0, 0, &[]), budget.record(1, &[1])], [false; 2]);
        assert!(budget.open(2, 1, 0, &LARGE));
    }
}
