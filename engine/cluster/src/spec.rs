//! What passes between a job's client and its tasks.

use std::fmt;
use std::net::SocketAddr;

use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::extension::SessionConfigExt;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::error::DataFusionError;
use datafusion::prelude::SessionConfig;
use datafusion_proto::protobuf;
use prost::Message;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use unmoor_job::executor::ConnectorConfig;
use unmoor_job::{Policy, Reported};
use unmoor_records::{Error, Split, Ticket};

/// All that a plan says of its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobKey {
    /// Where its client listens. `None` in the client's own process.
    pub client: Option<SocketAddr>,
    /// Tells it from a later job at that address.
    pub id: u64,
}

/// All that a job's tasks need. Its options may be secret, so it is in no plan, and is not `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobSpec {
    pub policy: Policy,
    /// Whether it has `sql`, and so may not need all of its rows.
    pub is_query: bool,
    pub passes: Vec<PassSpec>,
    /// `None` if the sink takes its rows from the client.
    pub staging: Option<Staging>,
}

/// One pass over a source.
#[derive(Clone, Serialize, Deserialize)]
pub struct PassSpec {
    pub config: ConnectorConfig,
    /// What the source is to give.
    pub columns: SentSchema,
    /// Which of those the plan wants.
    pub picks: Vec<usize>,
    /// Its splits. A source that has none has one `None`.
    pub parts: Vec<Option<Split>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Staging {
    pub config: ConnectorConfig,
    pub columns: SentSchema,
    pub ticket: Ticket,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Task {
    Read { pass: usize, part: usize },
    Stage(u32),
}

/// How one attempt at a task has ended.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub task: Task,
    /// A read's tally, or a stager's receipt.
    pub output: Result<Vec<u8>, Error>,
    /// How many rows it has read.
    pub rows: u64,
    pub reported: Reported,
}

/// A schema that can be sent.
#[derive(Clone, Debug)]
pub struct SentSchema(pub SchemaRef);

impl JobKey {
    /// Ballista gives each task its job's name, also in a stage that has no node of ours.
    pub fn name_in(self, config: SessionConfig) -> SessionConfig {
        config.with_ballista_job_name(&serde_json::json!(self).to_string())
    }

    pub fn of_session(config: &SessionConfig) -> Result<Self, DataFusionError> {
        let settings = config.ballista_config();
        let key = settings
            .settings()
            .get(BALLISTA_JOB_NAME)
            .and_then(|name| serde_json::from_str(name).ok());
        key.ok_or_else(|| DataFusionError::Execution("this job is not Unmoor's".to_owned()))
    }
}

impl JobSpec {
    pub fn configs(&self) -> impl Iterator<Item = &ConnectorConfig> {
        self.passes
            .iter()
            .map(|pass| &pass.config)
            .chain(self.staging.iter().map(|staging| &staging.config))
    }
}

/// A path would let a client have an executor load any file.
pub fn connector_name(config: &ConnectorConfig) -> Result<&str, Error> {
    let is_name = |text: &&str| {
        text.chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
    };
    config.connector.to_str().filter(is_name).ok_or_else(|| {
        config.options.invalid(
            "connector",
            "must be a name, since an executor loads only from its own folders",
        )
    })
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.id)
    }
}

impl Serialize for SentSchema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        protobuf::Schema::try_from(&*self.0)
            .map_err(ser::Error::custom)?
            .encode_to_vec()
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SentSchema {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let message = protobuf::Schema::decode(&*Vec::<u8>::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(Self(Schema::try_from(&message).map_err(de::Error::custom)?.into()))
    }
}
