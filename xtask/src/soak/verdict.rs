//! Decides from the samples whether the worker grew.
//!
//! A resource has a *budget*, which is its limit for a job times the jobs measured, and some *noise*.
//! A rise beyond both fails. A run is flat only if each rise is within the budget, and the budget for
//! memory is large enough to be seen through the noise. Anything between is inconclusive.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use unmoor_engine::growth::{self, Limit, Measure, Resource};

use super::Sample;

const MEBIBYTE: f64 = 1_048_576.0;

/// Each thread's caches of free blocks take this many jobs to fill.
const SETTLED: f64 = 5000.0;

#[derive(Serialize)]
pub struct Verdict {
    pub result: Finding,
    jobs: u64,
    /// For each job after the warm-up, which is the first half of the run.
    growth: BTreeMap<&'static str, f64>,
    pub failures: Vec<String>,
    /// Why it is inconclusive.
    pub doubts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Flat,
    Inconclusive,
    Failed,
}

impl Verdict {
    pub fn new(samples: &[Sample], fault: Option<String>, bytes_per_job: f64, concurrency: u64) -> Self {
        let jobs = samples.last().map_or(0, |sample| sample.jobs);
        let warm = samples.iter().filter(|sample| sample.jobs >= jobs / 2);
        let warm: Vec<_> = warm
            .map(|sample| growth::Sample {
                cycle: sample.jobs,
                footprint: sample.footprint,
                free_keys: sample.free_keys,
            })
            .collect();
        let span = Measure::Levels.span(&warm);
        let threads = concurrency as f64;

        let memory_noise = if span < SETTLED { 4.0 + 2.0 * threads } else { 1.0 } * MEBIBYTE;
        let memory_budget = bytes_per_job * span;
        // Each with its budget and its noise. Clients keep a connection or two for a while, copies
        // are kept for the most jobs that ever overlapped, and glibc adds an arena or a stack in one step.
        let limits = [
            (Resource::Threads, 0.0, 0.0),
            (Resource::Descriptors, threads, 0.0),
            (Resource::Copies, 3.0 * threads, 0.0),
            (Resource::Images, 0.0, 0.0),
            (Resource::Keys, 0.0, 0.0),
            (Resource::Mappings, 16.0 * threads, 0.0),
            (Resource::ResidentBytes, memory_budget, memory_noise),
            (Resource::VirtualBytes, memory_budget + 256.0 * MEBIBYTE, 0.0),
        ];

        let mut growth = BTreeMap::new();
        let mut failures = Vec::from_iter(fault);
        let mut doubts = Vec::new();
        if memory_budget < memory_noise {
            let needed = jobs_to_show(bytes_per_job);
            doubts.push(format!(
                "it takes about {needed} jobs to show a limit of {bytes_per_job} bytes for each"
            ));
        }
        for (resource, budget, noise) in limits {
            let name = resource.name();
            let found = Limit {
                resource,
                measure: Measure::Levels,
                budget,
                noise,
            }
            .judge(&warm);
            growth.insert(name, found.per_cycle);
            let message = format!(
                "{name} grow by {:.3} for each job, {} in all",
                found.per_cycle, found.rise
            );
            match found.finding {
                growth::Finding::Grows => failures.push(message),
                growth::Finding::WithinNoise => doubts.push(message),
                growth::Finding::StepAtAnEnd(step) => {
                    doubts.push(format!(
                        "{name} rose by {step} at the very start or end of the measured half"
                    ));
                }
                growth::Finding::Flat => {}
            }
        }
        let result = match (&failures[..], &doubts[..]) {
            ([], []) => Finding::Flat,
            ([], _) => Finding::Inconclusive,
            _ => Finding::Failed,
        };
        Self {
            result,
            jobs,
            growth,
            failures,
            doubts,
        }
    }
}

/// Somewhat under half of a run's jobs are measured, and the noise is low only once [`SETTLED`] are.
pub fn jobs_to_show(bytes_per_job: f64) -> u64 {
    ((2.2 * SETTLED.max(MEBIBYTE / bytes_per_job)) as u64).next_multiple_of(1000)
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.result.serialize(&mut *f)?;
        write!(
            f,
            ", {:.1} resident bytes for each job after warm-up, {} jobs",
            self.growth["resident bytes"], self.jobs
        )
    }
}

#[cfg(test)]
mod tests {
    use super::Finding::{Failed, Flat, Inconclusive};
    use super::*;

    fn finding(jobs: u64, bytes: impl Fn(u64) -> u64) -> Finding {
        finding_within(16.0, jobs, bytes)
    }

    fn finding_within(limit: f64, jobs: u64, bytes: impl Fn(u64) -> u64) -> Finding {
        let sample = |jobs| {
            let mut sample = Sample {
                jobs,
                ..Sample::default()
            };
            sample.footprint.resident_bytes = bytes(jobs);
            sample
        };
        Verdict::new(
            &(1..=100).map(|batch| sample(batch * jobs / 100)).collect::<Vec<_>>(),
            None,
            limit,
            1,
        )
        .result
    }

    #[test]
    fn growth_past_the_limit_is_never_flat() {
        assert_eq!(
            [15, 17, 19].map(|bytes| finding(1_000_000, |job| job * bytes)),
            [Flat, Inconclusive, Failed]
        );
    }

    #[test]
    fn a_step_counts_wherever_it_is_after_the_warm_up() {
        let step = |at| finding(1_000_000, |job| if job >= at { 130 << 20 } else { 0 });
        assert_eq!(
            [400_000, 510_000, 600_000, 950_000, 1_000_000].map(step),
            [Flat, Inconclusive, Failed, Failed, Inconclusive]
        );
        assert_eq!(finding(1_000_000, |job| job / 200_000 * (8 << 20)), Failed);
    }

    #[test]
    fn one_odd_sample_is_no_growth() {
        assert_eq!(
            finding(1_000_000, |job| if job == 990_000 { 130 << 20 } else { 0 }),
            Flat
        );
    }

    #[test]
    fn a_run_too_short_to_show_its_limit_is_inconclusive() {
        assert_eq!(
            [0, 1600, 32_000].map(|bytes| finding(2000, |job| job * bytes)),
            [Inconclusive, Inconclusive, Failed]
        );
        assert_eq!(
            [130_000, jobs_to_show(16.0)].map(|jobs| finding(jobs, |_| 0)),
            [Inconclusive, Flat]
        );
    }

    #[test]
    fn the_default_length_shows_any_limit() {
        for limit in [1.0, 100.0, 128.0, 256.0, 1000.0, 50_000.0] {
            assert_eq!(finding_within(limit, jobs_to_show(limit), |_| 0), Flat, "{limit}");
        }
    }
}
