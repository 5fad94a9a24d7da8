//! What a job says once it has ended.

use std::time::Duration;

use serde::{Serialize, Serializer};
use unmoor_engine::Report;
use unmoor_records::{Error, Published, Target};

use crate::notes::Reported;

/// How one job ended: a line of `run --json`.
#[derive(Debug, Default, Serialize)]
pub struct JobResult {
    /// Its number.
    pub job: u64,
    /// Whether its rows were committed.
    pub ok: bool,
    /// How many were.
    pub rows: u64,
    /// `None` if nothing was loaded.
    pub release: Option<Report>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    pub error: Option<Error>,
    /// Its losses, warnings, notes and counts.
    #[serde(flatten)]
    pub reported: Reported,
    /// What a dry run would have written.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_object")]
    pub target: Option<Target>,
    /// A dry run's columns, to be pasted into a job file that declares none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns_toml: Option<String>,
    /// What its commit has added.
    #[serde(flatten, serialize_with = "as_fields")]
    pub published: Option<Published>,
    /// How far its source has been read, if it reads only what is new.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark: Option<String>,
    /// From its load to its release.
    #[serde(rename = "duration_seconds", serialize_with = "as_seconds")]
    pub duration: Duration,
    /// Its job file, if the command has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_file: Option<String>,
}

fn as_seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_micros() as f64 / 1e6)
}

fn as_fields<S: Serializer>(published: &Option<Published>, serializer: S) -> Result<S::Ok, S::Error> {
    let fields = |Published { table, partitions, files, bytes }: &Published| serde_json::json!({ "table": table, "partitions": partitions, "files": files, "bytes": bytes });
    published.as_ref().map(fields).serialize(serializer)
}

fn as_text<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(ToString::to_string).serialize(serializer)
}

fn as_object<S: Serializer>(target: &Option<Target>, serializer: S) -> Result<S::Ok, S::Error> {
    let object = |Target { description, columns }: &Target| {
        let columns: Vec<_> =
            columns.iter().map(|(name, kind)| serde_json::json!({ "name": name, "type": kind })).collect();
        serde_json::json!({ "description": description, "columns": columns })
    };
    target.as_ref().map(object).serialize(serializer)
}
