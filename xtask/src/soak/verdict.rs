//! Decides from the samples whether the worker grew.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::Sample;

#[derive(Serialize)]
pub struct Verdict {
    jobs: u64,
    /// For each job after the warm-up, which is the first half of the run.
    growth: BTreeMap<&'static str, f64>,
    pub failures: Vec<String>,
}

type Read = fn(&Sample) -> f64;

impl Verdict {
    pub fn new(samples: &[Sample], fault: Option<String>, bytes_per_job: f64, concurrency: u64) -> Self {
        let jobs = samples.last().map_or(0, |sample| sample.jobs);
        let warm = &samples[samples.partition_point(|sample| sample.jobs < jobs / 2)..];
        let (span, threads) = ((jobs - warm.first().map_or(0, |sample| sample.jobs)) as f64, concurrency as f64);
        // Each thread's caches of free blocks take thousands of jobs to fill.
        let settling = if span < 5000.0 { 2.0 + threads } else { 1.0 };
        // Each with the growth that is allowed for a job, and the total that is noise: clients
        // keep a connection or two for a while, and glibc adds an arena or a cached stack in one step.
        let resources: [(_, Read, f64, f64); 8] = [
            ("threads", |sample| sample.footprint.threads as f64, 0.0, 0.5),
            ("descriptors", |sample| sample.footprint.descriptors as f64, 0.0, threads + 0.5),
            ("copies", |sample| sample.footprint.copies as f64, 0.0, 3.0 * threads),
            ("images", |sample| sample.footprint.images as f64, 0.0, 0.0),
            ("pthread keys", |sample| -(sample.free_keys as f64), 0.0, 0.0),
            ("mappings", |sample| sample.footprint.mappings as f64, 0.0, 16.0 * threads),
            ("resident bytes", |sample| sample.footprint.resident_bytes as f64, bytes_per_job, settling * 1_048_576.0),
            ("virtual bytes", |sample| sample.footprint.virtual_bytes as f64, bytes_per_job, 268_435_456.0),
        ];
        let mut verdict = Self { jobs, growth: BTreeMap::new(), failures: fault.into_iter().collect() };
        for (name, read, allowed, noise) in resources {
            let growth = slope(warm, read);
            verdict.growth.insert(name, growth);
            if growth > allowed && growth * span > noise {
                verdict.failures.push(format!("{name} grow by {growth:.3} for each job"));
            }
        }
        verdict
    }
}

/// The median of the slopes between all pairs of samples, which one step does not move.
fn slope(samples: &[Sample], read: Read) -> f64 {
    let pairs = samples.iter().enumerate().flat_map(|(at, a)| samples[at + 1..].iter().map(move |b| (a, b)));
    let mut slopes: Vec<_> = pairs.map(|(a, b)| (read(b) - read(a)) / (b.jobs - a.jobs) as f64).collect();
    slopes.sort_by(f64::total_cmp);
    slopes.get(slopes.len() / 2).copied().unwrap_or(0.0)
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = if self.failures.is_empty() { "flat" } else { "FAILED" };
        write!(
            f,
            "{word}, {:.1} resident bytes for each job after warm-up, {} jobs",
            self.growth["resident bytes"], self.jobs
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_past_the_allowance_fails() {
        let failures = |bytes: u64| {
            let sample = |jobs| {
                let mut sample = Sample { jobs, ..Sample::default() };
                sample.footprint.resident_bytes = jobs * bytes;
                sample
            };
            Verdict::new(&(1..=100).map(|batch| sample(batch * 10_000)).collect::<Vec<_>>(), None, 16.0, 1).failures
        };
        assert_eq!(
            (failures(15), failures(17)),
            (vec![], vec!["resident bytes grow by 17.000 for each job".to_owned()])
        );
    }
}
