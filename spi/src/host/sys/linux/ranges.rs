//! A set of addresses, as the kernel's calls add and remove them.

use std::ops::Range;

use rangemap::RangeSet;

/// Unlike a `RangeSet`, it takes empty ranges.
#[derive(Default)]
pub(super) struct Ranges(RangeSet<usize>);

impl Ranges {
    pub fn insert(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.0.insert(range);
        }
    }

    /// Returns the parts of `range` that were in the set.
    pub fn remove(&mut self, range: Range<usize>) -> Vec<Range<usize>> {
        if range.is_empty() {
            return Vec::new();
        }
        let parts =
            self.0.overlapping(&range).map(|held| held.start.max(range.start)..held.end.min(range.end)).collect();
        self.0.remove(range);
        parts
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|range| range.len() as u64).sum()
    }

    /// # Safety
    ///
    /// The ranges are mappings that nothing uses any more.
    pub unsafe fn unmap_all(&mut self) {
        for Range { start, end } in std::mem::take(&mut self.0) {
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
                prop_assert!(ranges.0.iter().cloned().flatten().eq(model.iter().copied()));
            }
        }
    }
}
