//! On a replica set, a night looks only at the documents that were written since the last, and misses none.

use bson::{Bson, DateTime, RawDocumentBuf, rawdoc};
use mongodb::IndexModel;
use mongodb::options::{Collation, CollationStrength};
use unmoor_tests::eventually;

use crate::marks::{BY_AT, OUT};
use crate::mongo::{DATABASE, insert, insert_raw, name, with_client, with_collection};
use crate::replicas::ReplicaSet;
use crate::resuming::{admin, on_get_more};
use crate::*;

/// Enough for a night to ask the oplog.
const COUNT: i64 = 5000;

/// An indexed collection on a replica set of its own, and the table that it is loaded to.
struct Shop {
    set: ReplicaSet,
    workspace: Workspace,
    source: String,
}

fn order(n: i64, at: impl Into<Bson>) -> Document {
    doc! { "_id": n, "n": n, "at": at.into(), "state": 1 }
}

impl Shop {
    fn open(
        documents: impl IntoIterator<Item = Document>,
        options: &str,
        collation: Option<Collation>,
    ) -> Option<Self> {
        let set = ReplicaSet::start(&[1])?;
        let source = format!(
            "uri = '{}'\ndatabase = '{DATABASE}'\ncollection = 'orders'\n{BY_AT}{options}",
            set.uri
        );
        with_client(&set.uri, async |client| {
            let database = client.database(DATABASE);
            let options = mongodb::options::CreateCollectionOptions::builder().collation(collation);
            database.create_collection("orders").with_options(options.build()).await
        });
        let shop = Self {
            set,
            workspace: Workspace::new(),
            source,
        };
        shop.insert(documents);
        let index = IndexModel::builder().keys(doc! { "at": 1 }).build();
        shop.with(async |orders| orders.create_index(index).await);
        Some(shop)
    }

    fn with<T>(&self, work: impl AsyncFnOnce(mongodb::Collection<Document>) -> mongodb::error::Result<T>) -> T {
        with_collection(&self.set.uri, &self.source, work)
    }

    fn insert(&self, documents: impl IntoIterator<Item = Document>) {
        insert(&self.set.uri, &self.source, documents);
    }

    /// Inserts `document` with bytes that are not UTF-8 for its `~~`.
    fn insert_garbled(&self, document: &RawDocumentBuf) {
        insert_raw(&self.set.uri, &self.source, document, (b"~~", b"\xff\xff"));
    }

    fn set(&self, id: i64, fields: Document) {
        self.with(async |orders| orders.update_one(doc! { "_id": id }, doc! { "$set": fields }).await);
    }

    fn night(&self) -> u64 {
        self.workspace.succeed(&self.source, OUT)
    }

    /// The keys of indexes that the server has gone through so far.
    fn keys_examined(&self) -> i64 {
        let status = admin(&self.set.members[0], doc! { "serverStatus": 1 });
        let executor = status.get_document("metrics").unwrap().get_document("queryExecutor");
        executor.unwrap().get_i64("scanned").unwrap()
    }

    /// A night's rows, and the keys that the server has gone through for it.
    fn watched_night(&self) -> (u64, i64) {
        let before = self.keys_examined();
        (self.night(), self.keys_examined() - before)
    }

    /// A night that must not go through the old documents.
    fn cheap_night(&self) -> u64 {
        let (rows, keys) = self.watched_night();
        assert!(keys < 500, "the server went through {keys} keys");
        rows
    }

    /// A night that must not rely on the oplog.
    fn thorough_night(&self) -> u64 {
        let (rows, keys) = self.watched_night();
        assert!(keys >= COUNT, "the server went through only {keys} keys");
        rows
    }

    fn loaded(&self) -> Vec<i64> {
        numbers(&self.workspace.path("out"))
    }
}

#[test]
fn late_documents_on_any_page_are_found_without_a_look_at_the_others() {
    const THREE_PAGES: i64 = 140_000;
    let Some(shop) = Shop::open((0..THREE_PAGES).map(|n| order(n, n)), "", None) else {
        return;
    };
    assert_eq!([shop.night(), shop.cheap_night()], [THREE_PAGES as u64, 0]);

    // No digest would show the first of these, which has the value of a deleted one and an old id.
    shop.with(async |orders| orders.delete_one(doc! { "_id": 70_000 }).await);
    shop.insert([
        order(-1, 70_000),
        order(-2, 65_535),
        order(-3, 65_536),
        order(-4, THREE_PAGES - 1),
    ]);
    shop.insert([order(THREE_PAGES, THREE_PAGES)]);
    let some = doc! { "n": { "$gte": 0, "$lt": 1000 } };
    shop.with(async |orders| orders.update_many(some, doc! { "$set": { "state": 2 } }).await);
    assert_eq!([shop.cheap_night(), shop.cheap_night()], [5, 0]);
    assert!(shop.loaded().into_iter().eq(-4..=THREE_PAGES));

    // A raised value is a new version, a lowered one is not, and neither is a replacement with the same value.
    shop.set(10, doc! { "at": 100_000 });
    shop.set(135_000, doc! { "at": 5 });
    shop.with(async |orders| orders.replace_one(doc! { "_id": 11 }, order(11, 12)).await);
    shop.with(async |orders| orders.replace_one(doc! { "_id": 12 }, order(12, 12)).await);
    assert_eq!([shop.cheap_night(), shop.cheap_night()], [2, 0]);
}

#[test]
fn a_transaction_of_several_batches_is_loaded_whole() {
    const LATE: i64 = 17_000;
    let Some(shop) = Shop::open((0..COUNT).map(|n| order(n, n)), "", None) else {
        return;
    };
    shop.night();
    with_client(&shop.set.uri, async |client| {
        let orders = client.database(DATABASE).collection(name(&shop.source));
        let mut session = client.start_session().await?;
        session.start_transaction().await?;
        orders
            .insert_many((-LATE..0).map(|n| order(n, 7)))
            .session(&mut session)
            .await?;
        session.commit_transaction().await
    });
    assert_eq!([shop.night(), shop.night()], [LATE as u64, 0]);
}

#[test]
fn of_all_updates_only_those_of_the_filters_fields_are_looked_at() {
    let Some(shop) = Shop::open(
        (0..COUNT).map(|n| order(n, n)),
        "filter = '{ $or: [{ state: 1 }] }'",
        None,
    ) else {
        return;
    };
    shop.set(7, doc! { "state": 0 });
    assert_eq!(shop.night(), COUNT as u64 - 1);
    shop.set(7, doc! { "state": 1 });
    shop.with(async |orders| {
        orders
            .update_many(doc! { "n": { "$lt": 1000 } }, doc! { "$set": { "seen": true } })
            .await
    });
    assert_eq!([shop.cheap_night(), shop.cheap_night()], [1, 0]);
}

#[test]
fn a_document_is_found_when_only_the_time_makes_it_match() {
    for filter in [
        "{ due: { $lte: new Date() } }",
        r#"{ $expr: { $lte: ["$due", "$$NOW"] } }"#,
    ] {
        let due = |n: i64, due: DateTime| doc! { "_id": n, "n": n, "at": n, "due": due };
        let old = (1..COUNT).map(|n| due(n, DateTime::from_millis(0)));
        let Some(shop) = Shop::open(old, &format!("filter = '{filter}'"), None) else {
            return;
        };
        let soon = DateTime::now().saturating_add_millis(3000);
        shop.insert([due(0, soon)]);
        shop.night();
        eventually(|| DateTime::now() > soon);
        shop.night();
        assert!(shop.loaded().into_iter().eq(0..COUNT), "{filter}");
    }
}

#[test]
fn a_late_string_is_found_by_the_order_of_its_collection() {
    let caseless = Collation::builder().locale("en").strength(CollationStrength::Secondary);
    let documents = (0..COUNT).map(|n| order(n, format!("M{n:05}")));
    let Some(shop) = Shop::open(documents, "", Some(caseless.build())) else {
        return;
    };
    shop.night();
    // By their bytes, small letters come after capitals.
    shop.insert([order(-1, "a")]);
    assert_eq!([shop.cheap_night(), shop.cheap_night()], [1, 0]);
}

#[test]
fn a_night_without_the_oplog_misses_nothing() {
    let Some(shop) = Shop::open((0..COUNT).map(|n| order(n, n)), "", None) else {
        return;
    };
    shop.night();
    let rename = |from: &str, to: &str| {
        let [from, to] = [from, to].map(|name| format!("{DATABASE}.{name}"));
        admin(&shop.set.members[0], doc! { "renameCollection": from, "to": to });
    };
    rename("orders", "aside");
    insert(
        &shop.set.uri,
        &shop.source.replace("'orders'", "'aside'"),
        [order(-1, 7)],
    );
    rename("aside", "orders");
    assert_eq!([shop.thorough_night(), shop.cheap_night()], [1, 0]);

    // The server fails the stream as it does when its oplog has moved past the start.
    const HISTORY_LOST: i32 = 286;
    shop.insert([order(-2, 7)]);
    let failure = doc! { "failCommands": ["getMore"], "errorCode": HISTORY_LOST, "appName": "unmoor" };
    let fail_point = doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": failure };
    admin(&shop.set.members[0], fail_point);
    assert_eq!([shop.thorough_night(), shop.cheap_night()], [1, 0]);
    assert!(shop.loaded().into_iter().eq(-2..COUNT));
}

#[test]
fn the_oplog_is_not_trusted_across_a_restart() {
    let Some(mut shop) = Shop::open((0..COUNT).map(|n| order(n, n)), "", None) else {
        return;
    };
    shop.night();
    shop.set.members[0].stop();
    shop.set.members[0].start().unwrap();
    shop.set(0, doc! { "state": 2 });
    assert_eq!([shop.thorough_night(), shop.cheap_night()], [0, 0]);
}

#[test]
fn an_oplog_that_is_slower_than_the_timeout_fails_no_job() {
    let Some(mut shop) = Shop::open((0..COUNT).map(|n| order(n, n)), "", None) else {
        return;
    };
    shop.night();
    shop.insert([order(-1, 7)]);
    shop.source = shop
        .source
        .replace(&shop.set.uri, &format!("{}&socketTimeoutMS=450", shop.set.uri));
    let delay = doc! { "blockConnection": true, "blockTimeMS": 2000 };
    on_get_more(&shop.set.members[0], doc! { "times": 1 }, delay);
    assert_eq!(shop.thorough_night(), 1);
}

#[test]
fn documents_that_a_reload_under_another_filter_has_dropped_come_again() {
    let Some(shop) = Shop::open((0..COUNT).map(|n| order(n, n)), "", None) else {
        return;
    };
    let load = |day: &str, options: &str| {
        let sink =
            format!("{OUT}\npartition_by = ['dt']\nconstants.dt = '{day}'\nmode = 'overwrite'\nreplace.dt = '{day}'");
        let mut job = shop.workspace.job(&(shop.source.clone() + options), &sink);
        succeeded(job.args(["--allow=changed_source", "--allow=fewer_rows"]));
    };
    load("a", "");
    shop.insert([order(COUNT, COUNT)]);
    load("b", "");
    load("a", "filter = '{ n: { $gte: 100 } }'");
    load("c", "");
    assert!(shop.loaded().into_iter().eq(0..=COUNT));
}

#[test]
fn a_late_document_that_no_query_can_ask_for_is_not_passed_over() {
    let Some(shop) = Shop::open((0..COUNT).map(|n| order(n, format!("{n}"))), "", None) else {
        return;
    };
    shop.night();
    for (document, problem) in [
        (
            rawdoc! { "_id": { "a": 1, "a": 2 }, "at": "7" },
            "an `_id` with a key twice",
        ),
        (rawdoc! { "_id": "~~", "at": "7" }, "an `_id` that is not UTF-8"),
        (
            rawdoc! { "_id": -1, "at": "7~~" },
            "an `incremental_field` that is not UTF-8",
        ),
    ] {
        shop.insert_garbled(&document);
        shop.workspace.fail(&shop.source, OUT, 1, &[problem]);
        shop.with(async |orders| orders.delete_many(doc! { "n": null }).await);
    }
    let pattern = bson::Regex {
        pattern: bson::cstr!("a").into(),
        options: bson::cstr!("im").into(),
    };
    let unsorted = rawdoc! { "_id": { "r": pattern }, "at": "7" };
    insert_raw(&shop.set.uri, &shop.source, &unsorted, (b"im", b"mi"));
    shop.workspace.fail(&shop.source, OUT, 1, &["options out of order"]);
}

#[test]
fn a_first_value_that_is_not_utf8_does_not_pass_for_an_empty_collection() {
    let Some(shop) = Shop::open([order(0, "b")], "", None) else {
        return;
    };
    shop.with(async |orders| orders.drop().await);
    shop.insert_garbled(&rawdoc! { "_id": -1, "at": "a~~" });
    shop.insert([order(0, "b")]);
    shop.workspace.fail(&shop.source, OUT, 1, &["not UTF-8"]);
}
