//! What connectors report while a job runs, and whether the job may go on after it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Supervisor};

/// One job's supervisor. Its clones share what was reported.
#[derive(Clone)]
pub struct Notes {
    is_cancelled: Arc<AtomicBool>,
    policy: Policy,
    reported: Arc<Mutex<Reported>>,
}

/// What fails a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    /// Whether a warning does.
    pub is_strict: bool,
    /// The names of the losses that do not.
    pub allowed: BTreeSet<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reported {
    /// What the job has lost or changed, as it was allowed to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<String>,
    /// Doubts about its options.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What is harmless.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What the connectors counted beside rows.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<String, u64>,
}

impl Notes {
    pub fn new(is_cancelled: Arc<AtomicBool>, policy: Policy) -> Self {
        Self { is_cancelled, policy, reported: Arc::default() }
    }

    /// For work that may fail and be done again, whose reports then must not count twice.
    pub fn tentative(&self) -> Self {
        Self::new(self.is_cancelled.clone(), self.policy.clone())
    }

    pub fn take(&self) -> Reported {
        std::mem::take(&mut *self.reported())
    }

    /// Takes over what tentative work has reported.
    pub fn confirm(&self, Reported { losses, warnings, notes, counts }: Reported) {
        counts.iter().for_each(|(name, number)| self.count(name, *number));
        let all = &mut *self.reported();
        for (list, messages) in [(&mut all.losses, losses), (&mut all.warnings, warnings), (&mut all.notes, notes)] {
            messages.iter().for_each(|message| add_once(list, message));
        }
    }

    fn reported(&self) -> MutexGuard<'_, Reported> {
        self.reported.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn add_once(list: &mut Vec<String>, message: &str) {
    if list.iter().all(|other| other != message) {
        list.push(message.to_owned());
    }
}

impl Supervisor for Notes {
    fn go_on(&self) -> Result<(), Error> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::failed("cancelled"));
        }
        match self.reported().warnings.first() {
            Some(warning) if self.policy.is_strict => Err(Error::failed(format!("the job is strict, and: {warning}"))),
            _ => Ok(()),
        }
    }

    fn warn(&self, message: &str) {
        tracing::warn!("{message}");
        add_once(&mut self.reported().warnings, message);
    }

    fn count(&self, name: &str, number: u64) {
        *self.reported().counts.entry(name.to_owned()).or_default() += number;
    }

    fn note(&self, message: &str) {
        add_once(&mut self.reported().notes, message);
    }

    fn ask_to_lose(&self, name: &str, message: &str) -> Result<(), Error> {
        if !self.policy.allowed.contains(name) {
            return Err(Error::failed(format!(
                "{message}. If that is meant, give this run `--allow {name}`, \
                 or for every run put `allow = [\"{name}\"]` at the top of the job file"
            )));
        }
        self.lost(&format!("{message} (`{name}` is allowed)"));
        Ok(())
    }

    fn lost(&self, message: &str) {
        add_once(&mut self.reported().losses, message);
    }
}
