//! The ways in which one cursor can give each document just once.
//!
//! A server that follows an index on a field which is being updated may meet a document twice, or not at all. So a
//! cursor reads a snapshot, or else follows an order that no update changes.

use bson::doc;
use mongodb::options::Hint;

use super::ids::Ids;
use super::read_view::{Kind, ReadView};
use super::server::Collection;

/// The most documents of a short read. So many are read well within the life of a snapshot.
const MAX_SHORT_DOCUMENTS: i64 = 10_000;

/// How the server is told to reach the documents.
#[derive(Clone)]
pub enum AccessPath {
    Snapshot,
    Along(Hint),
    /// The server has no index to choose from, or needs one of its own, as for `$text`.
    Free,
}

impl Collection {
    /// The ways to read `ids`, the best first. A server may refuse one, and the next is then tried.
    pub(super) fn access_paths(&self, ids: &Ids, read_view: &ReadView, is_resumable: bool) -> Vec<AccessPath> {
        // A secondary deletes the documents of a chunk that has moved, whoever is reading them. What a part of the
        // bounds misses is left to the next run.
        let may_lose_chunks = read_view.is_sharded && self.login.reads_secondaries() && !matches!(ids, Ids::Part(_));
        if may_lose_chunks && read_view.clock.is_some() {
            return vec![AccessPath::Snapshot];
        }
        if let Some(index) = &self.index {
            return vec![AccessPath::Along(Hint::Name(index.clone()))];
        }
        let snapshot = read_view.clock.as_ref().map(|_| AccessPath::Snapshot);
        let has_ids_order = is_resumable || read_view.kind == Kind::View;
        let order = if has_ids_order { "_id" } else { "$natural" };
        let fixed_order = self
            .may_choose_an_index(read_view)
            .then(|| AccessPath::Along(Hint::Keys(doc! { order: 1 })));
        let [best, second] = match ids {
            Ids::Part(part) => [self.parts()[*part].index.clone().map(AccessPath::Along), None],
            Ids::Span(_) | Ids::MaxKey => [snapshot, None],
            Ids::All if is_resumable => [snapshot, fixed_order],
            Ids::All if fixed_order.is_none() => [None, None],
            // A snapshot ends after some minutes, and this read cannot go on from there.
            Ids::All if self.is_short() => [snapshot, fixed_order],
            Ids::All => [fixed_order, snapshot],
        };
        [best, second].into_iter().flatten().chain([AccessPath::Free]).collect()
    }

    fn is_short(&self) -> bool {
        self.bounds.is_some() && self.parts().iter().map(|part| part.ids.count).sum::<i64>() <= MAX_SHORT_DOCUMENTS
    }

    fn may_choose_an_index(&self, read_view: &ReadView) -> bool {
        let first_stage = self
            .pipeline
            .iter()
            .flatten()
            .next()
            .and_then(|stage| stage.keys().next());
        let has_condition =
            !self.filter.is_empty() || first_stage.is_some_and(|name| name == "$match" || name == "$sort");
        // A time series has no index on what can be updated in place.
        (has_condition || read_view.kind == Kind::View) && read_view.kind != Kind::TimeSeries
    }
}
