//! Reading only what is new: each document once, whatever happens to a run.

use std::process::Stdio;

use bson::oid::ObjectId;
use bson::{Bson, DateTime};
use serde_json::json;
use unmoor_servers::Server;
use unmoor_tests::eventually;

use crate::commits::is_killed;
use crate::hive::{cluster, table};
use crate::mongo::{DATABASE, collection, insert, name, with_client, with_collection};
use crate::*;

pub const OUT: &str = "path = 'out'";
pub const BY_AT: &str = "incremental_field = 'at'\ncolumns = { n = 'bigint' }\n";

pub fn at(n: i64, at: impl Into<Bson>) -> Document {
    doc! { "n": n, "at": at.into() }
}

pub fn seconds_ago(seconds: i64) -> DateTime {
    DateTime::from_millis(DateTime::now().timestamp_millis() - seconds * 1000)
}

#[test]
fn equal_values_at_the_mark_are_neither_lost_nor_doubled() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let dates = [1, 2, 3].map(|day| Bson::from(DateTime::from_millis(day * 86_400_000)));
    let mixed = [Bson::Int32(1), Bson::Double(2.0), Bson::Int64(3)];
    for ([low, tied, high], mark) in [
        (dates, "1970-01-03T00:00:00Z"),
        (mixed, "2"),
        (["a", "b", "c"].map(Bson::from), "b"),
    ] {
        let source = collection(&uri, [at(0, &low), at(1, &tied), at(2, &tied)]) + BY_AT;
        let out = unique("out");
        let night = || workspace.result(&source, &format!("path = '{out}'"));
        assert_eq!((&night()["mark"], &night()["rows"]), (&json!(mark), &json!(0)));
        insert(
            &uri,
            &source,
            [doc! { "_id": "before the others", "n": 3_i64, "at": &tied }],
        );
        assert_eq!(night()["rows"], 1);
        insert(&uri, &source, [at(4, &tied), at(5, &high)]);
        assert_eq!([night(), night()].map(|result| result["rows"].clone()), [2, 0]);
        assert_eq!(numbers(&workspace.path(&out)), [0, 1, 2, 3, 4, 5]);
    }
}

#[test]
fn object_ids_of_this_very_second_are_loaded_and_an_update_comes_again() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let by_id = collection(&uri, [at(0, seconds_ago(900))]) + "incremental_field = '_id'";
    assert_eq!(workspace.succeed(&by_id, OUT), 1);
    // Another writer's ids can be lower within one second.
    let lowest = ObjectId::from_parts((DateTime::now().timestamp_millis() / 1000) as u32, [0; 5], [0; 3]);
    insert(
        &uri,
        &by_id,
        [doc! { "_id": lowest, "n": 1_i64, "at": seconds_ago(800) }],
    );
    assert_eq!(
        (workspace.succeed(&by_id, OUT), numbers(&workspace.path("out"))),
        (1, vec![0, 1])
    );

    let by_time = by_id.replace("'_id'", "'at'");
    workspace.fail(&by_time, OUT, 2, &["loaded by `_id`, which says nothing of `at`"]);
    workspace.succeed(&by_time, "path = 'out'\nmode = 'overwrite'\nreplace = 'table'");
    with_collection(&uri, &by_id, async |orders| {
        orders.delete_one(doc! { "n": 1 }).await?;
        orders
            .update_one(doc! { "n": 0 }, doc! { "$currentDate": { "at": true } })
            .await
    });
    assert_eq!(
        [by_time.clone(), by_time + "\nlag_seconds = 0"].map(|source| workspace.succeed(&source, OUT)),
        [0, 1]
    );
    assert_eq!(numbers(&workspace.path("out")), [0, 0, 1]);
}

#[test]
fn a_lag_waits_for_late_writers_and_a_wrong_clock_does_not_move_the_mark() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, [at(0, seconds_ago(9000)), at(2, seconds_ago(10))]) + BY_AT;
    assert_eq!(workspace.succeed(&format!("{source}lag_seconds = 20000"), OUT), 0);
    assert_eq!(workspace.succeed(&format!("{source}lag_seconds = 3600"), OUT), 1);
    insert(&uri, &source, [at(1, seconds_ago(200)), at(9, seconds_ago(-1_000_000))]);
    workspace.noted(&source, OUT, &["more than a day ahead in `at`"]);
    assert_eq!(numbers(&workspace.path("out")), [0, 1, 9]);
    insert(&uri, &source, [at(3, seconds_ago(50))]);
    assert_eq!(
        workspace.result(&format!("{source}lag_seconds = 0"), OUT)["counts"],
        Value::Null
    );
    assert_eq!(numbers(&workspace.path("out")), [0, 1, 2, 3, 9]);
}

#[test]
fn a_field_that_can_have_no_mark_is_named() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, [doc! { "n": 0_i64 }, at(1, Bson::Null), at(2, 5)]) + BY_AT;
    workspace.fail(&source.replace("'at'", "'a_t'"), OUT, 1, &["no document has", "`a_t`"]);
    workspace.fail(
        &format!("{source}lag_seconds = 1"),
        OUT,
        1,
        &["`lag_seconds` needs dates"],
    );
    workspace.fail(
        &source,
        "path = 'out'\nmode = 'overwrite'",
        2,
        &["say what to `replace`"],
    );
    let printing = format!("[sink]\nconnector = 'print'\n[source]\nconnector = 'mongo'\n{source}");
    assert_failed(
        unmoor()
            .arg("run")
            .arg(workspace.write("print.toml", printing))
            .output()
            .unwrap(),
        2,
        &["keeps no marks"],
    );

    assert_contains(run(workspace.job(&source, OUT).arg("--dry-run")), &[r#""mark":"5""#]);
    assert!(!workspace.path("out").exists());
}

#[test]
fn whatever_arrives_behind_the_mark_is_loaded_once() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let hours_ago = |hours: i64| Bson::from(seconds_ago(hours * 3600));
    for (first, behind, count) in [
        (hours_ago(1), hours_ago(50), "late_documents"),
        (Bson::from(999_999), 2.into(), "late_documents"),
        ("9".into(), "10".into(), "late_documents"),
        (5.into(), "6".into(), "stray_documents"),
        (5.into(), Bson::Null, "stray_documents"),
        (5.into(), f64::NAN.into(), "stray_documents"),
    ] {
        let source = collection(&uri, [at(0, &first), at(1, &first)]) + BY_AT;
        let out = unique("out");
        let night = || workspace.result(&source, &format!("path = '{out}'"));
        night();
        // The number of documents stays the same.
        with_collection(&uri, &source, async |orders| orders.delete_one(doc! { "n": 0 }).await);
        insert(&uri, &source, [at(2, &behind)]);
        assert_eq!(
            [&night()["counts"], &night()["rows"]],
            [&json!({ count: 1 }), &json!(0)],
            "{behind}"
        );
        assert_eq!(numbers(&workspace.path(&out)), [0, 1, 2], "{behind}");
    }
}

#[test]
fn in_a_large_collection_a_late_or_equal_value_is_found_on_any_page() {
    const COUNT: i64 = 200_000;
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    // The last 25,000 are equal.
    let value = |n: i64| (2 * n).min(350_000);
    let source = collection(&uri, (0..COUNT).map(|n| doc! { "_id": n, "n": n, "at": value(n) })) + BY_AT;
    let index = mongodb::IndexModel::builder().keys(doc! { "at": 1 }).build();
    with_collection(&uri, &source, async |orders| orders.create_index(index).await);
    assert_eq!(workspace.result(&source, OUT)["rows"], COUNT);

    // One has a lower `_id` than all, and one takes the very value of a document that has gone.
    with_collection(&uri, &source, async |orders| {
        orders.delete_many(doc! { "_id": { "$in": [7, 150_000] } }).await
    });
    let late = [(-1, 15), (COUNT, 300_000), (COUNT + 1, 350_000)];
    insert(
        &uri,
        &source,
        late.map(|(n, value)| doc! { "_id": n, "n": n, "at": value }),
    );
    assert_eq!([0; 2].map(|_| workspace.succeed(&source, OUT)), [3, 0]);
    assert!(numbers(&workspace.path("out")).into_iter().eq(-1..COUNT + 2));
}

#[test]
fn a_document_that_starts_to_match_a_filter_or_a_pipeline_is_loaded() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    for selection in [
        "filter = '{ k: 0 }'",
        "pipeline = '[{ $match: { k: 0 } }, { $set: { x: 1 } }]'",
    ] {
        let source = collection(&uri, numbered(0..3, 2)) + "incremental_field = 'n'\n" + selection;
        let out = unique("out");
        workspace.result(&source, &format!("path = '{out}'"));
        with_collection(&uri, &source, async |orders| {
            orders.update_many(doc! {}, doc! { "$set": { "k": 0 } }).await
        });
        workspace.result(&source, &format!("path = '{out}'"));
        assert_eq!(numbers(&workspace.path(&out)), [0, 1, 2], "{selection}");
    }
}

#[test]
fn the_mark_has_the_type_of_most_documents_whichever_come_first() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let document = |n: i64| {
        if n < 1100 {
            at(n, "legacy")
        } else {
            at(n, DateTime::from_millis(0))
        }
    };
    let source = collection(&uri, (0..2300).map(document)) + BY_AT;
    assert_eq!(workspace.result(&source, OUT)["mark"], "1970-01-01T00:00:00Z");
}

#[test]
fn documents_that_share_an_id_are_each_loaded_or_the_job_fails() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let line = |n: i64, value: i32| doc! { "order": "same", "n": n, "at": value };
    let lines = collection(&uri, [line(0, 1), line(1, 2)]);
    let view = unique("view");
    let stages = [doc! { "$set": { "_id": "$order" } }].to_vec();
    let creation = doc! { "create": &view, "viewOn": name(&lines), "pipeline": stages };
    with_client(&uri, async |client| {
        client.database(DATABASE).run_command(creation).await
    });
    let source = lines.replace(name(&lines), &view) + BY_AT;
    workspace.result(&source, OUT);
    insert(&uri, &lines, [line(2, 0), line(3, 3), line(4, 3)]);
    workspace.result(&source, OUT);
    insert(&uri, &lines, [line(5, 3)]);
    workspace.fail(
        &source,
        OUT,
        1,
        &["the same _id \"same\" and the same value", "replace = \"table\""],
    );
    assert_eq!(numbers(&workspace.path("out")), [0, 1, 2, 3, 4]);
}

#[test]
fn after_a_kill_at_any_step_the_next_run_neither_loses_nor_doubles_a_row() {
    let Some(uri) = server(MONGO) else { return };
    let workspace = Workspace::new();
    let source = collection(&uri, numbered(0..2, 2)) + "incremental_field = 'n'";
    let sink = "path = 'out'\npartition_by = ['k']";
    let mut count = 2;
    let mut was_partial = false;
    // The first load is killed too: it has no mark to replace.
    for is_first in [true, false] {
        for step in 1.. {
            if is_first {
                _ = fs::remove_dir_all(workspace.path("out"));
            } else {
                insert(&uri, &source, numbered(count..count + 2, 2));
                count += 2;
            }
            let was_killed = is_killed(&workspace, &mut workspace.job(&source, sink), step);
            was_partial |= numbers(&workspace.path("out")).len() % 2 == 1;
            workspace.succeed(&source, sink);
            assert!(numbers(&workspace.path("out")).into_iter().eq(0..count), "step {step}");
            if !was_killed {
                break;
            }
        }
    }
    assert!(was_partial);
}

#[test]
fn of_two_runs_at_once_one_loads_the_range() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, numbered(0..3, 1)) + "incremental_field = 'n'\n";
    // A live job's marker keeps both from committing until both have read.
    let blocker = workspace.path("out/.unmoor/elsewhere.0123");
    fs::create_dir_all(blocker.join("overwriting")).unwrap();
    let start = |log| {
        let mut job = workspace.job(&source, OUT);
        let job = job
            .env("RUST_LOG", "info")
            .stdout(Stdio::piped())
            .stderr(File::create(workspace.path(log)).unwrap());
        let job = job.spawn().unwrap();
        eventually(|| {
            fs::read_to_string(workspace.path(log))
                .unwrap()
                .contains("waiting for the commit")
        });
        job
    };
    let jobs = ["first.log", "second.log"].map(start);
    fs::remove_dir_all(blocker).unwrap();
    let mut ends = jobs.map(|job| results(str::from_utf8(&job.wait_with_output().unwrap().stdout).unwrap()).remove(0));
    ends.sort_by_key(|result| result["rows"].as_u64());
    assert_contains(&ends[0]["error"], &["another run has loaded rows"]);
    assert_eq!(
        (&ends[1]["rows"], numbers(&workspace.path("out"))),
        (&json!(3), vec![0, 1, 2])
    );
}

#[test]
fn a_first_load_is_divided_and_keeps_to_its_window() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let documents = (0..2000).map(|n| at(n, seconds_ago(if n < 1500 { 9000 - n } else { 10 })));
    let source = collection(&uri, documents) + BY_AT + "parallelism = 3\n";
    let mut first = workspace.job(&format!("{source}lag_seconds = 3600"), OUT);
    let log = first
        .arg("--threads=3")
        .env("RUST_LOG", "unmoor=debug")
        .output()
        .unwrap()
        .stderr;
    assert_contains(String::from_utf8_lossy(&log), &["3 splits", "writing 1,500 rows"]);
    assert_eq!(
        succeeded(workspace.job(&(source + "lag_seconds = 0"), OUT).arg("--threads=3")),
        [500]
    );
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..2000));
}

#[test]
fn a_marks_name_turns_off_no_guard() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let [first, second] = [0..4, 4..6].map(|rows| collection(&uri, numbered(rows, 2)));
    let job =
        |source, name, filter| format!("{source}incremental_field = 'n'\nmark_name = '{name}'\nfilter = '{filter}'");
    assert_eq!(workspace.result(&job(&first, "../odd", "{ k: 1 }"), OUT)["rows"], 2);
    workspace.refuse(
        "changed_source",
        &job(&first, "../odd", "{}"),
        OUT,
        &["from another filter"],
    );
    workspace.refuse(
        "changed_source",
        &job(&second, "../odd", "{ k: 1 }"),
        OUT,
        &["from another collection"],
    );
    workspace.lose(
        "unmarked_rows",
        &job(&first, "even", "{ k: 0 }"),
        OUT,
        &["under another `mark_name`"],
    );
    workspace.result(&job(&second, "other", "{}"), OUT);
    assert_eq!(numbers(&workspace.path("out")), [0, 1, 2, 3, 4, 5]);

    workspace.result(&first, "path = 'plain'");
    workspace.refuse(
        "unmarked_rows",
        &job(&first, "ours", "{}"),
        "path = 'plain'",
        &["has rows and no mark"],
    );
}

#[test]
fn a_newer_releases_marks_are_refused() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let source = collection(&uri, numbered(0..2, 1)) + "incremental_field = 'n'\nmark_name = 'ours'";
    workspace.result(&source, OUT);
    let file = fs::read_dir(workspace.path("out/.unmoor-marks/ours.marks"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    fs::write(
        &file,
        fs::read_to_string(&file)
            .unwrap()
            .replace(r#"{"version":2,"#, r#"{"version":3,"#),
    )
    .unwrap();
    workspace.fail(&source, OUT, 1, &["ours.marks are damaged, or from a newer release"]);
}

#[test]
fn a_mark_is_not_taken_for_another_servers_or_a_dropped_tables() {
    let (Some((_, metastore)), Some(uri), workspace) = (cluster(), server(MONGO), Workspace::new()) else {
        return;
    };
    let Some(other) = or_skip(Server::mongod()) else { return };
    let source = collection(&uri, [at(0, 5)]) + BY_AT;
    workspace.result(&source, OUT);
    assert_eq!(
        workspace.result(&source.replace("127.0.0.1", "localhost"), OUT)["rows"],
        0
    );
    insert(&other.uri(), &source, [at(1, 4)]);
    workspace.fail(
        &source.replace(&uri, &other.uri()),
        OUT,
        2,
        &["from another server's collection"],
    );
    workspace.fail(
        &source,
        &(table(&metastore, &unique("dropped")) + OUT),
        2,
        &["has the marks of earlier loads"],
    );
}
