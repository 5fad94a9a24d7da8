//! A set of addresses, as the kernel's calls add and remove them.

use std::collections::BTreeMap;
use std::ops::Range;

/// Disjoint ranges, from start to end.
#[derive(Default)]
pub(super) struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    pub fn insert(&mut self, range: Range<usize>) {
        self.remove(range.clone());
        if !range.is_empty() {
            self.0.insert(range.start, range.end);
        }
    }

    /// Returns the parts of `range` that were in the set.
    pub fn remove(&mut self, range: Range<usize>) -> Vec<Range<usize>> {
        let before_its_end = self.0.range(..range.end).rev().map(|(&start, &end)| start..end);
        let overlapping: Vec<_> =
            before_its_end.take_while(|held| held.end > range.start && !range.is_empty()).collect();
        let cut = |held: Range<usize>| {
            self.0.remove(&held.start);
            let rest = [held.start..range.start, range.end..held.end];
            self.0.extend(rest.into_iter().filter(|rest| !rest.is_empty()).map(|rest| (rest.start, rest.end)));
            held.start.max(range.start)..held.end.min(range.end)
        };
        overlapping.into_iter().map(cut).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|(start, end)| (end - start) as u64).sum()
    }

    /// # Safety
    ///
    /// The ranges are mappings that nothing uses any more.
    pub unsafe fn unmap_all(&mut self) {
        for (start, end) in std::mem::take(&mut self.0) {
            // SAFETY: the caller's promise.
            unsafe { libc::munmap(std::ptr::with_exposed_provenance_mut(start), end - start) };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Ranges;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_a_set_of_addresses(steps in prop::collection::vec((any::<bool>(), 0..40usize, 0..12usize), 0..40)) {
            let (mut ranges, mut model) = (Ranges::default(), BTreeSet::new());
            for (is_insert, start, length) in steps {
                let range = start..start + length;
                if is_insert {
                    ranges.insert(range.clone());
                    model.extend(range);
                } else {
                    let removed: BTreeSet<_> = ranges.remove(range.clone()).into_iter().flatten().collect();
                    prop_assert_eq!(removed, range.filter(|address| model.remove(address)).collect::<BTreeSet<_>>());
                }
                prop_assert!(ranges.0.iter().flat_map(|(&start, &end)| start..end).eq(model.iter().copied()));
            }
        }
    }
}
