//! Tells a restored collection from one that was made again with other documents under the old ids.
//!
//! The roster keeps the fingerprints of a few whole documents, its *witnesses*. When the collection gets another UUID,
//! all loads so far are *in doubt*, until the witnesses are found unchanged. A job takes no document for one that a
//! doubted load has brought. The doubt outlasts the night, since a new collection may be empty at first.

use bson::{Bson, Document, RawBsonRef, RawDocument, doc};
use serde::{Deserialize, Serialize};
use unmoor_records::Error;

use super::index::Index;
use super::key::Sighting;
use crate::value::fingerprint;

const WITNESSES: i64 = 8;

/// What the roster knows of the collections that its loads came from.
#[derive(Default, Serialize, Deserialize)]
pub struct Provenance {
    witnesses: Vec<Witness>,
    /// The witnesses say nothing of the loads up to this one, which came from an earlier collection than theirs.
    last_unwitnessed: u32,
    /// The loads up to this one came from a collection of which the present one is not known to be a copy.
    last_doubted: u32,
}

#[derive(Serialize, Deserialize)]
struct Witness {
    id: Bson,
    fingerprint: i64,
}

impl Provenance {
    pub fn doubt_until(&mut self, load: u32) {
        self.last_doubted = load;
    }

    pub fn end_doubt(&mut self) {
        self.last_doubted = 0;
        self.last_unwitnessed = 0;
    }

    pub fn doubts(&self, load: u32) -> bool {
        load <= self.last_doubted
    }

    /// Ends the doubt about the witnesses' loads, if the collection has some of them and none has changed.
    pub async fn hear_witnesses(&mut self, index: &Index) -> Result<(), Error> {
        if self.last_doubted <= self.last_unwitnessed {
            return Ok(());
        }
        let ids: Vec<_> = self.witnesses.iter().map(|witness| &witness.id).collect();
        let found = witnesses(index, doc! { "_id": { "$in": ids } }).await?;
        let is_unchanged = |now: &Witness| self.witnesses.iter().any(|then| then.fingerprint == now.fingerprint);
        if !found.is_empty() && found.iter().all(is_unchanged) {
            self.last_doubted = self.last_unwitnessed;
        }
        Ok(())
    }

    /// Takes the job's documents at the mark `top` for witnesses, or else the collection's last.
    pub async fn renew_witnesses(&mut self, index: &Index, top: &Bson) -> Result<(), Error> {
        let mut found = witnesses(index, index.collection.selection([index.at(top)])).await?;
        if found.is_empty() {
            found = witnesses(index, doc! {}).await?;
        }
        // An empty collection may be waiting for its backup.
        if !found.is_empty() {
            self.witnesses = found;
            self.last_unwitnessed = self.last_doubted;
        }
        Ok(())
    }
}

impl Witness {
    /// `None` if no query can ask for the document's `_id`.
    fn of(document: &RawDocument) -> Option<Self> {
        let sighting = Sighting(document.to_owned());
        sighting.check_id().ok()?;
        Some(Self {
            id: sighting.id().try_into().ok()?,
            fingerprint: fingerprint(RawBsonRef::Document(document)).cast_signed(),
        })
    }
}

/// The last few documents that meet `condition`. The first ones are often settings, which every such collection has.
async fn witnesses(index: &Index, condition: Document) -> Result<Vec<Witness>, Error> {
    let stages = [
        doc! { "$match": condition },
        doc! { "$sort": { "_id": -1 } },
        doc! { "$limit": WITNESSES },
    ];
    let mut found = Vec::new();
    let mut keep = |document: &RawDocument| {
        found.extend(Witness::of(document));
        Ok(())
    };
    index.run(stages, None, &mut keep).await?;
    Ok(found)
}
