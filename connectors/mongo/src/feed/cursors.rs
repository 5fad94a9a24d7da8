//! Reads a collection through one cursor or several.

use std::sync::PoisonError;

use bson::{Bson, Document, doc};
use futures::{StreamExt, TryStreamExt, stream};
use mongodb::ClientSession;
use mongodb::action::Action;
use mongodb::options::ReadConcern;
use mongodb::raw_batch_cursor::SessionRawBatchCursor;
use tokio::sync::mpsc::Sender;
use unmoor_records::Error;

use super::access::AccessPath;
use super::chunk::{Chunk, Message};
use super::delivery::Tracker;
use super::ids::{Ids, within};
use super::resuming::{Bookmark, keeps_id};
use super::server::{Cause, Collection, Failure};

const REPLY_DOCUMENTS: u32 = 8192;

/// How many documents are looked at, for fields that the job has no use for.
const GLANCE: i64 = 8;

/// One cursor's work, which may take several tries.
struct Drain<'a> {
    ids: &'a Ids,
    projection: Option<&'a Document>,
    sender: &'a Sender<Message>,
    bookmark: Option<Bookmark>,
    /// Tracks the ids that were read, for a part of the bounds whose documents come with their ids.
    tracker: Option<Tracker>,
    /// How many documents have been passed on.
    sent: usize,
}

impl Collection {
    /// Reads each of `ids` through a cursor of its own. Without `ids`, it reads the whole collection.
    pub async fn read(&self, ids: Option<Vec<Ids>>, sender: &Sender<Message>) -> Result<(), Error> {
        let ids = match ids {
            Some(ids) => ids,
            None => self.spans(self.parallelism.unwrap_or(1)).await?,
        };
        let projection = self.projection().await?;
        let drain = |ids| Drain {
            ids,
            projection: projection.as_ref(),
            sender,
            bookmark: None,
            tracker: None,
            sent: 0,
        };
        let cursors: Vec<_> = ids.iter().map(|ids| self.drain(drain(ids))).collect();
        let sent: Vec<usize> = stream::iter(cursors)
            .buffer_unordered(self.parallelism.unwrap_or(1))
            .try_collect()
            .await?;
        if sent.iter().all(|count| *count == 0) {
            self.check_existence().await?;
        }
        self.check_identity().await.map_err(|failure| failure.error)
    }

    async fn projection(&self) -> Result<Option<Document>, Error> {
        let (None, None, Some(wanted)) = (&self.projection, &self.pipeline, &self.wanted) else {
            return Ok(self.projection.clone());
        };
        let documents = self.documents().await?;
        // Without the filter, which may take long to match.
        let first = documents.find(doc! {}).limit(GLANCE).max_time(self.patience()).batch();
        let Some(batch) = self.try_ask(async { first.await?.try_next().await }).await?.flatten() else {
            return Ok(None);
        };
        Ok(wanted.exclusion(&Chunk::of_reply(batch)?, self.swept_field.as_deref()))
    }

    /// Does one cursor's work to its end, and returns the number of documents.
    async fn drain(&self, mut drain: Drain<'_>) -> Result<usize, Error> {
        let read_view = self.read_view().await?;
        drain.bookmark = self.bookmark(drain.ids, &read_view)?;
        if matches!(drain.ids, Ids::Part(_)) && self.projection.as_ref().is_none_or(keeps_id) {
            drain.tracker = Some(Tracker::new(read_view.has_unique_ids()));
        }
        let mut access_paths = self.access_paths(drain.ids, &read_view, drain.bookmark.is_some());
        let mut sent_at_renewal = None;
        while let Err(failure) = self.pass(&mut drain, &access_paths[0]).await {
            let may_start_again = drain.sent == 0 || drain.bookmark.as_ref().is_some_and(Bookmark::is_usable);
            let has_left_member = failure.is_transient() && self.leave_member();
            match (failure.cause, &mut drain.bookmark) {
                (Cause::OldSnapshot, _) if !may_start_again => {
                    return Err(Error::failed(format!(
                        "{}. The read has outlasted its snapshot, and cannot go on from its last `_id`: \
                         read less in one run, or raise the server's `minSnapshotHistoryWindowInSeconds`",
                        failure.error
                    )));
                }
                (Cause::OldSnapshot, _) if sent_at_renewal != Some(drain.sent) => {
                    sent_at_renewal = Some(drain.sent);
                    self.renew_clock().await?;
                }
                (Cause::OldSnapshot | Cause::Unsupported, _) if may_start_again && access_paths.len() > 1 => {
                    _ = access_paths.remove(0)
                }
                (_, Some(bookmark)) => self.recover(bookmark, failure).await?,
                (_, None) if has_left_member && may_start_again => {}
                (_, None) => return Err(failure.error),
            }
        }
        // Once its reader has gone it has stopped early.
        if let (&Ids::Part(part), Some(tracker), false) = (drain.ids, drain.tracker, drain.sender.is_closed()) {
            let mut deliveries = self.deliveries.lock().unwrap_or_else(PoisonError::into_inner);
            let part = &self.parts()[part];
            deliveries.record(part.number, part.ids, tracker);
        }
        Ok(drain.sent)
    }

    /// Opens a cursor, and passes on what it gives.
    async fn pass(&self, drain: &mut Drain<'_>, access: &AccessPath) -> Result<(), Failure> {
        let mut session = self.session(matches!(access, AccessPath::Snapshot)).await?;
        let mut cursor = self.open(drain, access, &mut session).await?;
        let mut batches = cursor.stream(&mut session);
        // The next batch may have more documents with their `_id`, and a read goes on only between two ids.
        let mut held = Vec::new();
        loop {
            let batch = self.attempt(batches.try_next()).await?;
            let has_ended = batch.is_none();
            let ready = match (batch.map(Chunk::of_reply).transpose()?, &drain.bookmark) {
                (None, _) => std::mem::take(&mut held),
                (Some(chunk), Some(bookmark)) if bookmark.may_repeat => hold_back(&mut held, chunk),
                (Some(chunk), _) => vec![chunk],
            };
            for mut chunk in ready.into_iter().filter(|chunk| !chunk.is_empty()) {
                drain.sent += chunk.len();
                for bookmark in drain.bookmark.iter_mut() {
                    bookmark.move_past(&chunk);
                }
                for tracker in drain.tracker.iter_mut() {
                    tracker.admit(&mut chunk);
                }
                if drain.sender.send(Ok(Some(chunk))).await.is_err() {
                    return Ok(());
                }
            }
            if has_ended {
                return Ok(());
            }
        }
    }

    async fn open(
        &self,
        drain: &Drain<'_>,
        access: &AccessPath,
        session: &mut ClientSession,
    ) -> Result<SessionRawBatchCursor, Failure> {
        let Drain {
            ids,
            projection,
            bookmark,
            ..
        } = drain;
        let documents = self.documents().await?;
        let selection = self.selection(
            self.condition(ids)?
                .into_iter()
                .chain(bookmark.as_ref().and_then(Bookmark::rest)),
        );
        let concern = matches!(access, AccessPath::Snapshot).then(ReadConcern::snapshot);
        let hint = if let AccessPath::Along(hint) = access {
            Some(hint.clone())
        } else {
            None
        };
        if let Some(stages) = &self.pipeline {
            // Some stages must be the first, so an empty one is not put before them.
            let first = (!selection.is_empty()).then(|| doc! { "$match": selection });
            let aggregation = documents.aggregate(first.into_iter().chain(stages.iter().cloned()));
            let aggregation = aggregation.optional(hint, |aggregation, hint| aggregation.hint(hint));
            let aggregation = aggregation.optional(concern, |aggregation, concern| aggregation.read_concern(concern));
            return self
                .attempt(
                    aggregation
                        .allow_disk_use(true)
                        .batch_size(REPLY_DOCUMENTS)
                        .session(session)
                        .batch(),
                )
                .await;
        }
        let find = documents.find(selection).optional(hint, |find, hint| find.hint(hint));
        let mut find = find.optional(concern, |find, concern| find.read_concern(concern));
        if let Ids::Span(span) = ids {
            find = within(
                find,
                bookmark.as_ref().and_then(Bookmark::last).unwrap_or(&span.start),
                &span.end,
            );
        }
        if bookmark.is_some() {
            // Also for a span, since a router merges its shards' documents in no order of its own.
            find = find.sort(doc! { "_id": 1 });
        }
        if let Some(projection) = *projection {
            find = find.projection(projection.clone());
        }
        if self.read_view().await?.can_spill {
            find = find.allow_disk_use(true);
        }
        self.attempt(find.batch_size(REPLY_DOCUMENTS).session(session).batch())
            .await
    }

    fn condition(&self, ids: &Ids) -> Result<Option<Document>, Error> {
        Ok(match ids {
            Ids::MaxKey => Some(doc! { "_id": Bson::MaxKey }),
            Ids::Part(part) => Some(self.parts()[*part].condition()?),
            Ids::All if self.bounds.is_some() => {
                let parts: Vec<_> = self
                    .parts()
                    .iter()
                    .map(|part| part.condition())
                    .collect::<Result<_, _>>()?;
                Some(if parts.is_empty() {
                    doc! { "_id": { "$in": [] } }
                } else {
                    doc! { "$or": parts }
                })
            }
            Ids::All | Ids::Span(_) => None,
        })
    }
}

/// Keeps the documents that have the last `_id` so far in `held`, and returns the others.
fn hold_back(held: &mut Vec<Chunk>, chunk: Chunk) -> Vec<Chunk> {
    let Some(last) = chunk.len().checked_sub(1) else {
        return Vec::new();
    };
    let last_id = chunk.comparable_id(last);
    let start = (0..last)
        .rev()
        .find(|&at| chunk.comparable_id(at) != last_id)
        .map_or(0, |at| at + 1);
    if start == 0 && held.last().is_some_and(|before| before.comparable_id(0) == last_id) {
        held.push(chunk);
        return Vec::new();
    }
    let (before, tail) = chunk.split_at(start);
    let mut ready = std::mem::replace(held, vec![tail]);
    ready.push(before);
    ready
}
