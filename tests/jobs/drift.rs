//! Types change from night to night, and the job goes on with every value.

use serde_json::json;

use crate::hive::{cluster, table};
use crate::*;

const GROWING: &str = "path = 'out'\nadd_columns = true\n";

fn night(workspace: &Workspace, sink: &str, documents: &[Value]) -> Value {
    let lines: String = documents.iter().map(|document| format!("{document}\n")).collect();
    workspace.result(workspace.export(lines), sink)
}

/// The values that are not NULL, as pyarrow reads each file. The rows are in the order of `n`.
fn values(workspace: &Workspace) -> Value {
    let printed = run(unmoor_servers::script().arg("parquet").arg(workspace.path("out")));
    let mut rows: Vec<Value> = serde_json::from_str(&printed).unwrap();
    for row in rows.iter_mut() {
        row.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    }
    rows.sort_by_key(|row| row["n"].as_i64());
    rows.into()
}

#[test]
fn a_value_that_its_column_cannot_hold_gets_a_second_column_in_hive_and_spark() {
    let (Some((_, metastore)), workspace, name) = (cluster(), Workspace::new(), unique("drift")) else {
        return;
    };
    let sink = table(&metastore, &name) + "add_columns = true\n";
    night(
        &workspace,
        &sink,
        &[json!({ "n": 1, "price": 20, "tags": [], "note": null })],
    );
    let later = [
        json!({ "n": 2, "price": 19.99, "tags": [7] }),
        json!({ "n": 3, "price": "free", "note": true }),
    ];
    assert_contains(
        &night(&workspace, &sink, &later)["notes"],
        &["`price__v_double`", "`price__v_string`"],
    );
    night(&workspace, &sink, &[json!({ "n": 4, "price": 21.0 })]);

    let query = format!("SELECT n, price, price__v_double, price__v_string, tags[0], note FROM {name} ORDER BY n");
    let expected = json!([
        [1, 20, null, null, null, null],
        [2, null, 19.99, null, 7, null],
        [3, null, null, "free", null, true],
        [4, 21, null, null, null, null],
    ]);
    assert_eq!(spark(&metastore, &[query]), [expected]);

    let mirror = sink + "mode = 'overwrite'\nreplace = 'table'";
    assert_contains(
        &night(&workspace, &mirror, &[json!({ "n": 5, "price": 0.5 })])["notes"],
        &["is double from now on"],
    );
    assert_eq!(hive_rows(&metastore, &name), [json!([5, 0.5, null, null, null, null])]);
}

#[test]
fn a_folder_remembers_its_columns() {
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else {
        return;
    };
    let nights = [
        json!({ "n": 1, "price": 19.99, "count": 1, "tags": ["a"] }),
        json!({ "n": 2, "price": 20, "count": null, "tags": [] }),
        json!({ "n": 3, "count": 0.5 }),
    ];
    for document in nights {
        _ = night(&workspace, "path = 'out'", &[document]);
    }
    // What it remembers only saves reading the files.
    fs::remove_dir_all(workspace.path("out/.unmoor-columns")).unwrap();
    night(
        &workspace,
        "path = 'out'",
        &[json!({ "n": 4, "price": 7, "count": 1.5 })],
    );
    let expected = json!([
        { "n": 1, "price": 19.99, "count": 1, "tags": ["a"] },
        { "n": 2, "price": 20.0, "tags": [] },
        { "n": 3, "count__v_double": 0.5 },
        { "n": 4, "price": 7.0, "count__v_double": 1.5 },
    ]);
    assert_eq!(values(&workspace), expected);
}

#[test]
fn a_job_declares_some_columns_and_the_others_are_inferred() {
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else {
        return;
    };
    let declaring = |document: Value, more: &str| {
        let columns = "columns = { n = 'bigint', total = 'decimal(4,2)' }";
        format!("{}{columns}\n{more}", workspace.export(document.to_string()))
    };
    workspace.noted(
        &declaring(json!({ "n": 1, "total": 1.5, "coupon": "A" }), ""),
        GROWING,
        &["would leave out: `coupon`"],
    );
    workspace.noted(
        &declaring(json!({ "n": 2, "gift": true }), ""),
        GROWING,
        &["no document has the field `total`"],
    );
    workspace.result(
        &declaring(json!({ "n": 3, "secret": 1 }), "other_fields = 'ignore'"),
        GROWING,
    );
    let expected = json!([{ "n": 1, "total": "1.50", "coupon": "A" }, { "n": 2, "gift": true }, { "n": 3 }]);
    assert_eq!(values(&workspace), expected);
}

#[test]
fn keys_that_are_data_stop_growing_their_struct_and_lose_no_value() {
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else {
        return;
    };
    let visits = |users: std::ops::Range<i64>| -> Vec<_> {
        users
            .map(|n| json!({ "n": n, "seen": { format!("user{n}"): n } }))
            .collect()
    };
    night(&workspace, GROWING, &visits(0..300));
    night(&workspace, GROWING, &visits(300..600));
    let rows = values(&workspace);
    assert_eq!(rows[299]["seen"]["user299"], 299);
    assert_eq!(rows[599], json!({ "n": 599, "seen__v_string": r#"{"user599":599}"# }));
}

#[test]
fn a_key_past_the_limit_is_refused_by_name() {
    let workspace = Workspace::new();
    let source = workspace.export(json!({ "k".repeat(5000): 1 }).to_string());
    workspace.fail(source, GROWING, 1, &["`kkkk", "more than 4096 bytes"]);
}

#[test]
fn no_value_changes_its_meaning_and_no_spelling_of_a_key_stops_the_job() {
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else {
        return;
    };
    night(
        &workspace,
        GROWING,
        &[json!({ "n": 1, "code": 7, "version": 1.5, "name": "a" })],
    );
    let later = [
        json!({ "n": 2, "code": "12e3", "version": "1.10" }),
        json!({ "n": 3, "code": true, "Name": "B", "name": "b" }),
    ];
    night(&workspace, GROWING, &later);
    let expected = json!([
        { "n": 1, "code": 7, "version": 1.5, "name": "a" },
        { "n": 2, "code__v_string": "12e3", "version__v_string": "1.10" },
        { "n": 3, "code__v_boolean": true, "name_0fe07306": "B", "name": "b" },
    ]);
    assert_eq!(values(&workspace), expected);
}

#[test]
fn spellings_that_never_meet_share_their_column_however_common_each_is() {
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else {
        return;
    };
    let sink = "path = 'out'\npartition_by = ['day']";
    night(&workspace, sink, &[json!({ "n": 1, "Day": "a", "userId": 1 })]);
    let later = [
        json!({ "n": 2, "Day": "a", "userId": 2 }),
        json!({ "n": 3, "DAY": "b", "userID": 3 }),
        json!({ "n": 4, "DAY": "b", "userID": 4 }),
        json!({ "n": 5, "day": "a", "userid": 5 }),
    ];
    night(&workspace, sink, &later);
    assert_eq!(
        ["a", "b"].map(|day| numbers(&workspace.path(&format!("out/day={day}")))),
        [&[1, 2, 5][..], &[3, 4]]
    );
    assert!(
        values(&workspace)
            .as_array()
            .unwrap()
            .iter()
            .all(|row| row["userid"] == row["n"])
    );
}

#[test]
fn a_partition_key_gets_no_second_column_and_may_start_as_null() {
    let workspace = Workspace::new();
    let sink = |folder| {
        format!("path = '{folder}'\npartition_by = ['k']\nsort_by = ['s']\nmode = 'overwrite'\nadd_columns = true")
    };
    night(&workspace, &sink("nulls"), &[json!({ "n": 0, "k": null, "s": null })]);
    night(
        &workspace,
        &sink("out"),
        &[json!({ "n": 0, "k": null }), json!({ "n": 1, "k": 1 })],
    );
    for key in ["true", "\"eu\""] {
        workspace.fail(
            workspace.export(format!("{{\"n\":2,\"k\":{key}}}")),
            &sink("out"),
            1,
            &["field `k`", "is no bigint"],
        );
    }
    assert_eq!(numbers(&workspace.path("out")), [0, 1]);
}

#[test]
fn structs_that_are_too_wide_only_together_stop_no_night() {
    let workspace = Workspace::new();
    for n in 0..4 {
        let keys = || Value::from_iter((0..150).map(|key| (format!("k{n}_{key}"), 1)));
        night(
            &workspace,
            GROWING,
            &[json!({ "n": n, "a": keys(), "b": keys(), "c": keys(), "d": keys(), "e": keys() })],
        );
    }
    assert_eq!(numbers(&workspace.path("out")), [0, 1, 2, 3]);
}

#[test]
fn a_column_that_another_writer_has_added_costs_at_most_one_run() {
    let workspace = Workspace::new();
    for n in 0..3 {
        _ = night(
            &workspace,
            "path = 'out'\npartition_by = ['k']",
            &[json!({ "n": n, "k": n })],
        );
    }
    night(&workspace, "path = 'theirs'", &[json!({ "n": 3, "c": "text" })]);
    // It is not the file by which the folder's memory is checked.
    fs::create_dir(workspace.path("out/k=3")).unwrap();
    fs::rename(
        &data_files(&workspace.path("theirs"))[0],
        workspace.path("out/k=3/000000_0"),
    )
    .unwrap();
    let source = workspace.export(r#"{"n":4,"k":4,"c":5}"#);
    workspace.fail(source, "path = 'out'\npartition_by = ['k']", 1, &["run it again"]);
    workspace.noted(source, "path = 'out'\npartition_by = ['k']", &["`c` is string"]);
}
