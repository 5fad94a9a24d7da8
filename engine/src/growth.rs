//! Judges from samples of a process whether it grows with its work. The leak check and the soak both go by this.

use serde::{Deserialize, Serialize};

use crate::Footprint;

/// A level is the median of this many samples, so that one odd sample does not decide.
const LEVEL_SAMPLES: usize = 5;

/// A process after some number of cycles or jobs.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sample {
    /// How many have ended.
    pub cycle: u64,
    /// What the kernel says of the process.
    pub footprint: Footprint,
    /// How many more pthread keys it could make.
    pub free_keys: u64,
}

/// Something that a process can leak.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "`name` says what each is")]
pub enum Resource {
    Threads,
    Descriptors,
    Copies,
    DescriptorsAndCopies,
    Images,
    Keys,
    Mappings,
    ResidentBytes,
    VirtualBytes,
}

/// How a resource's rise is taken from the samples.
#[derive(Clone, Copy)]
pub enum Measure {
    /// From the first sample to the last, for a count that is exact.
    Ends,
    /// By the median rate between samples. A single step, such as a new arena of glibc's, does not count.
    Steady,
    /// From the median of the first few samples to that of the last few. A single step counts.
    Levels,
}

/// What a resource may do.
#[derive(Clone, Copy)]
pub struct Limit {
    /// The resource.
    pub resource: Resource,
    /// How its rise is measured.
    pub measure: Measure,
    /// By how much it may rise over all samples.
    pub budget: f64,
    /// By how much more it may seem to.
    pub noise: f64,
}

/// How a resource has kept its [`Limit`].
pub struct Growth {
    /// The rise over all samples.
    pub rise: f64,
    /// The rise for each cycle.
    pub per_cycle: f64,
    /// The conclusion.
    pub finding: Finding,
}

/// The conclusion about one resource.
#[derive(Clone, Copy, PartialEq)]
pub enum Finding {
    /// The rise is within the budget.
    Flat,
    /// The rise is beyond the budget, and may be noise.
    WithinNoise,
    /// The resource rose by this much in the first samples or the last, which the measure leaves out.
    StepAtAnEnd(f64),
    /// The rise is beyond the budget and the noise.
    Grows,
}

impl Resource {
    /// Its name in a report.
    pub fn name(self) -> &'static str {
        match self {
            Self::Threads => "threads",
            Self::Descriptors | Self::DescriptorsAndCopies => "descriptors",
            Self::Copies => "copies",
            Self::Images => "images",
            Self::Keys => "pthread keys",
            Self::Mappings => "mappings",
            Self::ResidentBytes => "resident bytes",
            Self::VirtualBytes => "virtual bytes",
        }
    }

    /// How much of it the process holds, give or take a constant.
    pub fn held_in(self, sample: &Sample) -> f64 {
        let footprint = &sample.footprint;
        match self {
            Self::Threads => footprint.threads as f64,
            Self::Descriptors => footprint.descriptors as f64,
            Self::Copies => footprint.copies as f64,
            Self::DescriptorsAndCopies => (footprint.descriptors + footprint.copies) as f64,
            Self::Images => footprint.images as f64,
            Self::Keys => -(sample.free_keys as f64),
            Self::Mappings => footprint.mappings as f64,
            Self::ResidentBytes => footprint.resident_bytes as f64,
            Self::VirtualBytes => footprint.virtual_bytes as f64,
        }
    }
}

impl Measure {
    /// The number of cycles over which this measures a rise.
    pub fn span(self, samples: &[Sample]) -> f64 {
        self.rise(samples, |sample| sample.cycle as f64).max(1.0)
    }

    fn rise(self, samples: &[Sample], read: impl Fn(&Sample) -> f64) -> f64 {
        let [first, .., last] = samples else { return 0.0 };
        match self {
            Self::Ends => read(last) - read(first),
            Self::Steady => {
                let rate = |[a, b]: &[Sample; 2]| (read(b) - read(a)) / (b.cycle - a.cycle) as f64;
                let rates = sorted(samples.array_windows().map(rate));
                rates[(rates.len() - 1) / 2] * (last.cycle - first.cycle) as f64
            }
            Self::Levels => {
                let count = LEVEL_SAMPLES.min(samples.len().div_ceil(3));
                let level = |samples: &[Sample]| sorted(samples.iter().map(&read))[count / 2];
                level(&samples[samples.len() - count..]) - level(&samples[..count])
            }
        }
    }
}

impl Limit {
    /// Holds `samples`, which were taken after the warm-up, against this limit.
    pub fn judge(&self, samples: &[Sample]) -> Growth {
        let read = |sample: &Sample| self.resource.held_in(sample);
        let rise = self.measure.rise(samples, read);
        let end_to_end = Measure::Ends.rise(samples, read);
        let finding = if rise > self.budget + self.noise {
            Finding::Grows
        } else if rise > self.budget {
            Finding::WithinNoise
        } else if end_to_end > self.budget + 4.0 * self.noise {
            Finding::StepAtAnEnd(end_to_end)
        } else {
            Finding::Flat
        };
        Growth {
            rise,
            per_cycle: rise / self.measure.span(samples),
            finding,
        }
    }
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}
