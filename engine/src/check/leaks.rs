//! Tells a leak from an allocator that is still warming up.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Footprint;
use crate::growth::{self, Finding, Limit, Measure, Resource};

/// Something that grew with the cycles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Leak {
    /// `threads`, `descriptors`, `images`, `pthread keys`, `mappings`, `resident bytes` or `virtual bytes`.
    pub resource: String,
    /// How much it grew in each cycle.
    pub per_cycle: f64,
}

/// The process after some cycle, and what it has loaded.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Reading {
    pub sample: growth::Sample,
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

pub(super) fn leaks(readings: &[Reading]) -> Vec<Leak> {
    let exact = |resource| Limit {
        resource,
        measure: Measure::Ends,
        budget: 0.0,
        noise: 0.0,
    };
    let counted = [
        Resource::Threads,
        Resource::DescriptorsAndCopies,
        Resource::Images,
        Resource::Keys,
    ];
    let mut limits = counted.map(exact).to_vec();
    for (pool, _) in pools(readings) {
        limits.retain(|limit| limit.resource.name() != pool);
    }
    if can_judge_memory(readings) {
        // Go's runtime goes on touching new pages of its own for thousands of cycles, about half a megabyte in all.
        let has_go = readings.last().is_some_and(|last| last.has_go);
        let resident_noise = if has_go { 2048.0 } else { 192.0 } * 1024.0;
        let steady = |resource, noise| Limit {
            resource,
            measure: Measure::Steady,
            budget: 0.0,
            noise,
        };
        limits.push(steady(Resource::Mappings, 16.0));
        limits.push(steady(Resource::ResidentBytes, resident_noise));
        limits.push(steady(Resource::VirtualBytes, 1024.0 * 1024.0));
    }

    let samples: Vec<_> = readings.iter().map(|reading| reading.sample).collect();
    let mut leaks = Vec::new();
    for limit in limits {
        let growth = limit.judge(&samples);
        if growth.finding == Finding::Grows {
            leaks.push(Leak {
                resource: limit.resource.name().to_owned(),
                per_cycle: growth.per_cycle,
            });
        }
    }
    leaks
}

/// The resources that have risen as a pool's do while it fills, and by how much: little, and in few windows.
pub(super) fn pools(samples: &[Reading]) -> Vec<(&'static str, u64)> {
    const FEW: u64 = 8;
    let [first, .., last] = samples else { return Vec::new() };
    let growth = |resource, read: fn(&Footprint) -> u64| {
        let added = read(&last.sample.footprint).saturating_sub(read(&first.sample.footprint));
        let rises = samples
            .array_windows()
            .filter(|[a, b]| read(&b.sample.footprint) > read(&a.sample.footprint))
            .count();
        (last.has_lasting_code && (1..=FEW).contains(&added) && rises * 2 < samples.len()).then_some((resource, added))
    };
    let threads = growth("threads", |footprint| footprint.threads);
    let descriptors = growth("descriptors", |footprint| footprint.descriptors);
    threads.into_iter().chain(descriptors).collect()
}

/// A run with too few windows is all warm-up.
pub(super) fn can_judge_memory(samples: &[Reading]) -> bool {
    samples.len() as u64 > WINDOWS
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = if self.per_cycle < 10.0 { 3 } else { 0 };
        write!(
            f,
            "the process gains {:.places$} {} in each cycle",
            self.per_cycle, self.resource
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(cycle: u64, footprint: Footprint, has_lasting_code: bool) -> Reading {
        let sample = growth::Sample {
            cycle,
            footprint,
            free_keys: 9,
        };
        Reading {
            sample,
            has_lasting_code,
            has_go: false,
        }
    }

    fn resident(bytes: impl Fn(u64) -> u64) -> Vec<Leak> {
        let sample = |cycle| {
            let footprint = Footprint {
                resident_bytes: bytes(cycle),
                ..Footprint::default()
            };
            reading(cycle, footprint, false)
        };
        leaks(
            &(1..=1100)
                .filter(|&cycle| is_sampled(cycle, 1100, 110))
                .map(sample)
                .collect::<Vec<_>>(),
        )
    }

    fn leaks_threads(has_lasting_code: bool, threads: impl Fn(u64) -> u64) -> bool {
        let sample = |cycle| {
            let footprint = Footprint {
                threads: threads(cycle),
                ..Footprint::default()
            };
            reading(cycle, footprint, has_lasting_code)
        };
        !leaks(
            &(1..=1100)
                .filter(|&cycle| is_sampled(cycle, 1100, 110))
                .map(sample)
                .collect::<Vec<_>>(),
        )
        .is_empty()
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
        assert_eq!(
            resident(|cycle| cycle * 512),
            [Leak {
                resource: "resident bytes".to_owned(),
                per_cycle: 512.0
            }]
        );
        assert_eq!(resident(|cycle| if cycle > 600 { 64 << 20 } else { 0 }), []);
    }
}
