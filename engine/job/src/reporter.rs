//! What connectors report while a job runs, and whether the job may go on after it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use unmoor_engine::Loader;
use unmoor_records::{Error, Supervisor};

use crate::confinement::Confinement;
use crate::masking::without_passwords;
use crate::progress::Progress;

/// Fails once the work is to stop.
type StopCheck = Arc<dyn Fn() -> Result<(), Error> + Send + Sync>;

/// The [`Supervisor`] of one job, or of one attempt at a task. Its clones share what was reported.
#[derive(Clone)]
pub struct Reporter {
    policy: Policy,
    check_stop: StopCheck,
    /// That of the job's connectors, if it is known.
    loader: Option<Loader>,
    progress: Arc<Progress>,
    confinement: Option<Arc<Confinement>>,
    /// If the job is one of a file's tables.
    table: Option<Arc<str>>,
    reported: Arc<Mutex<Reported>>,
}

/// What fails a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    /// Whether a warning fails it.
    pub is_strict: bool,
    /// The names of the losses that do not fail it.
    pub allowed: BTreeSet<String>,
}

/// What a job's connectors have reported.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reported {
    /// What the job has lost or changed, as it was allowed to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<String>,
    /// Doubts about the job's options.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What is harmless.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What the connectors counted beside rows.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counts: BTreeMap<String, u64>,
    /// What the connectors of a [confined](crate::Confinement) job would have printed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub output: String,
}

impl Reporter {
    /// A reporter whose `go_on` fails once `is_cancelled` returns true.
    pub fn new(policy: Policy, is_cancelled: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let check_stop = move || {
            if is_cancelled() {
                Err(Error::failed("cancelled"))
            } else {
                Ok(())
            }
        };
        Self {
            policy,
            check_stop: Arc::new(check_stop),
            loader: None,
            progress: Arc::default(),
            confinement: None,
            table: None,
            reported: Arc::default(),
        }
    }

    pub(crate) fn of_job(
        policy: Policy,
        progress: Arc<Progress>,
        confinement: Option<Arc<Confinement>>,
        table: Option<&str>,
    ) -> Self {
        let cancelling = progress.clone();
        Self {
            progress,
            confinement,
            table: table.map(Arc::from),
            ..Self::new(policy, move || cancelling.is_cancelled())
        }
    }

    /// This reporter, which also stops the job once the process of `loader` has ended.
    pub(crate) fn watching(self, loader: Loader) -> Self {
        let watched = loader.clone();
        let check_stop = self.check_stop;
        let check_both = move || match watched.crash() {
            Some(crash) => Err(Error::failed(format!("the process of the job's connectors {crash}"))),
            None => check_stop(),
        };
        Self {
            check_stop: Arc::new(check_both),
            loader: Some(loader),
            ..self
        }
    }

    /// Whether the job is isolated, and its process has ended.
    pub(crate) fn has_crashed(&self) -> bool {
        self.loader.as_ref().is_some_and(Loader::has_ended)
    }

    pub(crate) fn restart_time_limit(&self) {
        if let Some(loader) = &self.loader {
            loader.restart_time_limit();
        }
    }

    /// A reporter for an attempt that may fail and be made again, whose reports then must not count twice.
    /// The attempt stops with this reporter's job, and also once `check_stop` fails.
    pub(crate) fn for_attempt(&self, check_stop: impl Fn() -> Result<(), Error> + Send + Sync + 'static) -> Self {
        let job = self.clone();
        let check_both = move || {
            check_stop()?;
            job.go_on()
        };
        Self {
            check_stop: Arc::new(check_both),
            reported: Arc::default(),
            ..self.clone()
        }
    }

    /// Takes out all that has been reported.
    pub fn take(&self) -> Reported {
        std::mem::take(&mut *self.reported())
    }

    /// Adds what the last attempt at a task has reported.
    pub fn merge(
        &self,
        Reported {
            losses,
            warnings,
            notes,
            counts,
            output,
        }: Reported,
    ) {
        for (name, number) in counts {
            self.count(&name, number);
        }
        let all = &mut *self.reported();
        all.output += &output;
        for (list, messages) in [
            (&mut all.losses, losses),
            (&mut all.warnings, warnings),
            (&mut all.notes, notes),
        ] {
            for message in messages {
                add_once(list, &message);
            }
        }
    }

    fn reported(&self) -> MutexGuard<'_, Reported> {
        self.reported.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn add_once(list: &mut Vec<String>, message: &str) {
    let message = without_passwords(message);
    if list.iter().all(|other| *other != message) {
        list.push(message.into_owned());
    }
}

impl Supervisor for Reporter {
    fn go_on(&self) -> Result<(), Error> {
        (self.check_stop)()?;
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
            let place = match &self.table {
                Some(table) => format!("under [tables.{}]", toml::Value::from(&**table)),
                None => "at the top of the job file".to_owned(),
            };
            return Err(Error::failed(format!(
                "{message}. If that is meant, give this run `--allow {name}`, \
                 or for every run put `allow = [\"{name}\"]` {place}"
            )));
        }
        self.lost(&format!("{message} (`{name}` is allowed)"));
        Ok(())
    }

    fn lost(&self, message: &str) {
        add_once(&mut self.reported().losses, message);
    }

    fn go_on_after(&self, rows: u64) -> Result<(), Error> {
        self.progress.add_handled(rows);
        self.go_on()
    }

    fn is_watched(&self) -> bool {
        self.progress.is_watched()
    }

    fn expect_rows(&self, rows: u64) {
        self.progress.expect_rows(rows);
    }

    fn variable(&self, name: &str) -> Option<String> {
        match &self.confinement {
            Some(confinement) => confinement.environment.get(name).cloned(),
            None => std::env::var(name).ok(),
        }
    }

    fn ask_to_load(&self, library: &Path) -> Result<PathBuf, Error> {
        match &self.confinement {
            Some(confinement) => confinement.allowed_library(library),
            None => Ok(library.to_owned()),
        }
    }

    fn take_output(&self, text: &str) -> bool {
        if self.confinement.is_some() {
            self.reported().output += text;
        }
        self.confinement.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_is_reported_has_a_password() {
        let reporter = Reporter::new(Policy::default(), || false);
        for report in [Reporter::warn, Reporter::note, Reporter::lost] {
            report(&reporter, "in db://u:hush@h");
        }
        let reported = reporter.take();
        assert_eq!(
            [reported.warnings, reported.notes, reported.losses],
            [["in db://u:***@h"]; 3]
        );
    }
}
