//! Asks a replica set which documents were written since the last run, so that a survey need look at no others.
//!
//! The answer is complete or there is none. Without one, the survey compares every page with the server.

use std::collections::HashSet;
use std::time::Duration;

use bson::{Bson, Document, RawBsonRef, RawDocument, RawDocumentBuf, Timestamp, doc};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use unmoor_records::Error;

use super::index::Index;
use super::key::has_order;
use crate::feed::{Chunk, Collection, ReadView, has_operator};
use crate::value::fingerprint;

/// By these, a filter can come to match a document that nobody has written.
const UNSTEADY_OPERATORS: [&str; 4] = ["$expr", "$where", "$sampleRate", "$text"];

/// The most bytes of ids, which have to fit in one query.
const MAX_ID_BYTES: usize = 8 << 20;

/// A moment in a replica set's history. A survey that starts at it sees every write up to it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Checkpoint {
    /// A fingerprint of all that has to stay the same, for the oplog to tell the whole story from then on.
    scope: i64,
    time: Timestamp,
}

/// A change event, as [`stages`] leaves it.
#[derive(Deserialize)]
struct Event {
    kind: String,
    key: Option<Document>,
    /// The paths that an update has set or removed.
    paths: Option<Vec<String>>,
}

impl Checkpoint {
    /// The moment of `read_view`, or `None` if no oplog can vouch for this job's documents.
    pub async fn of(collection: &Collection, read_view: &ReadView) -> Result<Option<Self>, Error> {
        let (Some(clock), Some(identity)) = (&read_view.clock, &read_view.identity) else {
            return Ok(None);
        };
        // A shard that leaves its cluster takes its oplog along.
        if read_view.is_sharded || has_operator(&Bson::from(&collection.filter), &UNSTEADY_OPERATORS) {
            return Ok(None);
        }
        let greeting = collection.greeting().await?;
        let topology = greeting.get_document("topologyVersion");
        let Ok(process) = topology.and_then(|topology| topology.get_object_id("processId")) else {
            return Ok(None);
        };
        let scope = doc! {
            // While a server is down, its files can be restored or written with no entry in the oplog.
            "process": process,
            "identity": identity,
            "name": collection.namespace(),
            // The same text is another filter each night if it has `new Date()`.
            "filter": &collection.filter,
        };
        let scope = RawDocumentBuf::try_from(&scope).map_err(Error::failed)?;
        Ok(Some(Self {
            scope: fingerprint(RawBsonRef::Document(&scope)).cast_signed(),
            time: clock.time(),
        }))
    }

    /// The `_id` of each document that may have come to lie at or below `top` between `earlier` and this checkpoint.
    /// `None` if the server cannot tell them all, or takes longer than `patience`.
    pub async fn written_since(
        self,
        earlier: Self,
        index: &Index,
        top: &Bson,
        patience: Duration,
    ) -> Result<Option<Vec<Bson>>, Error> {
        if self.scope != earlier.scope || self.time < earlier.time {
            return Ok(None);
        }
        let reading = read(index, stages(earlier.time, &index.field, top), self.time);
        tokio::time::timeout(patience, reading).await.unwrap_or(Ok(None))
    }
}

/// A change stream from `start` on, without the writes that cannot put a document at or below `top`.
fn stages(start: Timestamp, field: &str, top: &Bson) -> [Document; 3] {
    let mut wanted = doc! { "operationType": { "$ne": "delete" } };
    // A change stream compares strings without the collection's collation.
    if has_order(top) {
        wanted.insert(format!("fullDocument.{field}"), doc! { "$not": { "$gt": top } });
    }
    let set = doc! { "$map": { "input": { "$objectToArray": "$updateDescription.updatedFields" }, "in": "$$this.k" } };
    let truncated = doc! { "$ifNull": ["$updateDescription.truncatedArrays.field", []] };
    let paths = doc! { "$concatArrays": [set, "$updateDescription.removedFields", truncated] };
    [
        doc! { "$changeStream": { "startAtOperationTime": start } },
        doc! { "$match": wanted },
        doc! { "$project": { "kind": "$operationType", "key": "$documentKey", "paths": paths } },
    ]
}

/// Collects the ids of a change stream's events, until it has passed the time `end`.
async fn read(index: &Index, stages: [Document; 3], end: Timestamp) -> Result<Option<Vec<Bson>>, Error> {
    let collection = &*index.collection;
    let documents = collection.documents().await?;
    let mut session = collection.session(false).await?;
    let opening = documents
        .aggregate(stages)
        .batch_size(1 << 14)
        .max_await_time(Duration::from_millis(1))
        .session(&mut session)
        .batch();
    // The server refuses a user who lacks `changeStream`, and a start that its oplog no longer has.
    let Some(mut cursor) = collection.try_ask(opening).await? else {
        return Ok(None);
    };
    let mut batches = cursor.stream(&mut session);
    let mut ids = Ids::default();
    while let Some(Some(batch)) = collection.try_ask(batches.try_next()).await? {
        let Some(reached) = time_reached(batch.as_raw_document()) else {
            break;
        };
        let events = Chunk::of_reply(batch)?;
        for at in 0..events.len() {
            if ids.take(events.document(at)?, index).is_none() {
                return Ok(None);
            }
        }
        // The events of one transaction share a time, and may fill several batches.
        if reached > end || (reached == end && events.is_empty()) {
            return Ok(Some(ids.all));
        }
    }
    Ok(None)
}

/// How far the server has searched its oplog. A resume token starts with the byte 0x82 and that time, in hexadecimal.
fn time_reached(reply: &RawDocument) -> Option<Timestamp> {
    let cursor = reply.get_document("cursor").ok()?;
    let token = cursor.get_document("postBatchResumeToken").ok()?;
    let digits = token.get_str("_data").ok()?.strip_prefix("82")?;
    Some(Timestamp {
        time: u32::from_str_radix(digits.get(..8)?, 16).ok()?,
        increment: u32::from_str_radix(digits.get(8..16)?, 16).ok()?,
    })
}

#[derive(Default)]
struct Ids {
    all: Vec<Bson>,
    /// The encoded keys of `all`, since a busy document has many events.
    keys: HashSet<Vec<u8>>,
    bytes: usize,
}

impl Ids {
    /// Keeps the event's id if it matters. Returns `None` if no list of ids can stand for the events so far.
    fn take(&mut self, event: &RawDocument, index: &Index) -> Option<()> {
        let Event { kind, key, paths } = bson::deserialize_from_slice(event.as_bytes()).ok()?;
        let matters = match kind.as_str() {
            "insert" | "replace" => true,
            "update" if !index.collection.filter.is_empty() => true,
            "update" => paths?.iter().any(|path| first_key(path) == first_key(&index.field)),
            // The collection was dropped or renamed.
            _ => return None,
        };
        let mut key = key?;
        let encoded = key.to_vec().ok()?;
        let size = encoded.len();
        if matters && self.keys.insert(encoded) {
            self.all.push(key.remove("_id")?);
            self.bytes += size;
        }
        (self.bytes <= MAX_ID_BYTES).then_some(())
    }
}

fn first_key(path: &str) -> &str {
    path.split_once('.').map_or(path, |(first, _)| first)
}
