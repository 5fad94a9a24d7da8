//! What lets a read go on from its last `_id`, with a new cursor.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bson::{Bson, Document, doc};
use unmoor_records::Error;

use super::chunk::Chunk;
use super::ids::Ids;
use super::read_view::{Kind, ReadView};
use super::server::{Cause, Collection, Failure};
use crate::query;

/// The pause before each new cursor, as long as none has brought a document. Each cursor also waits for an election.
const PAUSES: [Duration; 5] = {
    let millis = Duration::from_millis;
    [millis(100), millis(500), millis(1000), millis(2000), millis(4000)]
};

/// How far a read in the order of `_id` has got.
pub struct Bookmark {
    /// Whether two documents may have one `_id`.
    pub may_repeat: bool,
    /// The last `_id` that was read. `None` before the first document.
    last: Option<Bson>,
    failures: usize,
    /// Whether the last `_id` is one that no query can name.
    is_lost: bool,
}

/// Whether documents come with their own `_id`.
pub fn keeps_id(projection: &Document) -> bool {
    let is_kept = |value: &Bson| matches!(value, Bson::Int32(1) | Bson::Int64(1) | Bson::Boolean(true));
    projection
        .iter()
        .all(|(key, value)| !key.starts_with("_id.") && (key != "_id" || is_kept(value)))
}

impl Bookmark {
    pub fn last(&self) -> Option<&Bson> {
        self.last.as_ref()
    }

    pub fn is_usable(&self) -> bool {
        !self.is_lost
    }

    /// Moves the bookmark to the last document of `chunk`, which must not be empty.
    pub fn move_past(&mut self, chunk: &Chunk) {
        self.last = chunk.id(chunk.len() - 1).and_then(|id| query::to_bson(id).ok());
        self.is_lost = self.last.is_none();
        self.failures = 0;
    }

    /// The condition for what is still to be read. Unlike a plain `$gt`, it takes in `_id`s of every type.
    pub fn rest(&self) -> Option<Document> {
        self.last
            .as_ref()
            .map(|last| doc! { "$expr": { "$gt": ["$_id", { "$literal": last }] } })
    }
}

impl Collection {
    /// A new bookmark for a read of `ids`, or `None` if they are read in no order and so cannot be resumed.
    pub(super) fn bookmark(&self, ids: &Ids, read_view: &ReadView) -> Result<Option<Bookmark>, Error> {
        let is_by_id = match ids {
            Ids::Span(_) => true,
            Ids::Part(_) => self.bounds.as_ref().is_some_and(|bounds| bounds.is_by_id),
            Ids::All if self.swept_field.as_deref() == Some("_id") => true,
            // A long read then goes from one snapshot to the next. A capped collection's own order means something.
            Ids::All => read_view.clock.is_some() && read_view.kind != Kind::Capped && self.index.is_none(),
            Ids::MaxKey => false,
        };
        if !self.resume.unwrap_or(is_by_id) || self.pipeline.is_some() || !self.projection.as_ref().is_none_or(keeps_id)
        {
            return Ok(None);
        }
        let lack = match read_view.kind {
            Kind::View | Kind::TimeSeries => "an index on `_id`, and this is a view or a time series",
            Kind::Unknown => "the privilege `listCollections`, to see that the collection is still the same",
            _ => {
                return Ok(Some(Bookmark {
                    may_repeat: !read_view.has_unique_ids(),
                    last: None,
                    failures: 0,
                    is_lost: false,
                }));
            }
        };
        if self.resume.is_some() {
            Err(Error::failed(format!("{self}: `resume` needs {lack}")))
        } else {
            Ok(None)
        }
    }

    /// Waits until a new cursor is worth trying, or gives up.
    pub(super) async fn recover(&self, bookmark: &mut Bookmark, mut failure: Failure) -> Result<(), Error> {
        while let Some(pause) = PAUSES.get(bookmark.failures)
            && failure.is_transient()
            && !bookmark.is_lost
        {
            tracing::warn!("the read will go on after its last `_id`: {}", failure.error);
            // After a whole timeout, one more is enough.
            bookmark.failures += if failure.cause == Cause::Timeout {
                PAUSES.len()
            } else {
                1
            };
            tokio::time::sleep(*pause).await;
            let Err(next) = self.check_identity().await else {
                self.resumptions.fetch_add(1, Ordering::Relaxed);
                return Ok(());
            };
            failure = next;
        }
        Err(failure.error)
    }
}
