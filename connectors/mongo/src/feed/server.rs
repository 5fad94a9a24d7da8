//! A collection, and how its server is asked.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use bson::{Document, RawDocumentBuf, doc};
use mongodb::error::{ErrorKind, Result as Answer};
use mongodb::options::Hint;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use unmoor_records::Error;

use super::delivery::{Deliveries, IdSum};
use super::read_view::ReadView;
use super::unwanted::Wanted;
use crate::login::Login;
use crate::runtime;

pub struct Collection {
    pub login: Login,
    pub database: String,
    /// It is empty where the job only lists the database.
    pub name: String,
    pub filter: Document,
    pub projection: Option<Document>,
    pub pipeline: Option<Vec<Document>>,
    /// The name of the index that the job vouches for.
    pub index: Option<String>,
    /// The documents to read, if the job reads only what is new.
    pub bounds: Option<Bounds>,
    /// The `incremental_field` of a first load that reads every document, and sifts them by that field itself.
    pub swept_field: Option<String>,
    pub deliveries: Mutex<Deliveries>,
    pub read_view: OnceCell<Mutex<ReadView>>,
    /// The fields that the columns want, or `None` if any field may be wanted.
    pub wanted: Option<Wanted>,
    /// The number of cursors, if the job has chosen it.
    pub parallelism: Option<usize>,
    /// Whether a read resumes after losing its cursor. With `None`, it does if it is in the order of `_id` anyway.
    pub resume: Option<bool>,
    pub resumptions: AtomicU64,
    /// The documents that a survey has gone through, and has yet to report as progress.
    pub surveyed: AtomicU64,
    /// How long to wait for each answer from the server.
    pub timeout: Duration,
}

/// The documents that are new.
#[derive(Serialize, Deserialize)]
pub struct Bounds {
    /// The parts to read. No document is in two of them.
    pub parts: Vec<Part>,
    /// Whether the new documents are told by their `_id` alone.
    pub is_by_id: bool,
    /// What the survey that found them saw of the collection.
    pub read_view: ReadView,
}

/// What one cursor reads of the new documents.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    /// The part's position among all parts of the survey.
    pub number: usize,
    pub condition: RawDocumentBuf,
    pub ids: IdSum,
    /// The index to follow, for an order that the job's filter has no say in.
    pub index: Option<Hint>,
}

/// A request that failed.
pub struct Failure {
    pub error: Error,
    pub cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The connection or the cursor is gone, and the documents are still there.
    Interruption,
    Timeout,
    /// The server no longer has the past that was asked for.
    OldSnapshot,
    /// The server takes no snapshot, or no hint, for this query.
    Unsupported,
    Other,
}

impl Part {
    pub fn condition(&self) -> Result<Document, Error> {
        Document::try_from(&*self.condition).map_err(Error::failed)
    }
}

impl Failure {
    pub fn is_transient(&self) -> bool {
        matches!(self.cause, Cause::Interruption | Cause::Timeout)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            cause: Cause::Other,
        }
    }
}

impl Collection {
    /// This collection, for a read of only the documents within `bounds`.
    pub fn within(&self, bounds: Bounds) -> Self {
        Self {
            read_view: OnceCell::from(Mutex::new(bounds.read_view.clone())),
            bounds: Some(bounds),
            ..self.unread()
        }
    }

    /// This collection, for a read of all documents that are then sifted by `field`.
    pub fn for_sweep(&self, field: String) -> Self {
        Self {
            read_view: OnceCell::new_with(self.known_read_view().map(Mutex::new)),
            swept_field: Some(field),
            ..self.unread()
        }
    }

    /// Whether the job reads only what is new.
    pub fn is_incremental(&self) -> bool {
        self.bounds.is_some() || self.swept_field.is_some()
    }

    /// The same settings, with nothing that a read has found.
    fn unread(&self) -> Self {
        Self {
            login: self.login.clone(),
            database: self.database.clone(),
            name: self.name.clone(),
            filter: self.filter.clone(),
            projection: self.projection.clone(),
            pipeline: self.pipeline.clone(),
            index: self.index.clone(),
            read_view: OnceCell::new(),
            bounds: None,
            swept_field: None,
            deliveries: Mutex::default(),
            wanted: self.wanted.clone(),
            resumptions: AtomicU64::default(),
            surveyed: AtomicU64::default(),
            ..*self
        }
    }

    /// `database.collection`, which is also what its marks are called by default.
    pub fn namespace(&self) -> String {
        format!("{}.{}", self.database, self.name)
    }

    /// The error, so that it says which collection it is about.
    pub fn name_in(&self, error: Error) -> Error {
        let name = self.to_string();
        match error {
            // The supervisor's word is passed on as it is.
            Error::Failed(message) if !message.starts_with(&name) && message != "cancelled" => {
                Error::Failed(format!("{name}: {message}"))
            }
            Error::Invalid(message) => Error::Invalid(format!("{name}: {message}")),
            error => error,
        }
    }

    pub(super) fn parts(&self) -> &[Part] {
        self.bounds.as_ref().map_or(&[], |bounds| &bounds.parts)
    }

    /// The job's filter, and `more`.
    pub fn selection(&self, more: impl IntoIterator<Item = Document>) -> Document {
        let own = [self.filter.clone()];
        let mut all: Vec<_> = own
            .into_iter()
            .chain(more)
            .filter(|condition| !condition.is_empty())
            .collect();
        if all.len() > 1 {
            doc! { "$and": all }
        } else {
            all.pop().unwrap_or_default()
        }
    }

    pub async fn database(&self) -> Result<mongodb::Database, Error> {
        let connect = async {
            match runtime::client(&self.login).await {
                // The driver checks some options only here, and another try would not mend them.
                Err(error) if matches!(*error.kind, ErrorKind::InvalidArgument { .. }) => Ok(Err(error)),
                client => client.map(Ok),
            }
        };
        match self.ask(connect).await? {
            Ok(client) => Ok(client.database(&self.database)),
            Err(error) => Err(Error::Invalid(format!(
                "`uri` is refused: {}",
                self.login.explain(&error)
            ))),
        }
    }

    /// How long the server may work on a question that only serves to make the read quicker.
    pub(super) fn patience(&self) -> Duration {
        (self.timeout / 4).min(Duration::from_millis(500))
    }

    /// Asks a question that only serves to make the read quicker. Returns `None` if the server refuses it.
    pub async fn try_ask<T>(&self, request: impl IntoFuture<Output = Answer<T>>) -> Result<Option<T>, Error> {
        self.ask(async {
            match request.await {
                Err(error) if matches!(*error.kind, ErrorKind::Command(_)) => Ok(None),
                answer => answer.map(Some),
            }
        })
        .await
    }

    pub async fn ask<T>(&self, request: impl IntoFuture<Output = Answer<T>>) -> Result<T, Error> {
        self.attempt(request).await.map_err(|failure| failure.error)
    }

    pub(super) async fn attempt<T>(&self, request: impl IntoFuture<Output = Answer<T>>) -> Result<T, Failure> {
        let (problem, cause) = match tokio::time::timeout(self.timeout, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => (self.login.explain(&error), cause(&error.kind)),
            Err(_) => {
                let option = "`timeout_seconds`, or a timeout in `uri`";
                (
                    format!("the server did not answer within {:?} ({option})", self.timeout),
                    Cause::Timeout,
                )
            }
        };
        Err(Failure {
            error: Error::failed(format!("{self}: {problem}")),
            cause,
        })
    }
}

fn cause(error: &ErrorKind) -> Cause {
    /// The error codes in the drivers' specification of retryable reads: elections, shutdowns and a router's network.
    const RETRYABLE: [i32; 13] = [6, 7, 89, 91, 134, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436];
    /// CursorNotFound and QueryPlanKilled.
    const LOST_CURSOR: [i32; 2] = [43, 175];
    /// SnapshotTooOld and StaleChunkHistory.
    const FORGOTTEN: [i32; 2] = [239, 272];
    /// BadValue, IllegalOperation, InvalidOptions, CommandNotSupported, OptionNotSupportedOnView, NotImplemented,
    /// SnapshotUnavailable, OperationNotSupportedInTransaction and NoQueryExecutionPlans.
    const REFUSED: [i32; 9] = [2, 20, 72, 115, 167, 238, 246, 263, 291];
    match error {
        ErrorKind::Command(refusal) => match &refusal.code {
            code if RETRYABLE.contains(code) || LOST_CURSOR.contains(code) => Cause::Interruption,
            code if FORGOTTEN.contains(code) => Cause::OldSnapshot,
            code if REFUSED.contains(code) => Cause::Unsupported,
            _ => Cause::Other,
        },
        ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. } | ErrorKind::ServerSelection { .. } => {
            Cause::Interruption
        }
        ErrorKind::IncompatibleServer { .. } => Cause::Unsupported,
        _ => Cause::Other,
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() {
            return write!(f, "MongoDB database {}", self.database);
        }
        write!(f, "MongoDB collection {}", self.namespace())
    }
}
