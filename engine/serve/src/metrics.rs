//! The worker's figures, in the text format of Prometheus.

use std::fmt::{Display, Write};

use unmoor_engine::{Footprint, LoaderState, Status};
use unmoor_job::JobResult;

/// The upper bounds of the histogram of durations, in seconds.
const BUCKETS: [f64; 9] = [0.01, 0.1, 1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0];

/// What the jobs so far have come to.
#[derive(Clone, Default)]
pub struct Totals {
    succeeded: u64,
    failed: u64,
    cancelled: u64,
    pub refused: u64,
    rows: u64,
    seconds: f64,
    /// How many jobs took at most as long as each of the buckets.
    within: [u64; BUCKETS.len()],
}

struct Page(String);

impl Totals {
    pub fn add(&mut self, result: &JobResult, is_cancelled: bool) {
        match (result.ok, is_cancelled) {
            (true, _) => self.succeeded += 1,
            (false, true) => self.cancelled += 1,
            (false, false) => self.failed += 1,
        }
        let seconds = result.duration.as_secs_f64();
        self.rows += result.rows;
        self.seconds += seconds;
        for (count, bound) in self.within.iter_mut().zip(BUCKETS) {
            *count += u64::from(seconds <= bound);
        }
    }
}

pub fn render(totals: &Totals, running: usize, queued: usize, engine: &Status) -> String {
    let mut page = Page(String::new());
    page.add_jobs(totals);
    page.one("unmoor_jobs_running", "gauge", "Jobs that are at work.", running);
    page.one("unmoor_jobs_queued", "gauge", "Jobs that wait.", queued);
    page.add_engine(engine);
    // Only Linux has these.
    if let Ok(process) = Footprint::of(std::process::id()) {
        page.one("process_threads", "gauge", "Threads.", process.threads);
        page.one(
            "process_open_fds",
            "gauge",
            "Open descriptors.",
            process.descriptors + process.copies,
        );
        page.one(
            "process_resident_memory_bytes",
            "gauge",
            "Resident memory.",
            process.resident_bytes,
        );
        page.one(
            "process_virtual_memory_bytes",
            "gauge",
            "Address space.",
            process.virtual_bytes,
        );
    }
    page.0
}

impl Page {
    fn add_jobs(&mut self, totals: &Totals) {
        self.family("unmoor_jobs_total", "counter", "Jobs that have ended.");
        let endings = [
            ("succeeded", totals.succeeded),
            ("failed", totals.failed),
            ("cancelled", totals.cancelled),
        ];
        for (result, count) in endings {
            self.sample(format_args!("unmoor_jobs_total{{result=\"{result}\"}}"), count);
        }
        let help = "Requests that were refused for a full queue, a shutdown or their id.";
        self.one("unmoor_refused_total", "counter", help, totals.refused);
        self.one(
            "unmoor_rows_total",
            "counter",
            "Rows that jobs have committed.",
            totals.rows,
        );

        let name = "unmoor_job_duration_seconds";
        let all: u64 = endings.iter().map(|(_, count)| count).sum();
        self.family(name, "histogram", "The time from a job's load to its release.");
        for (bound, count) in BUCKETS.iter().zip(totals.within) {
            self.sample(format_args!("{name}_bucket{{le=\"{bound}\"}}"), count);
        }
        self.sample(format_args!("{name}_bucket{{le=\"+Inf\"}}"), all);
        self.sample(format_args!("{name}_sum"), totals.seconds);
        self.sample(format_args!("{name}_count"), all);
    }

    fn add_engine(&mut self, engine: &Status) {
        self.family(
            "unmoor_loaders",
            "gauge",
            "Loaders that are in memory, parents included.",
        );
        let states = [
            ("live", LoaderState::Live),
            ("releasing", LoaderState::Releasing),
            ("pinned", LoaderState::Pinned),
        ];
        for (label, state) in states {
            let count = engine.loaders.iter().filter(|loader| loader.state == state).count();
            self.sample(format_args!("unmoor_loaders{{state=\"{label}\"}}"), count);
        }
        for (name, count) in engine.counters.metrics() {
            self.one(name, "counter", "One of the engine's counters.", count);
        }
        self.one(
            "unmoor_kept_bytes",
            "gauge",
            "Copies of connectors that are kept for later loads.",
            engine.kept_bytes,
        );
    }

    fn one(&mut self, name: &str, kind: &str, help: &str, value: impl Display) {
        self.family(name, kind, help);
        self.sample(name, value);
    }

    fn family(&mut self, name: &str, kind: &str, help: &str) {
        _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    fn sample(&mut self, name: impl Display, value: impl Display) {
        _ = writeln!(self.0, "{name} {value}");
    }
}
