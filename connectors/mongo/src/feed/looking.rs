//! Finds out a job's read view, and keeps its reads within it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bson::{Document, doc};
use futures::TryStreamExt;
use mongodb::ClientSession;
use mongodb::options::{CollectionOptions, ReadConcern, SelectionCriteria};
use mongodb::results::{CollectionSpecification, CollectionType};
use unmoor_records::Error;

use super::read_view::{Clock, Kind, ReadView};
use super::server::{Collection, Failure};
use crate::runtime::lock;

/// How long a job waits for a majority to have the newest writes, before it starts without them.
const MAJORITY_WAIT: Duration = Duration::from_secs(1);

/// The wire version of MongoDB 4.4, the first whose `find` can sort on disk.
const FIRST_TO_SPILL: i32 = 9;

impl Collection {
    /// What the job saw when it first looked.
    pub async fn read_view(&self) -> Result<ReadView, Error> {
        let read_view = self
            .read_view
            .get_or_try_init(async || self.look().await.map(Mutex::new))
            .await?;
        Ok(lock(read_view).clone())
    }

    /// The read view, if the job has looked already.
    pub(super) fn known_read_view(&self) -> Option<ReadView> {
        self.read_view.get().map(|read_view| lock(read_view).clone())
    }

    /// Adopts the `read_view` of a job that has looked already, perhaps in another process.
    pub fn adopt(&self, read_view: ReadView) {
        _ = self.read_view.set(Mutex::new(read_view));
    }

    /// The collection, to be read in a [`session`](Self::session).
    pub async fn documents(&self) -> Result<mongodb::Collection<Document>, Error> {
        self.documents_in(&self.read_view().await?).await
    }

    /// A session whose reads see all that the job has seen so far. With `is_snapshot`, they see just that.
    pub async fn session(&self, is_snapshot: bool) -> Result<ClientSession, Error> {
        self.session_at(self.read_view().await?.clock.as_ref(), is_snapshot)
            .await
    }

    /// Has later reads see all that this session has seen.
    pub fn follow(&self, session: &ClientSession) {
        if let Some(read_view) = self.read_view.get() {
            lock(read_view).advance(session);
        }
    }

    /// Moves the clock on, since a server forgets the past after some minutes.
    pub(super) async fn renew_clock(&self) -> Result<(), Error> {
        let read_view = self.read_view().await?;
        if let Some(session) = self.touch(&read_view, read_view.clock.as_ref(), self.timeout).await? {
            self.follow(&session);
        }
        Ok(())
    }

    /// Lets any member answer from now on. Returns whether there was a choice before.
    pub(super) fn leave_member(&self) -> bool {
        self.read_view
            .get()
            .is_some_and(|read_view| lock(read_view).member.take().is_some())
    }

    /// Fails if the name has come to stand for another collection.
    pub async fn check_identity(&self) -> Result<(), Failure> {
        let read_view = self.read_view().await?;
        if read_view.identity.is_none() {
            return Ok(());
        }
        let database = self.database().await?;
        let now = self
            .attempt(self.listing(&database, read_view.member.as_deref()))
            .await?;
        if now.and_then(|found| found.info.uuid) != read_view.identity {
            return Err(Error::failed(format!("{self}: it was dropped or replaced while it was read")).into());
        }
        Ok(())
    }

    /// What a member says of itself.
    pub async fn greeting(&self) -> Result<Document, Error> {
        let database = self.database().await?;
        let member = self.known_read_view().and_then(|read_view| read_view.member);
        self.ask(
            database
                .run_command(doc! { "isMaster": 1 })
                .selection_criteria(choice(&database, member.as_deref())),
        )
        .await
    }

    async fn look(&self) -> Result<ReadView, Error> {
        let database = self.database().await?;
        let greeting = self.greeting().await?;
        let member = match greeting.get_str("me") {
            Ok(member) if self.login.reads_secondaries() => Some(member.to_owned()),
            _ => None,
        };
        let (kind, identity) = match self.try_ask(self.listing(&database, member.as_deref())).await? {
            Some(Some(found)) if found.collection_type == CollectionType::Collection => {
                (kind_of(&found), found.info.uuid)
            }
            Some(Some(found)) => (kind_of(&found), None),
            Some(None) => return Err(self.absence().await),
            None => (Kind::Unknown, None),
        };
        let mut read_view = ReadView {
            kind,
            identity,
            is_sharded: greeting.get_str("msg").is_ok_and(|role| role == "isdbgrid"),
            can_spill: greeting
                .get_i32("maxWireVersion")
                .is_ok_and(|version| version >= FIRST_TO_SPILL),
            clock: if self.login.reads_majority() {
                Clock::of_reply(&greeting)
            } else {
                None
            },
            member,
        };
        if let Some(newest) = &read_view.clock {
            let session = match self.touch(&read_view, Some(newest), MAJORITY_WAIT).await? {
                None => self.touch(&read_view, None, self.timeout).await?,
                session => session,
            };
            read_view.clock = session.as_ref().and_then(Clock::of);
        }
        Ok(read_view)
    }

    /// Reads nothing, to learn what time a majority has reached. `None` if the server refuses.
    async fn touch(
        &self,
        read_view: &ReadView,
        after: Option<&Clock>,
        wait: Duration,
    ) -> Result<Option<ClientSession>, Error> {
        let documents = self.documents_in(read_view).await?;
        let mut session = self.session_at(after, false).await?;
        let nothing = documents
            .find_one(doc! { "_id": { "$in": [] } })
            .max_time(wait)
            .session(&mut session);
        Ok(self.try_ask(nothing).await?.map(|_| session))
    }

    async fn documents_in(&self, read_view: &ReadView) -> Result<mongodb::Collection<Document>, Error> {
        let database = self.database().await?;
        let options = CollectionOptions::builder()
            .selection_criteria(choice(&database, read_view.member.as_deref()))
            .read_concern(read_view.clock.as_ref().map(|_| ReadConcern::majority()));
        Ok(database.collection_with_options(&self.name, options.build()))
    }

    async fn session_at(&self, clock: Option<&Clock>, is_snapshot: bool) -> Result<ClientSession, Error> {
        let database = self.database().await?;
        let start = database.client().start_session();
        let Some(Clock { operation, cluster }) = clock else {
            return self.ask(start.causal_consistency(false)).await;
        };
        let mut session = self
            .ask(if is_snapshot {
                start.snapshot(true).snapshot_time(*operation)
            } else {
                start
            })
            .await?;
        session.advance_cluster_time(cluster);
        session.advance_operation_time(*operation);
        Ok(session)
    }

    /// The collection's entry in `listCollections`. The driver's own call would ask only a primary.
    async fn listing(
        &self,
        database: &mongodb::Database,
        member: Option<&str>,
    ) -> mongodb::error::Result<Option<CollectionSpecification>> {
        let command = database.run_cursor_command(doc! { "listCollections": 1, "filter": { "name": &self.name } });
        command
            .selection_criteria(choice(database, member))
            .await?
            .with_type()
            .try_next()
            .await
    }

    /// Fails if the collection does not exist, for a user who may not list it. The server answers a read of a misspelt
    /// name as if the collection were empty.
    pub async fn check_existence(&self) -> Result<(), Error> {
        let database = self.database().await?;
        let names = database
            .list_collection_names()
            .authorized_collections(true)
            .filter(doc! { "name": &self.name });
        if self.read_view().await?.kind == Kind::Unknown && self.ask(names).await?.is_empty() {
            return Err(self.absence().await);
        }
        Ok(())
    }
}

/// Selects `member`, or else whichever server the connection string prefers.
fn choice(database: &mongodb::Database, member: Option<&str>) -> SelectionCriteria {
    match member.map(str::to_owned) {
        Some(member) => SelectionCriteria::Predicate(Arc::new(move |server| {
            server.address().to_string().eq_ignore_ascii_case(&member)
        })),
        None => database
            .selection_criteria()
            .cloned()
            .unwrap_or(mongodb::options::ReadPreference::Primary.into()),
    }
}

fn kind_of(found: &CollectionSpecification) -> Kind {
    match found.collection_type {
        CollectionType::Collection if found.options.capped == Some(true) => Kind::Capped,
        CollectionType::Collection if found.id_index.is_none() => Kind::Clustered,
        CollectionType::Collection => Kind::Plain,
        CollectionType::Timeseries => Kind::TimeSeries,
        _ => Kind::View,
    }
}
