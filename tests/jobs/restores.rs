//! A collection that is dropped and made again: a copy goes on, and no other document passes for a loaded one.

use std::ops::Range;

use crate::marks::{BY_AT, OUT, seconds_ago};
use crate::mongo::{collection, insert, with_collection};
use crate::*;

/// A table that has had its first load, and the collection that this came from.
struct Loaded {
    workspace: Workspace,
    uri: String,
    source: String,
}

impl Loaded {
    fn with(documents: impl IntoIterator<Item = Document>) -> Option<Self> {
        let uri = server(MONGO)?;
        let loaded = Self {
            workspace: Workspace::new(),
            source: collection(&uri, documents) + BY_AT,
            uri,
        };
        assert!(loaded.night() > 0);
        Some(loaded)
    }

    fn night(&self) -> u64 {
        self.workspace.succeed(&self.source, OUT)
    }

    fn is_refused(&self) {
        let words = ["dropped and made again"];
        self.workspace.refuse("changed_source", &self.source, OUT, &words);
    }

    fn add(&self, documents: impl IntoIterator<Item = Document>) {
        insert(&self.uri, &self.source, documents);
    }

    fn empty(&self) {
        with_collection(&self.uri, &self.source, async |orders| {
            orders.drop().await?;
            let database = orders.client().database(&orders.namespace().db);
            database.create_collection(orders.name()).await
        });
    }

    fn refill(&self, documents: impl IntoIterator<Item = Document>) {
        self.empty();
        self.add(documents);
    }
}

/// Documents whose values are their ids. Those of two `generations` differ in nothing else than `n`.
fn counted(generation: i64, ids: Range<i64>) -> impl Iterator<Item = Document> {
    ids.map(move |id| doc! { "_id": id, "n": generation * 1000 + id, "at": id })
}

#[test]
fn a_restored_collection_goes_on_and_one_that_starts_again_is_refused() {
    let Some(table) = Loaded::with(counted(0, 0..3)) else {
        return;
    };
    table.refill(counted(0, 0..4));
    assert_eq!(table.night(), 1);
    table.refill(counted(1, 0..2));
    table.is_refused();
}

#[test]
fn a_night_that_finds_the_new_collection_empty_settles_nothing() {
    let Some(table) = Loaded::with(counted(0, 0..3)) else {
        return;
    };
    table.empty();
    assert_eq!(table.night(), 0);
    table.add(counted(0, 0..3));
    assert_eq!(table.night(), 0);

    table.empty();
    assert_eq!(table.night(), 0);
    table.add(counted(1, 0..2));
    table.is_refused();
}

#[test]
fn a_collection_with_new_ids_goes_on_and_vouches_for_none_of_the_old() {
    let Some(table) = Loaded::with(counted(0, 0..3)) else {
        return;
    };
    table.refill(counted(1, 10..13));
    assert_eq!([table.night(), table.night()], [3, 0]);
    table.refill(counted(1, 10..14));
    assert_eq!(table.night(), 1);
    table.add(counted(1, 0..1));
    table.is_refused();
}

#[test]
fn a_loss_that_was_allowed_is_not_asked_about_again() {
    let Some(table) = Loaded::with(counted(0, 0..3)) else {
        return;
    };
    table.refill(counted(1, 0..4));
    let mut job = table.workspace.job(&table.source, OUT);
    assert_eq!(succeeded(job.args(["--allow", "changed_source"])), [1]);
    assert_eq!(table.night(), 0);
    table.refill(counted(1, 0..4));
    assert_eq!(table.night(), 0);
}

#[test]
fn other_documents_under_old_ids_do_not_pass_for_lowered_ones() {
    let Some(table) = Loaded::with(counted(0, 10..13)) else {
        return;
    };
    table.refill([doc! { "_id": 11, "n": 1_i64, "at": 1 }]);
    table.is_refused();
    table.refill([doc! { "_id": 11, "n": 1_i64 }]);
    table.is_refused();
}

#[test]
fn settings_that_every_such_collection_has_vouch_for_no_other_document() {
    let young = seconds_ago(-3600);
    // None has the mark's value, since no date is old enough.
    let with_settings = |n: i64| {
        let settings = (0..9).map(|id| doc! { "_id": id, "n": 0_i64 });
        settings.chain([doc! { "_id": 9, "n": n }, doc! { "_id": 10, "at": young }])
    };
    let Some(table) = Loaded::with(with_settings(1)) else {
        return;
    };
    // An update that a night has seen does not make a copy of it a stranger.
    with_collection(&table.uri, &table.source, async |orders| {
        orders.replace_one(doc! { "_id": 9 }, doc! { "n": 2_i64 }).await
    });
    assert_eq!(table.night(), 0);
    // Nor do more documents than there are witnesses.
    let newer = (-20..0).chain(20..40).map(|id| doc! { "_id": id, "at": young });
    table.refill(with_settings(2).chain(newer));
    assert_eq!(table.night(), 0);

    let Some(table) = Loaded::with(with_settings(1)) else {
        return;
    };
    table.refill(with_settings(2));
    table.is_refused();
}
