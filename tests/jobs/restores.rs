//! A collection that is dropped and made again: no other document passes for a loaded one.

use std::ops::Range;

use bson::oid::ObjectId;

use crate::marks::{BY_AT, OUT};
use crate::mongo::{collection, insert, with_collection};
use crate::sweeps::index_at;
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
        let words = ["made again or copied to another server"];
        self.workspace.refuse("reused_ids", &self.source, OUT, &words);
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
fn a_backup_with_object_ids_goes_on_whatever_has_changed_since() {
    let orders: Vec<_> = (0..5_i64)
        .map(|n| doc! { "_id": ObjectId::new(), "n": n, "at": n })
        .collect();
    let Some(table) = Loaded::with(orders[..4].to_vec()) else {
        return;
    };
    let mut lowered = orders[2].clone();
    lowered.insert("at", 0);
    table.refill([orders[0].clone(), lowered]);
    assert_eq!(table.night(), 0);
    table.add([orders[1].clone(), orders[4].clone()]);
    assert_eq!(table.night(), 1);
}

#[test]
fn unchanged_documents_vouch_for_no_other() {
    let Some(table) = Loaded::with(counted(0, 0..100)) else {
        return;
    };
    table.refill(counted(1, 0..1).chain(counted(0, 1..200)));
    let words = ["no higher value: 100, such as"];
    table.workspace.refuse("reused_ids", &table.source, OUT, &words);
}

#[test]
fn a_night_that_finds_the_new_collection_empty_settles_nothing() {
    let Some(table) = Loaded::with(counted(0, 0..3)) else {
        return;
    };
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
    table.add(counted(1, 13..14));
    assert_eq!(table.night(), 1);
    table.add(counted(1, 0..1));
    table.is_refused();
}

#[test]
fn a_copy_with_counted_ids_goes_on_once_it_has_been_allowed() {
    let Some(table) = Loaded::with(counted(0, 0..3)) else {
        return;
    };
    table.refill(counted(0, 0..4));
    let mut job = table.workspace.job(&table.source, OUT);
    assert_eq!(succeeded(job.args(["--allow", "reused_ids"])), [1]);
    assert_eq!(table.night(), 0);
    table.refill(counted(1, 0..4));
    table.is_refused();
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
fn a_night_that_reads_a_view_forgets_no_collection() {
    let Some(table) = Loaded::with(counted(0, 0..3)) else {
        return;
    };
    with_collection(&table.uri, &table.source, async |orders| {
        orders.drop().await?;
        let database = orders.client().database(&orders.namespace().db);
        let view = database.create_collection(orders.name());
        view.view_on("nothing".to_owned()).pipeline([]).await
    });
    assert_eq!(table.night(), 0);
    table.refill(counted(1, 0..3));
    table.is_refused();
}

/// The sink of a job that replaces the rows of one day.
fn day(name: &str) -> String {
    format!("{OUT}\npartition_by = ['dt']\nconstants.dt = '{name}'\nmode = 'overwrite'\nreplace.dt = '{name}'")
}

#[test]
fn a_day_that_is_loaded_again_does_not_lose_its_rows_to_newer_documents_with_their_ids() {
    let Some(table) = Loaded::with(counted(0, 0..3)) else {
        return;
    };
    let workspace = Workspace::new();
    assert_eq!(workspace.succeed(&table.source, &day("a")), 3);
    table.refill((0..3_i64).map(|id| doc! { "_id": id, "n": id, "at": 100 + id }));
    let words = ["3 of the documents"];
    workspace.refuse("fewer_rows", &table.source, &day("a"), &words);
}

#[test]
fn a_day_that_is_loaded_again_finds_an_updated_copy_by_its_object_id() {
    let id = ObjectId::new();
    let order = |at: i64| doc! { "_id": id, "n": at, "at": at };
    let Some(table) = Loaded::with([order(1)]) else {
        return;
    };
    let workspace = Workspace::new();
    assert_eq!(workspace.succeed(&table.source, &day("a")), 1);
    table.refill([order(2)]);
    assert_eq!(workspace.succeed(&table.source, &day("a")), 1);
}

#[test]
fn a_reload_of_a_past_day_leaves_no_page_trusted() {
    const TWO_PAGES: i64 = 70_000;
    let Some(table) = Loaded::with(counted(0, 0..1)) else {
        return;
    };
    table.add(counted(0, 1..TWO_PAGES));
    index_at(&table.uri, &table.source);
    let workspace = Workspace::new();
    let load = |name: &str| workspace.succeed(&table.source, &day(name));
    assert_eq!(["a", "b", "c"].map(load), [TWO_PAGES as u64, 0, 0]);
    // Just the first page, whose digest is then as it was.
    table.refill(counted(1, 0..1 << 16));
    index_at(&table.uri, &table.source);
    assert_eq!(load("b"), 0);
    workspace.refuse("reused_ids", &table.source, &day("d"), &["65536"]);
}
