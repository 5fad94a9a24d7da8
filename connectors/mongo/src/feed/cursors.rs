//! Reads a collection through one cursor or several.

use bson::{Bson, Document, doc};
use futures::TryStreamExt;
use mongodb::raw_batch_cursor::RawBatchCursor;
use tokio::sync::mpsc::Sender;
use unmoor_records::Error;

use super::chunk::{Chunk, Message};
use super::ids::{Ids, within};
use super::resuming::Bookmark;
use super::server::{Collection, Trouble};
use crate::query;

const REPLY_DOCUMENTS: u32 = 8192;

/// How many documents are looked at, for fields that the job has no use for.
const GLANCE: i64 = 8;

impl Collection {
    /// Reads these `ids` or else all, each through a cursor of its own.
    pub async fn read(&self, ids: Option<Vec<Ids>>, sender: &Sender<Message>) -> Result<(), Error> {
        let ids = match ids {
            Some(ids) => ids,
            None => self.spans(self.parallelism.unwrap_or(1)).await?,
        };
        let projection = self.projection().await?;
        let cursors = ids.iter().map(|ids| self.drain(ids, projection.as_ref(), sender));
        if futures::future::try_join_all(cursors).await?.contains(&true) {
            return Ok(());
        }
        // The server answers for a misspelt name as for an empty collection.
        let database = self.database().await?;
        let names = database.list_collection_names().authorized_collections(true).filter(doc! { "name": &self.name });
        if self.ask(names).await?.is_empty() {
            Err(Error::failed(format!("{self}: there is no such collection")))
        } else {
            Ok(())
        }
    }

    async fn projection(&self) -> Result<Option<Document>, Error> {
        let (None, None, Some(wanted)) = (&self.projection, &self.pipeline, &self.wanted) else {
            return Ok(self.projection.clone());
        };
        let documents = self.collection().await?;
        // Without the filter, which may take long to match.
        let first = documents.find(doc! {}).limit(GLANCE).max_time(self.patience()).batch();
        let Some(batch) = self.try_ask(async { first.await?.try_next().await }).await?.flatten() else {
            return Ok(None);
        };
        Ok(wanted.exclusion(&Chunk::of_reply(batch)?))
    }

    /// Returns whether there was any document.
    async fn drain(&self, ids: &Ids, projection: Option<&Document>, sender: &Sender<Message>) -> Result<bool, Error> {
        let (mut bookmark, mut has_any) = (self.bookmark(ids).await?, false);
        loop {
            let pass = async {
                let mut cursor = self.open(ids, projection, bookmark.as_ref()).await?;
                while let Some(batch) = self.attempt(cursor.try_next()).await? {
                    let chunk = Chunk::of_reply(batch)?;
                    has_any |= !chunk.is_empty();
                    if let (Some(bookmark), Some(last)) = (&mut bookmark, chunk.len().checked_sub(1)) {
                        bookmark.move_to(chunk.id(last).and_then(|id| query::to_bson(id).ok()));
                    }
                    if sender.send(Ok(Some(chunk))).await.is_err() {
                        break;
                    }
                }
                Ok::<_, Trouble>(())
            };
            match (pass.await, &mut bookmark) {
                (Ok(()), _) => return Ok(has_any),
                (Err(trouble), Some(bookmark)) => self.recover(bookmark, trouble).await?,
                (Err(trouble), None) => return Err(trouble.error),
            }
        }
    }

    async fn open(
        &self,
        ids: &Ids,
        projection: Option<&Document>,
        bookmark: Option<&Bookmark>,
    ) -> Result<RawBatchCursor, Trouble> {
        let documents = self.collection().await?;
        let max_key = matches!(ids, Ids::MaxKey).then(|| doc! { "_id": Bson::MaxKey });
        let selection = self.selection(max_key.into_iter().chain(bookmark.and_then(Bookmark::rest)));
        if let Some(stages) = &self.pipeline {
            // Some stages must be the first, so an empty one is not put before them.
            let first = (!selection.is_empty()).then(|| doc! { "$match": selection });
            let aggregation = documents.aggregate(first.into_iter().chain(stages.iter().cloned()));
            return self.attempt(aggregation.allow_disk_use(true).batch_size(REPLY_DOCUMENTS).batch()).await;
        }
        let mut find = documents.find(selection);
        if let Ids::Span(span) = ids {
            find = within(find, bookmark.and_then(Bookmark::last).unwrap_or(&span.start), &span.end);
        }
        if bookmark.is_some() {
            // Also for a span, since a router merges its shards' documents in no order of its own.
            find = find.sort(doc! { "_id": 1 });
        }
        if let Some(projection) = projection {
            find = find.projection(projection.clone());
        }
        self.attempt(find.batch_size(REPLY_DOCUMENTS).batch()).await
    }
}
