//! A set of addresses, as the kernel's calls add and remove them.

use std::ops::Range;

use allocator_api2::alloc::{Allocator, Global};
use allocator_api2::vec::Vec;

/// In order, and no two touch. It takes an allocator, since a signal handler may map memory.
pub(crate) struct Ranges<A: Allocator = Global>(Vec<Range<usize>, A>);

impl<A: Allocator + Default> Default for Ranges<A> {
    fn default() -> Self {
        Self(Vec::new_in(A::default()))
    }
}

impl<A: Allocator> Ranges<A> {
    pub fn insert(&mut self, mut range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        let first = self.0.partition_point(|held| held.end < range.start);
        let last = self.0.partition_point(|held| held.start <= range.end);
        for held in self.0.drain(first..last) {
            range = range.start.min(held.start)..range.end.max(held.end);
        }
        self.0.insert(first, range);
    }

    pub fn remove(&mut self, range: Range<usize>) {
        let places = self.places(&range);
        let Some((first, last)) = self.0[places.clone()].first().zip(self.0[places.clone()].last()) else {
            return;
        };
        let rests = [first.start..range.start, range.end..last.end];
        self.0.drain(places);
        for rest in rests {
            self.insert(rest);
        }
    }

    /// The parts of `range` that are in the set.
    pub fn within(&self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.0[self.places(&range)]
            .iter()
            .map(move |held| held.start.max(range.start)..held.end.min(range.end))
    }

    pub fn overlaps(&self, range: Range<usize>) -> bool {
        !self.places(&range).is_empty()
    }

    /// The first part of `range` that is not in the set.
    pub fn first_gap(&self, range: Range<usize>) -> Option<Range<usize>> {
        let mut held = self.within(range.clone()).peekable();
        let start = held
            .next_if(|held| held.start == range.start)
            .map_or(range.start, |held| held.end);
        Some(start..held.next().map_or(range.end, |held| held.start)).filter(|gap| !gap.is_empty())
    }

    /// Makes sure that this many changes will not allocate, if it can.
    pub fn reserve(&mut self, changes: usize) {
        _ = self.0.try_reserve(changes);
    }

    pub fn all(&self) -> &[Range<usize>] {
        &self.0
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|range| range.len() as u64).sum()
    }

    /// # Safety
    ///
    /// The ranges are mappings that nothing uses any more.
    pub unsafe fn unmap_all(&mut self) {
        for range in self.0.drain(..) {
            // SAFETY: the caller's promise.
            unsafe { super::pages::unmap(&range) };
        }
    }

    /// Where in the list the ranges that overlap `range` are.
    fn places(&self, range: &Range<usize>) -> Range<usize> {
        if range.is_empty() {
            return 0..0;
        }
        self.0.partition_point(|held| held.end <= range.start)..self.0.partition_point(|held| held.start < range.end)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Ranges;
    use crate::host::sys::linux::os::signal_safe::Kernel;

    proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn it_agrees_with_a_set_of_addresses(steps in prop::collection::vec((any::<bool>(), 0..40usize, 0..12usize), 0..40)) {
        let mut ranges = Ranges::<Kernel>::default();
        let mut model = BTreeSet::new();
        for (is_insert, start, length) in steps {
            let range = start..start + length;
            if is_insert {
                ranges.insert(range.clone());
                model.extend(range);
            } else {
                prop_assert_eq!(ranges.first_gap(range.clone()).map(|gap| gap.start), range.clone().find(|address| !model.contains(address)));
                let removed: BTreeSet<_> = ranges.within(range.clone()).flatten().collect();
                ranges.remove(range.clone());
                prop_assert_eq!(removed, range.filter(|address| model.remove(address)).collect::<BTreeSet<_>>());
            }
            prop_assert!(ranges.0.iter().cloned().flatten().eq(model.iter().copied()));
        }
    }
    }
}
