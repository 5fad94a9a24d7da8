//! What a job shows while it runs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use serde::{Deserialize, Serialize};

/// What passes between running jobs and whoever watches them.
#[derive(Debug, Default)]
pub struct Progress {
    is_cancelled: AtomicBool,
    rows: AtomicU64,
    /// If it is that of one job alone.
    own: Option<Own>,
}

#[derive(Debug)]
struct Own {
    shared: Arc<Progress>,
    meter: Mutex<Meter>,
}

#[derive(Debug)]
struct Meter {
    phase: Phase,
    since: Instant,
    /// What the connectors have sampled or merged in this phase.
    handled: u64,
    expected: Option<u64>,
}

/// What a job is doing, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// It loads its connectors, and the sink looks at its target.
    Connecting,
    /// The source finds out which rows and columns there are.
    Sampling,
    /// The rows go to the sink.
    Reading,
    /// The sink sorts and joins what it has been given.
    Merging,
    /// The sink publishes the rows.
    Committing,
}

/// How far one job is within its phase.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Activity {
    /// What it is doing.
    pub phase: Phase,
    /// The rows that it has done in this phase.
    pub rows: u64,
    /// About how many it will have done at the end of the phase, if that is known.
    pub total: Option<u64>,
    /// The time since the phase began.
    pub seconds: f64,
}

impl Progress {
    /// The progress of one job, which also has an [`activity`](Self::activity). It is cancelled with this one, and adds its rows to this one's.
    pub fn for_one_job(self: &Arc<Self>) -> Arc<Self> {
        let meter = Meter {
            phase: Phase::Connecting,
            since: Instant::now(),
            handled: 0,
            expected: None,
        };
        let own = Own {
            shared: self.clone(),
            meter: meter.into(),
        };
        Arc::new(Self {
            own: Some(own),
            ..Self::default()
        })
    }

    /// Makes the jobs abort at their next batch. A job that has begun its commit finishes.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed) || self.own.as_ref().is_some_and(|own| own.shared.is_cancelled())
    }

    /// The number of rows that the jobs have read.
    pub fn rows(&self) -> u64 {
        self.rows.load(Ordering::Relaxed)
    }

    /// Counts rows that an executor has read.
    pub fn add_rows(&self, rows: u64) {
        self.rows.fetch_add(rows, Ordering::Relaxed);
        if let Some(own) = &self.own {
            own.shared.add_rows(rows);
        }
    }

    /// What its job is doing. `None` unless it is from [`for_one_job`](Self::for_one_job).
    pub fn activity(&self) -> Option<Activity> {
        let meter = self.meter()?;
        let (rows, total) = match meter.phase {
            Phase::Connecting | Phase::Committing => (0, None),
            Phase::Sampling => (meter.handled, meter.expected),
            Phase::Reading => (self.rows(), meter.expected),
            Phase::Merging => (meter.handled, Some(self.rows())),
        };
        Some(Activity {
            phase: meter.phase,
            rows,
            // An estimate that has been passed says nothing any more.
            total: total.filter(|&total| total >= rows),
            seconds: meter.since.elapsed().as_secs_f64(),
        })
    }

    /// Takes back the rows of an attempt that has failed.
    pub(crate) fn remove_rows(&self, rows: u64) {
        self.rows.fetch_sub(rows, Ordering::Relaxed);
        if let Some(own) = &self.own {
            own.shared.remove_rows(rows);
        }
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.own.is_some()
    }

    pub(crate) fn enter(&self, phase: Phase) {
        if let Some(mut meter) = self.meter().filter(|meter| meter.phase != phase) {
            meter.phase = phase;
            meter.since = Instant::now();
            meter.handled = 0;
        }
    }

    pub(crate) fn add_handled(&self, rows: u64) {
        if let Some(mut meter) = self.meter() {
            meter.handled = meter.handled.saturating_add(rows);
        }
    }

    pub(crate) fn expect_rows(&self, rows: u64) {
        if let Some(mut meter) = self.meter() {
            meter.expected = Some(rows);
        }
    }

    fn meter(&self) -> Option<MutexGuard<'_, Meter>> {
        let own = self.own.as_ref()?;
        Some(own.meter.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Activity {
    /// The mean of this phase. `None` before its first row.
    pub fn rows_per_second(&self) -> Option<f64> {
        (self.rows > 0 && self.seconds > 0.0).then(|| self.rows as f64 / self.seconds)
    }

    /// The time to the end of this phase, at that rate.
    pub fn seconds_left(&self) -> Option<f64> {
        Some(self.total?.saturating_sub(self.rows) as f64 / self.rows_per_second()?)
    }
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
