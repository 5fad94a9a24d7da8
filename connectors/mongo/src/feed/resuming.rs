//! What lets a read go on from its last `_id`, with a new cursor.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bson::{Binary, Bson, Document, doc};
use mongodb::results::CollectionType;
use unmoor_records::Error;

use super::ids::Ids;
use super::server::{Collection, Trouble};

/// Before each new cursor, as long as none has brought a document. Each also waits for a server to be elected.
const PAUSES: [Duration; 5] = {
    let millis = Duration::from_millis;
    [millis(100), millis(500), millis(1000), millis(2000), millis(4000)]
};

/// How far a read in the order of `_id` has got.
pub struct Bookmark {
    /// The collection's UUID. One that is dropped and made again has another.
    identity: Binary,
    /// `None` before the first document.
    last: Option<Bson>,
    failures: usize,
    /// An `_id` was one that no query can name.
    is_lost: bool,
}

/// Whether documents come with their own `_id`.
pub fn keeps_id(projection: &Document) -> bool {
    let is_kept = |value: &Bson| matches!(value, Bson::Int32(1) | Bson::Int64(1) | Bson::Boolean(true));
    projection.iter().all(|(key, value)| !key.starts_with("_id.") && (key != "_id" || is_kept(value)))
}

impl Bookmark {
    pub fn last(&self) -> Option<&Bson> {
        self.last.as_ref()
    }

    pub fn move_to(&mut self, id: Option<Bson>) {
        (self.is_lost, self.last, self.failures) = (id.is_none(), id, 0);
    }

    /// What is still to be read. Unlike a plain `$gt`, it takes in `_id`s of every type.
    pub fn rest(&self) -> Option<Document> {
        self.last.as_ref().map(|last| doc! { "$expr": { "$gt": ["$_id", { "$literal": last }] } })
    }
}

impl Collection {
    /// `None` if these `ids` are read in no order, and so cannot be resumed.
    pub(super) async fn bookmark(&self, ids: &Ids) -> Result<Option<Bookmark>, Error> {
        let is_by_id =
            matches!(ids, Ids::Span(_)) || (self.bounds.until.contains_key("_id") && self.pipeline.is_none());
        if !self.resume.unwrap_or(is_by_id) || !self.projection.as_ref().is_none_or(keeps_id) {
            return Ok(None);
        }
        match self.identity().await {
            Ok(Some(identity)) => Ok(Some(Bookmark { identity, last: None, failures: 0, is_lost: false })),
            Err(Trouble { error, may_pass, .. }) if may_pass || self.resume.is_some() => Err(error),
            _ if self.resume.is_none() => Ok(None),
            _ => Err(Error::failed(format!(
                "{self}: `resume` needs an index on `_id`, and this is a view, a time series or not there"
            ))),
        }
    }

    /// Waits until a new cursor is worth trying, or gives up.
    pub(super) async fn recover(&self, bookmark: &mut Bookmark, mut trouble: Trouble) -> Result<(), Error> {
        while let Some(pause) = PAUSES.get(bookmark.failures).filter(|_| trouble.may_pass && !bookmark.is_lost) {
            tracing::warn!("the read will go on after its last `_id`: {}", trouble.error);
            // After a whole timeout, one more is enough.
            bookmark.failures += if trouble.is_timeout { PAUSES.len() } else { 1 };
            tokio::time::sleep(*pause).await;
            trouble = match self.identity().await {
                Ok(identity) if identity.as_ref() == Some(&bookmark.identity) => {
                    self.resumptions.fetch_add(1, Ordering::Relaxed);
                    return Ok(());
                }
                Ok(_) => Error::failed(format!("{self}: it was dropped or replaced while it was read")).into(),
                Err(trouble) => trouble,
            };
        }
        Err(trouble.error)
    }

    /// `None` unless each `_id` is there once.
    pub async fn identity(&self) -> Result<Option<Binary>, Trouble> {
        let database = self.database().await?;
        let found = self
            .attempt(self.listing(&database))
            .await?
            .filter(|found| found.collection_type == CollectionType::Collection);
        Ok(found.and_then(|found| found.info.uuid))
    }
}
