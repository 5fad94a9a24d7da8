//! What a job says once it has ended.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use unmoor_engine::Report;
use unmoor_records::{Error, Published, Target};

use crate::reporter::Reported;

/// How one job ended. Serialised, it is a line of `unmoor run --json`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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
    #[serde(flatten, with = "as_text")]
    pub error: Option<Error>,
    /// Its losses, warnings, notes and counts.
    #[serde(flatten)]
    pub reported: Reported,
    /// What a dry run would have written.
    #[serde(skip_serializing_if = "Option::is_none", with = "with_named_columns")]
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
    #[serde(rename = "duration_seconds", with = "as_seconds")]
    pub duration: Duration,
    /// The name that its table has at the source, if its file is for many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_table: Option<String>,
    /// The name of its job file. Only a caller that runs several files sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_file: Option<String>,
}

impl JobResult {
    /// The result of job `number`, which has failed before anything was loaded.
    pub fn failed(number: u64, mut error: Error) -> Self {
        let (Error::Invalid(message) | Error::Failed(message)) = &mut error;
        *message = crate::without_passwords(message).into_owned();
        Self {
            job: number,
            error: Some(error),
            ..Self::default()
        }
    }
}

mod as_seconds {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(duration.as_micros() as f64 / 1e6)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        Duration::try_from_secs_f64(f64::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

mod as_text {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use unmoor_records::Error;

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Fields {
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        invalid: bool,
    }

    pub fn serialize<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = Fields {
            error: error.as_ref().map(Error::to_string),
            invalid: matches!(error, Some(Error::Invalid(_))),
        };
        fields.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Error>, D::Error> {
        let Fields { error, invalid } = Fields::deserialize(deserializer)?;
        Ok(error.map(if invalid { Error::Invalid } else { Error::Failed }))
    }
}

mod with_named_columns {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use unmoor_records::Target;

    #[derive(Serialize, Deserialize)]
    struct Column {
        name: String,
        r#type: String,
    }

    #[derive(Serialize, Deserialize)]
    struct Described {
        description: String,
        columns: Vec<Column>,
    }

    pub fn serialize<S: Serializer>(target: &Option<Target>, serializer: S) -> Result<S::Ok, S::Error> {
        let column = |(name, r#type)| Column { name, r#type };
        let describe = |Target { description, columns }| Described {
            description,
            columns: columns.into_iter().map(column).collect(),
        };
        target.clone().map(describe).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Target>, D::Error> {
        let target = |Described { description, columns }| Target {
            description,
            columns: columns.into_iter().map(|column| (column.name, column.r#type)).collect(),
        };
        Ok(Option::deserialize(deserializer)?.map(target))
    }
}
