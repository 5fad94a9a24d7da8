//! What a job says once it has ended.

use std::time::Duration;

use serde::{Serialize, Serializer};
use unmoor_engine::Report;
use unmoor_records::{Error, Published, Target};

use crate::reporter::Reported;

/// How one job ended. Serialised, it is a line of `unmoor run --json`.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct JobResult {
    /// The job's number.
    pub job: u64,
    /// Whether the job succeeded.
    pub ok: bool,
    /// The number of rows that it has committed.
    pub rows: u64,
    /// The report of its loader's release. `None` if nothing was loaded.
    pub release: Option<Report>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    pub error: Option<Error>,
    /// Its losses, warnings, notes and counts.
    #[serde(flatten)]
    pub reported: Reported,
    /// What a dry run would have written.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "with_named_columns")]
    pub target: Option<Target>,
    /// A dry run's columns, to be pasted into a job file that declares none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns_toml: Option<String>,
    /// What its commit has added.
    #[serde(flatten)]
    pub published: Option<Published>,
    /// How far its source has been read, if it reads only what is new.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark: Option<String>,
    /// The time from its load to its release.
    #[serde(rename = "duration_seconds", serialize_with = "as_seconds")]
    pub duration: Duration,
    /// The name of its job file. Only a caller that runs several files sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_file: Option<String>,
}

impl JobResult {
    /// The result of job `number`, which has failed before anything was loaded.
    pub fn failed(number: u64, error: Error) -> Self {
        Self {
            job: number,
            error: Some(error),
            ..Self::default()
        }
    }
}

fn as_seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1e6)
}

fn as_text<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(ToString::to_string).serialize(serializer)
}

fn with_named_columns<S: Serializer>(target: &Option<Target>, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Column<'a> {
        name: &'a str,
        r#type: &'a str,
    }
    #[derive(Serialize)]
    struct Described<'a> {
        description: &'a str,
        columns: Vec<Column<'a>>,
    }
    let Some(Target { description, columns }) = target else {
        return serializer.serialize_none();
    };
    let columns = columns.iter().map(|(name, r#type)| Column { name, r#type }).collect();
    Described { description, columns }.serialize(serializer)
}
