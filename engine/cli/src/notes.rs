//! What connectors report while a job runs, and whether the job may go on after it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use unmoor_records::{Error, Supervisor};

/// One job's supervisor. Its clones share what was reported.
#[derive(Clone)]
pub struct Notes {
    is_cancelled: Arc<AtomicBool>,
    is_strict: bool,
    reported: Arc<Mutex<Reported>>,
}

#[derive(Default)]
pub struct Reported {
    pub warnings: Vec<String>,
    pub counts: BTreeMap<String, u64>,
}

impl Notes {
    pub fn new(is_cancelled: Arc<AtomicBool>, is_strict: bool) -> Self {
        Self { is_cancelled, is_strict, reported: Arc::default() }
    }

    pub fn reported(&self) -> MutexGuard<'_, Reported> {
        self.reported.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Supervisor for Notes {
    fn go_on(&self) -> Result<(), Error> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::failed("cancelled"));
        }
        match self.reported().warnings.first() {
            Some(warning) if self.is_strict => Err(Error::failed(format!("the job is strict, and: {warning}"))),
            _ => Ok(()),
        }
    }

    fn warn(&self, message: &str) {
        tracing::warn!("{message}");
        self.reported().warnings.push(message.to_owned());
    }

    fn count(&self, name: &str, number: u64) {
        *self.reported().counts.entry(name.to_owned()).or_default() += number;
    }
}
