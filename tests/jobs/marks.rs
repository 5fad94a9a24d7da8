//! Reading only what is new: each document once, whatever happens to a run.

use std::process::Stdio;

use bson::oid::ObjectId;
use bson::{Bson, DateTime};
use serde_json::json;
use unmoor_servers::Server;
use unmoor_tests::eventually;

use crate::commits::is_killed;
use crate::hive::{cluster, table};
use crate::mongo::{collection, insert, with_collection};
use crate::*;

const OUT: &str = "path = 'out'";
const BY_AT: &str = "incremental_field = 'at'\ncolumns = { n = 'bigint' }\n";

fn at(n: i64, at: impl Into<Bson>) -> Document {
    doc! { "n": n, "at": at.into() }
}

fn seconds_ago(seconds: i64) -> DateTime {
    DateTime::from_millis(DateTime::now().timestamp_millis() - seconds * 1000)
}

#[test]
fn equal_values_at_the_mark_are_neither_lost_nor_doubled() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
    let dates = [1, 2, 3].map(|day| Bson::from(DateTime::from_millis(day * 86_400_000)));
    let mixed = [Bson::Int32(1), Bson::Double(2.0), Bson::Int64(3)];
    for ([low, tied, high], mark) in
        [(dates, "1970-01-03T00:00:00Z"), (mixed, "2"), (["a", "b", "c"].map(Bson::from), "b")]
    {
        let source = collection(&uri, [at(0, &low), at(1, &tied), at(2, &tied)]) + BY_AT;
        let out = unique("out");
        let night = || workspace.result(&source, &format!("path = '{out}'"));
        assert_eq!((&night()["mark"], &night()["rows"]), (&json!(mark), &json!(0)));
        insert(&uri, &source, [doc! { "_id": "before the others", "n": 3_i64, "at": &tied }]);
        assert_eq!(night()["rows"], 1);
        insert(&uri, &source, [at(4, &tied), at(5, &high)]);
        assert_eq!([night(), night()].map(|result| result["rows"].clone()), [2, 0]);
        assert_eq!(numbers(&workspace.path(&out)), [0, 1, 2, 3, 4, 5]);
    }
}

#[test]
fn object_ids_of_this_very_second_are_loaded_and_an_update_comes_again() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
    let by_id = collection(&uri, [at(0, seconds_ago(9))]) + "incremental_field = '_id'";
    assert_eq!(workspace.succeed(&by_id, OUT), 1);
    // Another writer's ids can be lower within one second.
    let lowest = ObjectId::from_parts((DateTime::now().timestamp_millis() / 1000) as u32, [0; 5], [0; 3]);
    insert(&uri, &by_id, [doc! { "_id": lowest, "n": 1_i64, "at": seconds_ago(8) }]);
    assert_eq!((workspace.succeed(&by_id, OUT), numbers(&workspace.path("out"))), (1, vec![0, 1]));

    let by_time = by_id.replace("'_id'", "'at'");
    workspace.fail(&by_time, OUT, 2, &["loaded by `_id`, which says nothing of `at`"]);
    workspace.succeed(&by_time, "path = 'out'\nmode = 'overwrite'\nreplace = 'table'");
    with_collection(&uri, &by_id, async |orders| {
        orders.delete_one(doc! { "n": 1 }).await?;
        orders.update_one(doc! { "n": 0 }, doc! { "$currentDate": { "at": true } }).await
    });
    assert_eq!((workspace.succeed(&by_time, OUT), numbers(&workspace.path("out"))), (1, vec![0, 0, 1]));
}

#[test]
fn a_lag_waits_for_late_writers_and_a_wrong_clock_does_not_move_the_mark() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
    let source = collection(&uri, [at(0, seconds_ago(9000)), at(2, seconds_ago(100))]) + BY_AT;
    assert_eq!(workspace.succeed(&format!("{source}lag_seconds = 20000"), OUT), 0);
    assert_eq!(workspace.succeed(&format!("{source}lag_seconds = 3600"), OUT), 1);
    insert(&uri, &source, [at(1, seconds_ago(200)), at(9, seconds_ago(-1_000_000))]);
    workspace.warned(&source, OUT, &["only once its time has come"]);
    insert(&uri, &source, [at(3, seconds_ago(50))]);
    workspace.succeed(&source, OUT);
    assert_eq!(numbers(&workspace.path("out")), [0, 1, 2, 3]);
}

#[test]
fn what_a_mark_cannot_see_is_named() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
    let source = collection(&uri, [doc! { "n": 0_i64 }, at(1, Bson::Null), at(2, 5)]) + BY_AT;
    workspace.fail(&source.replace("'at'", "'a_t'"), OUT, 1, &["no document has", "`a_t`"]);
    workspace.fail(&format!("{source}lag_seconds = 1"), OUT, 1, &["`lag_seconds` needs dates"]);
    workspace.fail(&source, "path = 'out'\nmode = 'overwrite'", 2, &["say what to `replace`"]);
    let printing = format!("[sink]\nconnector = 'print'\n[source]\nconnector = 'mongo'\n{source}");
    assert_failed(
        unmoor().arg("run").arg(workspace.write("print.toml", printing)).output().unwrap(),
        2,
        &["keeps no marks"],
    );

    assert_contains(run(workspace.job(&source, OUT).arg("--dry-run")), &[r#""mark":"5""#]);
    assert_eq!(workspace.result(&source, OUT)["rows"], 3);
    insert(&uri, &source, [doc! { "n": 8_i64 }, at(9, "6"), at(3, 6)]);
    workspace.warned(&source, OUT, &["2 more documents have no `at`"]);

    // One is mended as another comes.
    with_collection(&uri, &source, async |orders| orders.delete_one(doc! { "n": 8 }).await);
    insert(&uri, &source, [doc! { "n": 7_i64 }]);
    workspace.warned(&source, OUT, &["1 more documents"]);
    workspace.fail(&source, "path = 'mixed'", 1, &["2 documents have another type in `at` than \"6\""]);

    let other = format!("{source}filter = '{{ n: 9 }}'\n");
    workspace.fail(&other, OUT, 2, &["from another filter or pipeline", "a `mark_name` of its own"]);
    workspace.result(&(other + "mark_name = '../nines'"), OUT);
    assert_eq!(
        (&workspace.result(&source, OUT)["rows"], numbers(&workspace.path("out"))),
        (&json!(0), vec![0, 1, 2, 3, 9])
    );

    insert(&uri, &source, (0..20_001).map(|n| at(n, 7)));
    workspace.warned(&source, OUT, &["cannot list all the documents whose `at` is 7"]);
    assert_eq!(workspace.result(&source, OUT)["rows"], 0);
}

#[test]
fn after_a_kill_at_any_step_the_next_run_neither_loses_nor_doubles_a_row() {
    let Some(uri) = server(MONGO) else { return };
    let workspace = Workspace::new();
    let source = collection(&uri, numbered(0..2, 2)) + "incremental_field = 'n'";
    let sink = "path = 'out'\npartition_by = ['k']";
    let (mut count, mut was_partial) = (2, false);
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
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
    let source = collection(&uri, numbered(0..3, 1)) + "incremental_field = 'n'\n";
    // A live job's marker keeps both from committing until both have read.
    let blocker = workspace.path("out/.unmoor/elsewhere.0123");
    fs::create_dir_all(blocker.join("overwriting")).unwrap();
    let start = |log| {
        let mut job = workspace.job(&source, OUT);
        let job = job.env("RUST_LOG", "info").stdout(Stdio::piped()).stderr(File::create(workspace.path(log)).unwrap());
        let job = job.spawn().unwrap();
        eventually(|| fs::read_to_string(workspace.path(log)).unwrap().contains("waiting for the commit"));
        job
    };
    let jobs = ["first.log", "second.log"].map(start);
    fs::remove_dir_all(blocker).unwrap();
    let mut ends = jobs.map(|job| results(str::from_utf8(&job.wait_with_output().unwrap().stdout).unwrap()).remove(0));
    ends.sort_by_key(|result| result["rows"].as_u64());
    assert_contains(&ends[0]["error"], &["another run has loaded rows"]);
    assert_eq!((&ends[1]["rows"], numbers(&workspace.path("out"))), (&json!(3), vec![0, 1, 2]));
}

#[test]
fn a_first_load_is_divided_and_keeps_to_its_window() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
    let documents = (0..2000).map(|n| at(n, seconds_ago(if n < 1500 { 9000 - n } else { 10 })));
    let source = collection(&uri, documents) + BY_AT + "parallelism = 3\n";
    let mut first = workspace.job(&format!("{source}lag_seconds = 3600"), OUT);
    let log = first.arg("--threads=3").env("RUST_LOG", "unmoor=debug").output().unwrap().stderr;
    assert_contains(String::from_utf8_lossy(&log), &["3 splits", "writing 1,500 rows"]);
    assert_eq!(succeeded(workspace.job(&source, OUT).arg("--threads=3")), [500]);
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..2000));
}

#[test]
fn a_mark_goes_with_its_rows_and_rows_without_one_are_not_doubled() {
    const WHOLE: &str = "path = 'out'\nmode = 'overwrite'\nreplace = 'table'";
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
    let all = collection(&uri, [at(0, seconds_ago(900))]);
    let new = all.clone() + BY_AT;
    workspace.result(&new, OUT);
    insert(&uri, &all, [at(1, seconds_ago(800))]);
    workspace.result(&all, WHOLE);
    workspace.fail(&new, OUT, 2, &["has rows and no mark", "replace = \"table\""]);

    assert_eq!([WHOLE, OUT].map(|sink| workspace.succeed(&new, sink)), [2, 0]);
    assert_eq!(workspace.succeed(&format!("{new}lag_seconds = 3600"), WHOLE), 0);
    assert_eq!((workspace.succeed(&new, OUT), numbers(&workspace.path("out"))), (2, vec![0, 1]));
}

#[test]
fn any_overwrite_takes_the_marks_whose_rows_have_all_gone() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
    for sink in ["path = 'plain'\n", "path = 'partitioned'\npartition_by = ['k']\n"] {
        let all = collection(&uri, numbered(0..4, 2));
        let (new, overwrite) = (all.clone() + "incremental_field = 'n'", format!("{sink}mode = 'overwrite'"));
        workspace.result(&new, sink);
        if sink.contains("partition_by") {
            workspace.result(&format!("{all}filter = '{{ k: 0 }}'"), &overwrite);
            assert_eq!(workspace.result(&new, sink)["rows"], 0);
        }
        insert(&uri, &all, numbered(4..6, 2));
        workspace.result(&all, &overwrite);
        workspace.fail(&new, sink, 2, &["has rows and no mark"]);
    }
}

#[test]
fn a_named_mark_warns_once_of_another_filter_or_collection() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
    let [first, second] = [0..4, 0..6].map(|rows| collection(&uri, numbered(rows, 2)));
    let job = |source, filter| format!("{source}incremental_field = 'n'\nmark_name = 'ours'\nfilter = '{filter}'");
    assert_eq!(workspace.result(&job(&first, "{ k: 1 }"), OUT)["rows"], 2);
    assert_eq!(workspace.warned(&job(&first, "{}"), OUT, &["mark 3 is from another filter"])["rows"], 0);
    // Its 3 has another `_id` than the mark's.
    assert_eq!(workspace.warned(&job(&second, "{}"), OUT, &["mark 3 is from another collection"])["rows"], 3);
    assert_eq!(succeeded(workspace.job(&job(&second, "{}"), OUT).arg("--strict")), [0]);
}

#[test]
fn a_newer_releases_marks_are_refused() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
    let source = collection(&uri, numbered(0..2, 1)) + "incremental_field = 'n'\nmark_name = 'ours'";
    workspace.result(&source, OUT);
    let file = fs::read_dir(workspace.path("out/.unmoor-marks/ours.marks")).unwrap().next().unwrap().unwrap().path();
    fs::write(&file, fs::read_to_string(&file).unwrap().replace(r#"{"version":1,"#, r#"{"version":2,"#)).unwrap();
    workspace.fail(&source, OUT, 1, &["ours.marks are damaged, or from a newer release"]);
}

#[test]
fn a_mark_is_not_taken_for_another_servers_or_a_dropped_tables() {
    let (Some((_, metastore)), Some(uri), workspace) = (cluster(), server(MONGO), Workspace::new()) else { return };
    let Some(other) = or_skip(Server::mongod()) else { return };
    let source = collection(&uri, [at(0, 5)]) + BY_AT;
    workspace.result(&source, OUT);
    assert_eq!(workspace.result(&source.replace("127.0.0.1", "localhost"), OUT)["rows"], 0);
    insert(&other.uri(), &source, [at(1, 4)]);
    workspace.fail(&source.replace(&uri, &other.uri()), OUT, 2, &["from another server's collection"]);
    workspace.fail(&source, &(table(&metastore, &unique("dropped")) + OUT), 2, &["has the marks of earlier loads"]);
}
