//! What connectors report while a job runs, and whether the job may go on after it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Supervisor};

/// One job's supervisor. Its clones share what was reported.
#[derive(Clone)]
pub struct Notes {
    is_cancelled: Arc<AtomicBool>,
    is_strict: bool,
    reported: Arc<Mutex<Reported>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reported {
    pub warnings: Vec<String>,
    pub counts: BTreeMap<String, u64>,
}

impl Notes {
    pub fn new(is_cancelled: Arc<AtomicBool>, is_strict: bool) -> Self {
        Self { is_cancelled, is_strict, reported: Arc::default() }
    }

    /// For work that may fail and be done again, whose reports then must not count twice.
    pub fn tentative(&self) -> Self {
        Self::new(self.is_cancelled.clone(), self.is_strict)
    }

    pub fn take(&self) -> Reported {
        std::mem::take(&mut *self.reported())
    }

    /// Takes over what tentative work has reported.
    pub fn confirm(&self, Reported { warnings, counts }: Reported) {
        counts.iter().for_each(|(name, number)| self.count(name, *number));
        let all = &mut self.reported().warnings;
        for warning in warnings {
            if !all.contains(&warning) {
                all.push(warning);
            }
        }
    }

    fn reported(&self) -> MutexGuard<'_, Reported> {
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
