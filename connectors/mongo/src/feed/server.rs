//! Reads a collection through one cursor or several.

use std::fmt;
use std::time::Duration;

use bson::{Bson, Document, doc};
use futures::TryStreamExt;
use mongodb::options::Hint;
use mongodb::results::CollectionType;
use tokio::sync::mpsc::Sender;
use unmoor_records::Error;

use super::chunk::{CHUNK_DOCUMENTS, Chunk, Message};
use crate::login::Login;
use crate::runtime;

pub struct Collection {
    pub login: Login,
    pub database: String,
    pub name: String,
    pub filter: Document,
    pub projection: Option<Document>,
    pub parallelism: usize,
    /// For each answer from the server.
    pub timeout: Duration,
}

/// What one cursor reads.
#[derive(Clone, Copy)]
enum Part<'a> {
    Whole,
    /// Of the `_id` index: from one `_id` up to but not including another.
    Span(&'a Bson, &'a Bson),
    /// The one `_id` that no span can include.
    MaxKey,
}

impl Collection {
    pub async fn read(&self, sender: &Sender<Message>) -> Result<(), Error> {
        let database = self.ask(runtime::client(&self.login)).await?.database(&self.database);
        let splits = if self.parallelism > 1 { self.splits(&database).await? } else { Vec::new() };
        let ends = splits.iter().chain([&Bson::MaxKey]);
        let spans = [&Bson::MinKey].into_iter().chain(&splits).zip(ends).map(|(from, to)| Part::Span(from, to));
        let parts: Vec<_> = if splits.is_empty() { vec![Part::Whole] } else { spans.chain([Part::MaxKey]).collect() };
        let collection = database.collection(&self.name);
        let cursors = parts.into_iter().map(|part| self.drain(&collection, part, sender));
        if futures::future::try_join_all(cursors).await?.contains(&true) {
            return Ok(());
        }
        // The server answers for a misspelt name as for an empty collection.
        let names = database.list_collection_names().authorized_collections(true).filter(doc! { "name": &self.name });
        if self.ask(names).await?.is_empty() {
            Err(Error::failed(format!("{self}: there is no such collection")))
        } else {
            Ok(())
        }
    }

    /// Returns whether there was any document.
    async fn drain(
        &self,
        collection: &mongodb::Collection<Document>,
        part: Part<'_>,
        sender: &Sender<Message>,
    ) -> Result<bool, Error> {
        let bound = |id: &Bson| doc! { "_id": id };
        let mut find = match part {
            Part::Whole => collection.find(self.filter.clone()),
            Part::MaxKey => collection.find(doc! { "$and": [bound(&Bson::MaxKey), &self.filter] }),
            // Bounds on the index, unlike `$gte` and `$lt`, take in `_id`s of every type.
            Part::Span(from, to) => {
                let find = collection.find(self.filter.clone()).hint(Hint::Keys(doc! { "_id": 1 }));
                find.min(bound(from)).max(bound(to))
            }
        };
        if let Some(projection) = &self.projection {
            find = find.projection(projection.clone());
        }

        let (mut cursor, mut has_any) = (self.ask(find.batch_size(CHUNK_DOCUMENTS as u32).batch()).await?, false);
        while let Some(batch) = self.ask(cursor.try_next()).await? {
            let chunk = Chunk::of_reply(batch)?;
            has_any |= !chunk.is_empty();
            if sender.send(Ok(Some(chunk))).await.is_err() {
                break;
            }
        }
        Ok(has_any)
    }

    /// `_id`s that cut the collection into similar parts, in the index's order.
    async fn splits(&self, database: &mongodb::Database) -> Result<Vec<Bson>, Error> {
        let mut listed = self.ask(database.list_collections().filter(doc! { "name": &self.name })).await?;
        let has_index = self
            .ask(listed.try_next())
            .await?
            .is_some_and(|found| found.collection_type == CollectionType::Collection && found.id_index.is_some());
        if !has_index || needs_its_own_index(&Bson::from(&self.filter)) {
            tracing::warn!(
                "one cursor reads {self}, since it has no `_id` index to split by or the filter needs another"
            );
            return Ok(Vec::new());
        }
        // The server groups and sorts, so that equality and order are its own, collation included.
        let pipeline = [
            doc! { "$sample": { "size": 64 * self.parallelism as i64 } },
            doc! { "$group": { "_id": "$_id" } },
            doc! { "$sort": { "_id": 1 } },
        ];
        let cursor = self.ask(database.collection::<Document>(&self.name).aggregate(pipeline)).await?;
        let sample: Vec<Document> = self.ask(cursor.try_collect()).await?;
        let step = sample.len().div_ceil(self.parallelism).max(1);
        let ids = sample.into_iter().step_by(step).skip(1).filter_map(|mut document| document.remove("_id"));
        Ok(ids.filter(|id| !matches!(id, Bson::MinKey | Bson::MaxKey)).collect())
    }

    async fn ask<T>(&self, request: impl IntoFuture<Output = mongodb::error::Result<T>>) -> Result<T, Error> {
        let problem = match tokio::time::timeout(self.timeout, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => self.login.explain(&error),
            Err(_) => format!(
                "the server did not answer within {:?} (`timeout_seconds`, or a timeout in `uri`)",
                self.timeout
            ),
        };
        Err(Error::failed(format!("{self}: {problem}")))
    }
}

fn needs_its_own_index(filter: &Bson) -> bool {
    match filter {
        Bson::Document(conditions) => conditions.iter().any(|(key, inner)| {
            ["$text", "$near", "$nearSphere"].contains(&key.as_str()) || needs_its_own_index(inner)
        }),
        Bson::Array(alternatives) => alternatives.iter().any(needs_its_own_index),
        _ => false,
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MongoDB collection {}.{}", self.database, self.name)
    }
}
