//! The ways in which one cursor can give each document just once.
//!
//! A server that follows an index on a field which is being updated may meet a document twice, or not at all. So a
//! cursor reads a snapshot, or else follows an order that no update changes.

use bson::doc;
use mongodb::options::Hint;

use super::ids::Ids;
use super::server::Collection;
use super::sight::{Kind, Sight};

#[derive(Clone)]
pub enum Way {
    Snapshot,
    Along(Hint),
    /// The server has no index to choose from, or needs one of its own, as for `$text`.
    Free,
}

impl Collection {
    /// The best first. A server may refuse one, and the next is then tried.
    pub(super) fn ways(&self, ids: &Ids, sight: &Sight, is_resumable: bool) -> Vec<Way> {
        // A secondary deletes the documents of a chunk that has moved, whoever is reading them. What a part of the
        // bounds misses is left to the next run.
        let may_lose_chunks = sight.is_sharded && self.login.reads_secondaries() && !matches!(ids, Ids::Part(_));
        if may_lose_chunks && sight.clock.is_some() {
            return vec![Way::Snapshot];
        }
        if let Some(index) = &self.index {
            return vec![Way::Along(Hint::Name(index.clone()))];
        }
        let has_ids_order = is_resumable || sight.kind == Kind::View;
        let fixed_order = Hint::Keys(if has_ids_order {
            doc! { "_id": 1 }
        } else {
            doc! { "$natural": 1 }
        });
        // A snapshot ends after some minutes, so it is only for a read that can go on from there, or has to have one.
        let wants_snapshot = is_resumable || self.may_choose_an_index(sight);
        let (tries_snapshot, hint) = match ids {
            Ids::Part(part) if self.pipeline.is_none() => (false, self.parts()[*part].index.clone()),
            Ids::Span(_) | Ids::MaxKey => (true, None),
            _ => (wants_snapshot, self.may_choose_an_index(sight).then_some(fixed_order)),
        };
        let snapshot = (tries_snapshot && sight.clock.is_some()).then_some(Way::Snapshot);
        snapshot.into_iter().chain(hint.map(Way::Along)).chain([Way::Free]).collect()
    }

    fn may_choose_an_index(&self, sight: &Sight) -> bool {
        let first_stage = self.pipeline.iter().flatten().next().and_then(|stage| stage.keys().next());
        let has_condition =
            !self.filter.is_empty() || first_stage.is_some_and(|name| name == "$match" || name == "$sort");
        // A time series has no index on what can be updated in place.
        (has_condition || sight.kind == Kind::View) && sight.kind != Kind::TimeSeries
    }
}
