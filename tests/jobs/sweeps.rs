//! A first load reads each document once, and leaves the roster that a survey would.

use bson::oid::ObjectId;
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, DateTime, Timestamp, bson, rawdoc};
use serde_json::json;
use unmoor_servers::Server;

use crate::marks::{BY_AT, OUT, at, seconds_ago};
use crate::mongo::{collection, insert, insert_raw, name, with_collection};
use crate::replicas::interrupted;
use crate::resuming::{admin, on_get_more};
use crate::*;

/// Any filter makes a first load a survey.
const SURVEY: &str = "filter = '{ n: { $gte: 0 } }'\n";

pub fn index_at(uri: &str, source: &str) {
    let index = mongodb::IndexModel::builder().keys(doc! { "at": 1 }).build();
    with_collection(uri, source, async |orders| orders.create_index(index).await);
}

fn documents_examined(server: &Server) -> i64 {
    let status = admin(server, doc! { "serverStatus": 1 });
    let executor = status.get_document("metrics").unwrap().get_document("queryExecutor");
    executor.unwrap().get_i64("scannedObjects").unwrap()
}

#[test]
fn the_pages_and_digests_of_a_first_load_are_the_servers() {
    const TWO_PAGES: i64 = 70_000;
    // So few that each page ends at a value which many documents have.
    const VALUES: i64 = 24;
    let (Some(mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let uri = mongod.uri();
    let kinds: [fn(i64) -> Bson; 5] = [
        |k| DateTime::from_millis(k - 12).into(),
        |k| ObjectId::from_parts(7, [200; 5], [0, k as u8 % 2, 250 - k as u8]).into(),
        |k| {
            Timestamp {
                time: 1 + k as u32 % 3,
                increment: u32::MAX - k as u32,
            }
            .into()
        },
        |k| [bson!(k as i32 - 20), bson!(k as f64 - 20.5), bson!(k - 20)][k as usize % 3].clone(),
        // Doubles do not tell these apart.
        |k| ((1_i64 << 60) + k).into(),
    ];
    for (kind, value) in kinds.into_iter().enumerate() {
        let document = |n: i64| doc! { "_id": n, "n": n, "at": value(n.rem_euclid(VALUES)) };
        let source = collection(&uri, (0..TWO_PAGES).map(document)) + BY_AT;
        index_at(&uri, &source);
        let out = unique("out");
        let night = || {
            let before = documents_examined(&mongod);
            let rows = workspace.succeed(&source, &format!("path = '{out}'"));
            (rows as i64, documents_examined(&mongod) - before)
        };

        let (rows, examined) = night();
        assert!(
            rows == TWO_PAGES && examined < TWO_PAGES * 3 / 2,
            "kind {kind}: {rows}, {examined}"
        );
        // The first page is passed over only if its digest is right.
        let (rows, examined) = night();
        assert!(rows == 0 && examined < TWO_PAGES / 2, "kind {kind}: {rows}, {examined}");
        // A document that was entered on the wrong page would now be loaded again.
        insert(&uri, &source, (-VALUES..0).map(document));
        assert_eq!(night().0, VALUES, "kind {kind}");
        assert!(numbers(&workspace.path(&out)).into_iter().eq(-VALUES..TWO_PAGES));
    }
}

#[test]
fn a_first_load_takes_and_leaves_the_documents_that_a_survey_does() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let decimal = |text: &str| Bson::Decimal128(text.parse().unwrap());
    let odd_numbers = [
        bson!(f64::NAN),
        bson!(f64::NEG_INFINITY),
        bson!(2.5),
        decimal("NaN"),
        decimal("-Infinity"),
        decimal("6.000000000000000000000001"),
    ];
    let odd_times = [10, -3600, -1_000_000].map(|ago| Bson::from(seconds_ago(ago)));
    for (usual, odd) in [(bson!(7), &odd_numbers[..]), (seconds_ago(9000).into(), &odd_times)] {
        let strays = [
            bson!(null),
            bson!("7"),
            bson!([]),
            bson!(["7"]),
            bson!([[&usual]]),
            bson!({ "at": &usual }),
            // It has no order, but is not yet due.
            bson!([seconds_ago(-3600)]),
        ];
        let values = [&usual; 20].into_iter().chain(odd).chain(&strays);
        let holders = values.map(|value| bson!({ "at": value }));
        let wrong_holders = [
            bson!({}),
            usual.clone(),
            bson!([{ "at": "7" }, &usual]),
            bson!([[{ "at": &usual }]]),
        ];
        let documents = holders
            .chain(wrong_holders)
            .zip(0_i64..)
            .map(|(holder, n)| doc! { "n": n, "in": holder });
        let source = collection(&uri, documents) + &BY_AT.replace("'at'", "'in.at'");

        let [swept, surveyed] = ["", SURVEY].map(|filter| {
            let out = unique("out");
            let night = |more: &str| {
                let result = workspace.result(&format!("{source}{filter}{more}"), &format!("path = '{out}'"));
                json!([
                    result["rows"],
                    result["counts"],
                    result["mark"],
                    numbers(&workspace.path(&out))
                ])
            };
            [night(""), night(""), night("lag_seconds = 0")]
        });
        assert_eq!(swept, surveyed);
        assert!(swept[0][1]["stray_documents"].as_u64() >= Some(10), "{}", swept[0]);

        for holder in [
            bson!({ "at": ["7", &usual] }),
            bson!([{ "at": &usual }]),
            bson!([{ "at": [&usual] }]),
        ] {
            insert(&uri, &source, [doc! { "_id": "list", "n": 99_i64, "in": holder }]);
            let words = [name(&source), "_id \"list\" has an array on the path"];
            workspace.fail(&source, OUT, 1, &words);
            assert_failed(
                workspace.job(&source, OUT).arg("--dry-run").output().unwrap(),
                1,
                &words,
            );
            with_collection(&uri, &source, async |orders| orders.delete_one(doc! { "n": 99 }).await);
        }
    }
}

#[test]
fn a_first_load_with_no_date_that_is_old_enough_still_loads_what_is_due() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    for (first, count) in [
        (at(0, seconds_ago(-1_000_000)), "future_documents"),
        (at(0, Bson::Null), "stray_documents"),
    ] {
        for filter in ["", SURVEY] {
            let documents = [first.clone(), at(1, seconds_ago(5))];
            let source = collection(&uri, documents) + BY_AT + filter;
            let out = unique("out");
            let night = |more: &str| {
                let result = workspace.result(&format!("{source}{more}"), &format!("path = '{out}'"));
                json!([result["rows"], result["counts"][count]])
            };
            assert_eq!([night(""), night("")], [json!([1, 1]), json!([0, null])], "{count}");
            assert_eq!(night("lag_seconds = 0"), json!([1, null]));
            assert_eq!(numbers(&workspace.path(&out)), [0, 1]);
        }
    }
}

#[test]
fn a_document_that_changes_during_a_first_load_is_loaded_once() {
    change_documents_during_a_first_load(false, 0);
}

#[test]
fn a_first_load_of_too_many_ids_to_remember_goes_by_their_order() {
    // The new document has a lower `_id` than the cursor has reached.
    change_documents_during_a_first_load(true, 1);
}

fn change_documents_during_a_first_load(is_size_unknown: bool, rows_next_night: u64) {
    const COUNT: i64 = 30_000;
    let (Some(mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    if is_size_unknown {
        admin(
            &mongod,
            doc! { "configureFailPoint": "maxTimeAlwaysTimeOut", "mode": "alwaysOn" },
        );
    }
    let uri = mongod.uri();
    let document = |n: i64| doc! { "_id": n, "n": n, "at": n };
    let source = collection(&uri, (0..COUNT).map(document)) + BY_AT;
    // The cursor has passed the first of each pair, and not the second.
    let [replaced, lowered, emptied] = [1, 2, 3].map(|n| [n, COUNT - 1 - n]);
    let among = |ids: [i64; 2]| doc! { "_id": { "$in": ids.to_vec() } };
    let output = interrupted(&workspace, &mut workspace.job(&source, OUT), &mongod, || {
        with_collection(&uri, &source, async |orders| {
            orders.delete_many(among(replaced)).await?;
            orders.insert_many(replaced.map(document)).await?;
            orders.insert_one(doc! { "_id": -1_i64, "n": -1_i64, "at": 5 }).await?;
            orders.update_many(among(lowered), doc! { "$set": { "at": 0 } }).await?;
            orders.update_many(among(emptied), doc! { "$unset": { "at": 1 } }).await
        });
    });
    assert!(output.status.success(), "{output:?}");
    assert_eq!(workspace.succeed(&source, OUT), rows_next_night);
    assert!(numbers(&workspace.path("out")).into_iter().eq(-1..COUNT));
}

#[test]
fn a_split_of_a_first_load_that_is_tried_again_enters_each_document_once() {
    const COUNT: i64 = 40_000;
    let (Some(mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let documents = (0..COUNT).map(|n| {
        if n % 100 == 0 {
            doc! { "n": n }
        } else {
            at(n, n)
        }
    });
    let source = collection(&mongod.uri(), documents) + BY_AT + "parallelism = 2\nresume = false";
    on_get_more(&mongod, doc! { "times": 1 }, doc! { "errorCode": 43 });
    let sink =
        "path = 'out'\nconstants = { dt = 'a' }\npartition_by = ['dt']\nmode = 'overwrite'\nreplace = { dt = 'a' }";
    let load = || results(&run(workspace.job(&source, sink).arg("--threads=2"))).remove(0);
    assert_eq!(
        load()["counts"],
        json!({ "retried_splits": 1, "stray_documents": COUNT / 100 })
    );
    // An entry too many would pass for a document that has gone, and one too few for one that is late.
    assert_eq!(load()["counts"], json!({ "replaced_rows": COUNT }));
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..COUNT));
}

#[test]
fn the_roster_of_a_first_load_has_legacy_uuids_as_the_server_does() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let id = Binary {
        subtype: BinarySubtype::UuidOld,
        bytes: (0..16).collect(),
    };
    let source = collection(&uri, [doc! { "_id": id, "n": 0_i64, "at": 0 }]) + BY_AT + "legacy_uuid = 'java'";
    assert_eq!([0; 2].map(|_| workspace.succeed(&source, OUT)), [1, 0]);
}

#[test]
fn a_key_that_is_not_utf8_does_not_hide_the_field_behind_it() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let old = doc! { "n": 0_i64, "in": { "at": seconds_ago(9000) } };
    let source = collection(&uri, [old]) + &BY_AT.replace("'at'", "'in.at'");
    let young = rawdoc! { "_id": 1, "n": 1_i64, "in": { "caf~": bson::RawBson::MinKey, "at": seconds_ago(30) } };
    insert_raw(&uri, &source, &young, (b"f~", b"f\xe9"));
    let nights = ["", "lag_seconds = 0"].map(|lag| workspace.succeed(&format!("{source}{lag}"), OUT));
    assert_eq!((nights, numbers(&workspace.path("out"))), ([1, 1], vec![0, 1]));
}
