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
    rows.iter_mut().for_each(|row| row.as_object_mut().unwrap().retain(|_, value| !value.is_null()));
    rows.sort_by_key(|row| row["n"].as_i64());
    rows.into()
}

#[test]
fn a_value_that_its_column_cannot_hold_gets_a_second_column_in_hive_and_spark() {
    let (Some((_, metastore)), workspace, name) = (cluster(), Workspace::new(), unique("drift")) else { return };
    let sink = table(&metastore, &name) + "add_columns = true\n";
    night(&workspace, &sink, &[json!({ "n": 1, "price": 20, "tags": [], "note": null })]);
    let later = [json!({ "n": 2, "price": 19.99, "tags": [7] }), json!({ "n": 3, "price": "free", "note": true })];
    assert_contains(&night(&workspace, &sink, &later)["notes"], &["`price__v_double`", "`price__v_string`"]);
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
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else { return };
    let nights = [
        json!({ "n": 1, "price": 19.99, "count": 1, "tags": ["a"] }),
        json!({ "n": 2, "price": 20, "count": null, "tags": [] }),
        json!({ "n": 3, "count": 0.5 }),
    ];
    nights.into_iter().for_each(|document| _ = night(&workspace, "path = 'out'", &[document]));
    // What it remembers only saves reading the files.
    fs::remove_dir_all(workspace.path("out/.unmoor-columns")).unwrap();
    night(&workspace, "path = 'out'", &[json!({ "n": 4, "price": 7, "count": 1.5 })]);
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
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else { return };
    let declaring = |document: Value, more: &str| {
        let columns = "columns = { n = 'bigint', total = 'decimal(4,2)' }";
        format!("{}{columns}\n{more}", workspace.export(document.to_string()))
    };
    workspace.result(&declaring(json!({ "n": 1, "total": 1.5, "coupon": "A" }), ""), GROWING);
    workspace.noted(&declaring(json!({ "n": 2, "gift": true }), ""), GROWING, &["no document has the field `total`"]);
    workspace.result(&declaring(json!({ "n": 3, "secret": 1 }), "other_fields = 'ignore'"), GROWING);
    let expected = json!([{ "n": 1, "total": "1.50", "coupon": "A" }, { "n": 2, "gift": true }, { "n": 3 }]);
    assert_eq!(values(&workspace), expected);
}

#[test]
fn keys_that_are_data_stop_growing_their_struct_and_lose_no_value() {
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else { return };
    let visits = |users: std::ops::Range<i64>| -> Vec<_> {
        users.map(|n| json!({ "n": n, "seen": { format!("user{n}"): n } })).collect()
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
