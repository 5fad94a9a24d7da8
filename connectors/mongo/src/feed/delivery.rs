//! Which documents a read has really brought, of those that a survey had found for it.
//!
//! Between the two a document may change, and so be missed, or arrive, and so be read.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::chunk::Chunk;

/// The most ids in all of one read's reports. Parts past it are reported as if their documents had no ids.
const MAX_REPORTED_IDS: usize = 2 << 20;

/// The number of some documents, and the sum of the fingerprints of their ids.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdSum {
    pub count: i64,
    sum: i64,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Delivery {
    AsSurveyed,
    /// The fingerprints of the ids that the part has brought.
    Other(Vec<u64>),
}

/// What each part that has been read to its end has brought, by its number.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Deliveries(pub BTreeMap<usize, Delivery>);

/// The ids that one cursor has passed on.
pub struct Tracker {
    ids: Vec<u64>,
    /// The ids so far, for finding repeats. `None` if two documents may have one id.
    seen: Option<HashSet<u64>>,
}

impl IdSum {
    pub fn of(ids: impl IntoIterator<Item = u64>) -> Self {
        ids.into_iter().fold(Self::default(), Self::and)
    }

    pub fn and(self, id: u64) -> Self {
        Self {
            count: self.count + 1,
            sum: self.sum.wrapping_add_unsigned(id),
        }
    }
}

impl Deliveries {
    /// Records what `part` has brought, in place of what an earlier pass over it did.
    pub fn record(&mut self, part: usize, expected: IdSum, Tracker { ids, .. }: Tracker) {
        self.0.remove(&part);
        let size = |delivery: &Delivery| {
            if let Delivery::Other(ids) = delivery {
                ids.len()
            } else {
                0
            }
        };
        if IdSum::of(ids.iter().copied()) == expected {
            self.0.insert(part, Delivery::AsSurveyed);
        } else if self.0.values().map(size).sum::<usize>() + ids.len() <= MAX_REPORTED_IDS {
            self.0.insert(part, Delivery::Other(ids));
        }
    }
}

impl Tracker {
    pub fn new(are_ids_unique: bool) -> Self {
        Self {
            ids: Vec::new(),
            seen: are_ids_unique.then(HashSet::new),
        }
    }

    /// Takes out any document that the cursor meets for the second time, since an update has moved it in its index.
    pub fn admit(&mut self, chunk: &mut Chunk) {
        chunk.retain(|id| {
            let is_new = self.seen.as_mut().is_none_or(|seen| seen.insert(id));
            self.ids.extend(is_new.then_some(id));
            is_new
        });
    }
}
