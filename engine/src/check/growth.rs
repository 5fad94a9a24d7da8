//! Tells a leak from an allocator that is still warming up.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Footprint;

/// Something that grew with the cycles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Leak {
    /// `threads`, `descriptors`, `images`, `pthread keys`, `mappings`, `resident bytes` or `virtual bytes`.
    pub resource: String,
    /// How much it grew in each cycle.
    pub per_cycle: f64,
}

/// The process after some cycle.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Sample {
    pub cycle: u64,
    pub footprint: Footprint,
    pub free_keys: u64,
    /// Whether a parent or a shared library is loaded, which may keep a pool of threads or connections.
    pub has_lasting_code: bool,
    pub has_go: bool,
}

const WINDOWS: u64 = 8;

/// The cycle after which the first sample is taken. Before it, as many loaders overlap as ever will.
pub(super) fn warm_up(cycles: u64, overlap: u64) -> u64 {
    (cycles / 10).max((cycles / 2).min(overlap.saturating_add(1))).max(1)
}

/// Whether to take a sample after `cycle` of `cycles`: past the warm-up, at even steps back from the end.
pub(super) fn is_sampled(cycle: u64, cycles: u64, warm_up: u64) -> bool {
    let step = ((cycles - warm_up) / WINDOWS).max(1);
    cycle >= warm_up && (cycles - cycle).is_multiple_of(step)
}

pub(super) fn leaks(samples: &[Sample]) -> Vec<Leak> {
    let [first, .., last] = samples else { return Vec::new() };
    let cycles = (last.cycle - first.cycle) as f64;
    let leak = |resource: &str, per_cycle| Leak { resource: resource.to_owned(), per_cycle };
    type Read = fn(&Sample) -> f64;

    // These are exact, so any rise counts.
    let counted: [(_, Read); 4] = [
        ("threads", |sample| sample.footprint.threads as f64),
        ("descriptors", |sample| (sample.footprint.descriptors + sample.footprint.copies) as f64),
        ("images", |sample| sample.footprint.images as f64),
        ("pthread keys", |sample| -(sample.free_keys as f64)),
    ];
    let counted = counted.into_iter().map(|(name, read)| leak(name, (read(last) - read(first)) / cycles));

    // These rise in steps as glibc adds an arena or caches a stack. A leak shows in most windows,
    // and adds up to more than such noise.
    // Go's runtime goes on touching new pages of its own for thousands of cycles, about half a megabyte in all.
    let resident_noise = if last.has_go { 2048.0 } else { 192.0 } * 1024.0;
    let measured: [(_, Read, f64); 3] = [
        ("mappings", |sample| sample.footprint.mappings as f64, 16.0),
        ("resident bytes", |sample| sample.footprint.resident_bytes as f64, resident_noise),
        ("virtual bytes", |sample| sample.footprint.virtual_bytes as f64, 1024.0 * 1024.0),
    ];
    let measured = measured.into_iter().filter(|_| can_judge_memory(samples)).filter_map(|(name, read, noise)| {
        let mut rates: Vec<_> =
            samples.array_windows().map(|[a, b]| (read(b) - read(a)) / (b.cycle - a.cycle) as f64).collect();
        rates.sort_by(f64::total_cmp);
        let median = rates[(rates.len() - 1) / 2];
        (median * cycles > noise).then(|| leak(name, median))
    });
    let is_pool = |leak: &Leak| pools(samples).iter().any(|&(resource, _)| resource == leak.resource);
    counted.filter(|leak| leak.per_cycle > 0.0 && !is_pool(leak)).chain(measured).collect()
}

/// The resources that have risen as a pool's do while it fills, and by how much: little, and in few windows.
pub(super) fn pools(samples: &[Sample]) -> Vec<(&'static str, u64)> {
    const FEW: u64 = 8;
    let [first, .., last] = samples else { return Vec::new() };
    let growth = |resource, read: fn(&Footprint) -> u64| {
        let added = read(&last.footprint).saturating_sub(read(&first.footprint));
        let rises = samples.array_windows().filter(|[a, b]| read(&b.footprint) > read(&a.footprint)).count();
        (last.has_lasting_code && (1..=FEW).contains(&added) && rises * 2 < samples.len()).then_some((resource, added))
    };
    let threads = growth("threads", |footprint| footprint.threads);
    let descriptors = growth("descriptors", |footprint| footprint.descriptors);
    threads.into_iter().chain(descriptors).collect()
}

/// A run with too few windows is all warm-up.
pub(super) fn can_judge_memory(samples: &[Sample]) -> bool {
    samples.len() as u64 > WINDOWS
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = if self.per_cycle < 10.0 { 3 } else { 0 };
        write!(f, "the process gains {:.places$} {} in each cycle", self.per_cycle, self.resource)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resident(bytes: impl Fn(u64) -> u64) -> Vec<Leak> {
        let sample = |cycle| Sample {
            cycle,
            footprint: Footprint { resident_bytes: bytes(cycle), ..Footprint::default() },
            free_keys: 9,
            has_lasting_code: false,
            has_go: false,
        };
        leaks(&(1..=1100).filter(|&cycle| is_sampled(cycle, 1100, 110)).map(sample).collect::<Vec<_>>())
    }

    fn leaks_threads(has_lasting_code: bool, threads: impl Fn(u64) -> u64) -> bool {
        let sample = |cycle| {
            let footprint = Footprint { threads: threads(cycle), ..Footprint::default() };
            Sample { cycle, footprint, free_keys: 9, has_lasting_code, has_go: false }
        };
        !leaks(&(1..=1100).filter(|&cycle| is_sampled(cycle, 1100, 110)).map(sample).collect::<Vec<_>>()).is_empty()
    }

    #[test]
    fn only_lasting_code_may_add_a_thread_and_only_now_and_then() {
        assert!(!leaks_threads(true, |cycle| cycle / 500));
        assert!(leaks_threads(false, |cycle| cycle / 500));
        assert!(leaks_threads(true, |cycle| cycle / 150));
        assert!(leaks_threads(true, |cycle| cycle / 600 * 20));
    }

    #[test]
    fn a_steady_rise_is_a_leak_and_a_step_is_not() {
        assert_eq!(resident(|cycle| cycle * 512), [Leak { resource: "resident bytes".to_owned(), per_cycle: 512.0 }]);
        assert_eq!(resident(|cycle| if cycle > 600 { 64 << 20 } else { 0 }), []);
    }
}
