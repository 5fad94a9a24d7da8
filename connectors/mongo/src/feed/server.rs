//! A collection, and how its server is asked.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use bson::{Document, doc};
use futures::TryStreamExt;
use mongodb::error::{ErrorKind, Result as Answer};
use mongodb::results::CollectionSpecification;
use unmoor_records::Error;

use super::unwanted::Wanted;
use crate::login::Login;
use crate::runtime;

pub struct Collection {
    pub login: Login,
    pub database: String,
    pub name: String,
    pub filter: Document,
    pub projection: Option<Document>,
    pub pipeline: Option<Vec<Document>>,
    pub bounds: Bounds,
    /// `None` if any field may be.
    pub wanted: Option<Wanted>,
    /// The number of cursors, if the job has chosen it.
    pub parallelism: Option<usize>,
    /// `None` leaves it to whether the read is in the order of `_id` anyway.
    pub resume: Option<bool>,
    pub resumptions: AtomicU64,
    /// For each answer from the server.
    pub timeout: Duration,
}

/// The conditions that leave only what is new. One that is empty leaves all.
#[derive(Default)]
pub struct Bounds {
    pub after: Document,
    pub until: Document,
}

/// A request that failed.
pub struct Trouble {
    pub error: Error,
    /// The connection or the cursor is gone, and the documents are still there.
    pub may_pass: bool,
    pub is_timeout: bool,
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self { error, may_pass: false, is_timeout: false }
    }
}

impl Collection {
    /// `database.collection`, which is also what its marks are called by default.
    pub fn namespace(&self) -> String {
        format!("{}.{}", self.database, self.name)
    }

    /// The job's filter and bounds, and `more`.
    pub fn selection(&self, more: impl IntoIterator<Item = Document>) -> Document {
        let own = [&self.filter, &self.bounds.after, &self.bounds.until].map(Document::clone);
        let mut all: Vec<_> = own.into_iter().chain(more).filter(|condition| !condition.is_empty()).collect();
        if all.len() > 1 {
            doc! { "$and": all }
        } else {
            all.pop().unwrap_or_default()
        }
    }

    pub async fn database(&self) -> Result<mongodb::Database, Error> {
        Ok(self.ask(runtime::client(&self.login)).await?.database(&self.database))
    }

    pub async fn collection(&self) -> Result<mongodb::Collection<Document>, Error> {
        Ok(self.database().await?.collection(&self.name))
    }

    /// The request for what `database` says of it.
    pub(super) async fn listing(&self, database: &mongodb::Database) -> Answer<Option<CollectionSpecification>> {
        database.list_collections().filter(doc! { "name": &self.name }).await?.try_next().await
    }

    /// How long the server may work on a question that only serves to make the read quicker.
    pub(super) fn patience(&self) -> Duration {
        (self.timeout / 4).min(Duration::from_millis(500))
    }

    /// For such a question: `None` if the server refuses it.
    pub(super) async fn try_ask<T>(&self, request: impl IntoFuture<Output = Answer<T>>) -> Result<Option<T>, Error> {
        self.ask(async {
            match request.await {
                Err(error) if matches!(*error.kind, ErrorKind::Command(_)) => Ok(None),
                answer => answer.map(Some),
            }
        })
        .await
    }

    pub async fn ask<T>(&self, request: impl IntoFuture<Output = Answer<T>>) -> Result<T, Error> {
        self.attempt(request).await.map_err(|trouble| trouble.error)
    }

    pub(super) async fn attempt<T>(&self, request: impl IntoFuture<Output = Answer<T>>) -> Result<T, Trouble> {
        let (problem, may_pass, is_timeout) = match tokio::time::timeout(self.timeout, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => (self.login.explain(&error), may_pass(&error.kind), false),
            Err(_) => {
                let option = "`timeout_seconds`, or a timeout in `uri`";
                (format!("the server did not answer within {:?} ({option})", self.timeout), true, true)
            }
        };
        Err(Trouble { error: Error::failed(format!("{self}: {problem}")), may_pass, is_timeout })
    }
}

fn may_pass(error: &ErrorKind) -> bool {
    const CURSOR_NOT_FOUND: i32 = 43;
    /// Those that the drivers' specification of retryable reads lists: elections, shutdowns and a router's network.
    const RETRYABLE: [i32; 13] = [6, 7, 89, 91, 134, 189, 262, 9001, 10107, 11600, 11602, 13435, 13436];
    match error {
        ErrorKind::Command(refusal) => refusal.code == CURSOR_NOT_FOUND || RETRYABLE.contains(&refusal.code),
        ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. } | ErrorKind::ServerSelection { .. } => true,
        _ => false,
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MongoDB collection {}", self.namespace())
    }
}
