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
use crate::feed::{Chunk, Kind, ReadView};
use crate::value::{faithful, fingerprint};

/// The wire version of MongoDB 8.0. The change streams of some earlier versions leave out what `applyOps` writes.
const FIRST_TO_TELL_ALL: i32 = 25;

/// The most bytes of ids, which have to fit in one query.
const MAX_ID_BYTES: usize = 8 << 20;

/// A moment in a replica set's history. A survey that starts at it sees every write up to it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Checkpoint {
    /// A fingerprint of all that has to stay the same, for the oplog to tell the whole story from then on.
    scope: i64,
    time: Timestamp,
}

/// How much an answer may cost, before digests are the cheaper way.
#[derive(Clone, Copy)]
pub struct Allowance {
    pub time: Duration,
    pub ids: usize,
}

/// A change event, as [`stages`] leaves it.
#[derive(Deserialize)]
struct Event {
    kind: String,
    key: Option<RawDocumentBuf>,
    /// The paths that an update has set or removed.
    paths: Option<Vec<String>>,
}

impl Checkpoint {
    /// The moment of `read_view`, or `None` if no oplog can vouch for this job's documents.
    pub async fn of(index: &Index, read_view: &ReadView) -> Result<Option<Self>, Error> {
        let collection = &*index.collection;
        let (Some(clock), Some(identity)) = (&read_view.clock, &read_view.identity) else {
            return Ok(None);
        };
        // A shard that leaves its cluster takes its oplog along, and a clustered collection is scanned for a list of ids.
        if read_view.is_sharded || read_view.kind == Kind::Clustered || watched_keys(index).is_none() {
            return Ok(None);
        }
        let greeting = collection.greeting().await?;
        if greeting.get_i32("maxWireVersion").unwrap_or(0) < FIRST_TO_TELL_ALL {
            return Ok(None);
        }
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

    /// Whether the two are of one job, one collection and one run of its server.
    pub fn has_scope_of(self, other: Self) -> bool {
        self.scope == other.scope
    }

    /// The `_id` of each document that may have come to lie at or below `top` between `earlier` and this checkpoint.
    /// `None` if the server does not tell them all within the `allowance`.
    pub async fn written_since(
        self,
        earlier: Self,
        index: &Index,
        top: &Bson,
        allowance: Allowance,
    ) -> Option<Vec<Bson>> {
        if !self.has_scope_of(earlier) || self.time < earlier.time {
            return None;
        }
        let reading = read(index, stages(earlier.time, &index.field, top), self.time, allowance.ids);
        tokio::time::timeout(allowance.time, reading).await.ok()?
    }
}

/// The top-level keys that decide whether and where the job sees a document. `None` if more than keys decides that.
fn watched_keys(index: &Index) -> Option<HashSet<&str>> {
    let mut keys = HashSet::from([first_key(&index.field)]);
    let mut conditions = vec![&index.collection.filter];
    while let Some(condition) = conditions.pop() {
        for (path, inner) in condition {
            match path.as_str() {
                "$and" | "$or" | "$nor" => conditions.extend(inner.as_array()?.iter().filter_map(Bson::as_document)),
                // By `$expr`, for one, a filter can come to match a document that nobody has written.
                operator if operator.starts_with('$') => return None,
                path => _ = keys.insert(first_key(path)),
            }
        }
    }
    Some(keys)
}

/// A change stream of what comes `after` a time, without the writes that cannot put a document at or below `top`.
fn stages(after: Timestamp, field: &str, top: &Bson) -> [Document; 3] {
    let start = Timestamp {
        increment: after.increment.saturating_add(1),
        ..after
    };
    let mut wanted = doc! { "operationType": { "$ne": "delete" } };
    // A change stream compares strings without the collection's collation.
    if has_order(top) {
        wanted.insert(format!("fullDocument.{field}"), doc! { "$not": { "$gt": top } });
    }
    let set = doc! { "$map": { "input": { "$objectToArray": "$updateDescription.updatedFields" }, "in": "$$this.k" } };
    let truncated = doc! { "$ifNull": ["$updateDescription.truncatedArrays.field", []] };
    let paths = doc! { "$concatArrays": [set, "$updateDescription.removedFields", truncated] };
    [
        // If the server is a shard, documents also come to it from other shards.
        doc! { "$changeStream": { "startAtOperationTime": start, "showMigrationEvents": true } },
        doc! { "$match": wanted },
        doc! { "$project": { "kind": "$operationType", "key": "$documentKey", "paths": paths } },
    ]
}

/// Collects the ids of a change stream's events, until it has passed the time `end`.
///
/// It gives up at any failure. The server refuses a user who lacks `changeStream`, and a start that its oplog no longer
/// has. If the server itself has failed, the survey's next question reports that.
async fn read(index: &Index, stages: [Document; 3], end: Timestamp, max_ids: usize) -> Option<Vec<Bson>> {
    let collection = &*index.collection;
    let watched = watched_keys(index)?;
    let documents = collection.documents().await.ok()?;
    let mut session = collection.session(false).await.ok()?;
    let opening = documents
        .aggregate(stages)
        .batch_size(1 << 14)
        .max_await_time(Duration::from_millis(1))
        .session(&mut session)
        .batch();
    let mut cursor = opening.await.ok()?;
    let mut batches = cursor.stream(&mut session);
    let mut ids = Ids::default();
    loop {
        let batch = batches.try_next().await.ok()??;
        let reached = time_reached(batch.as_raw_document())?;
        let events = Chunk::of_reply(batch).ok()?;
        for at in 0..events.len() {
            ids.take(events.document(at).ok()?, &watched)?;
        }
        if ids.all.len() > max_ids || ids.bytes > MAX_ID_BYTES {
            return None;
        }
        // The events of one transaction share a time, and may fill several batches.
        if reached > end || (reached == end && events.is_empty()) {
            return Some(ids.all);
        }
    }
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
    /// Keeps the event's id if it matters. Returns `None` for an event that no id can stand for.
    fn take(&mut self, event: &RawDocument, watched: &HashSet<&str>) -> Option<()> {
        let Event { kind, key, paths } = bson::deserialize_from_slice(event.as_bytes()).ok()?;
        let matters = match kind.as_str() {
            "insert" | "replace" => true,
            "update" => paths?.iter().any(|path| watched.contains(first_key(path))),
            // The collection was dropped or renamed.
            _ => return None,
        };
        let key = key?;
        if matters && self.keys.insert(key.as_bytes().to_vec()) {
            self.all.push(faithful(&key)?.remove("_id")?);
            self.bytes += key.as_bytes().len();
        }
        Some(())
    }
}

fn first_key(path: &str) -> &str {
    path.split_once('.').map_or(path, |(first, _)| first)
}
