//! The same job night after night: what changes in the documents is never lost in silence.

use serde_json::json;

use crate::hive::{cluster, table};
use crate::readers::assert_read;
use crate::*;

fn whole_table(metastore: &str, name: &str) -> Value {
    json!({ "metastore": metastore, "table": format!("default.{name}") })
}

#[test]
fn a_table_names_the_fields_and_types_that_it_was_not_made_for() {
    let (Some((_, metastore)), workspace, name) = (cluster(), Workspace::new(), unique("nights")) else {
        return;
    };
    let sink = table(&metastore, &name);
    let first = r#"{"created":1704153600,"customer":{"city":"Oslo"},"paid":null}"#;
    workspace.noted(workspace.export(first), &sink, &["`paid` is taken for a string"]);

    let second = r#"{"created":2,"customer":{"city":"Rome","zip":"00100"},"coupon":"A5","paid":true}"#;
    let result = workspace.lose(
        "dropped_fields",
        workspace.export(second),
        &sink,
        &["`coupon`", "`customer.zip`"],
    );
    assert_contains(&result["notes"], &["`paid` is string"]);
    assert_eq!(result["counts"], json!({ "converted_values": 1, "dropped_values": 2 }));

    let third = workspace.export(r#"{"created":{"$date":"2024-01-02T00:00:00Z"}}"#);
    assert_failed(
        workspace.job(third, &sink).output().unwrap(),
        1,
        &["field `created` has the date", "is no bigint"],
    );
    // The failed runs have left no row.
    let mut rows = read_with("hive4-row", &[whole_table(&metastore, &name)]).remove(0)["rows"].take();
    rows.as_array_mut().unwrap().sort_by_key(|row| row[0].as_i64());
    assert_eq!(rows, json!([[2, ["Rome"], "true"], [1_704_153_600, ["Oslo"], null]]));
}

#[test]
fn any_key_reaches_a_table_on_the_first_night_and_on_the_next() {
    let (Some((_, metastore)), workspace, name) = (cluster(), Workspace::new(), unique("names")) else {
        return;
    };
    let document = |n: i64| {
        let keys = json!({
            "members": [{ "$ref": "users", "$id": n }], "app.version": n + 1, "Größe (cm)": n + 2,
            "name": n + 3, "Name": n + 4, "a-b": n + 5, "a b": n + 6, "": n + 7, "load-day": n,
        });
        workspace.export(keys.to_string())
    };
    let sink = table(&metastore, &name) + "partition_by = ['load-day']\nsort_by = ['app.version']";
    workspace.noted(
        document(0),
        &sink,
        &[
            "`members.$ref` as `ref`",
            "`Größe (cm)` as `grosse_cm`",
            "`Name` as `name_",
        ],
    );
    succeeded(workspace.job(document(10), &sink).arg("--strict"));
    let row = |n: i64| json!([[["users", n]], n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n]);
    assert_read(
        "hive4-row",
        vec![(whole_table(&metastore, &name), json!([row(0), row(10)]))],
    );
}

#[test]
fn a_folder_keeps_its_names_and_a_path_reaches_a_key_with_dots() {
    let workspace = Workspace::new();
    let source = workspace.export(r#"{"a-b":1,"app.n":2,"app":{"n":3},"only.n":4}"#);
    let target = &results(&run(workspace
        .job(source, "path = 'out'")
        .args(["--dry-run", "--strict"])))[0]["target"];
    assert_eq!(
        [&target["columns"][0]["name"], &target["columns"][1]["name"]],
        ["a-b", "app.n"]
    );
    for (path, n) in [("['app.n']", 2), ("'app.n'", 3), ("['app', 'n']", 3), ("'only.n'", 4)] {
        let columns = format!("{source}columns = {{ n = {{ type = 'bigint', path = {path} }} }}");
        succeeded(
            workspace
                .job(&columns, "path = 'out'\nmode = 'overwrite'")
                .arg("--strict"),
        );
        assert_eq!(numbers(&workspace.path("out")), [n], "{path}");
    }
}

#[test]
fn of_two_keys_that_differ_in_case_an_option_names_the_one_that_it_spells() {
    let workspace = Workspace::new();
    let source = workspace.export(r#"{"n":1,"Day":"x","day":"y"}"#);
    for (key, value) in [("Day", "=x/"), ("day", "/day=y/")] {
        workspace.noted(
            source,
            &format!("path = '{key}'\npartition_by = ['{key}']"),
            &["`Day` as `day_"],
        );
        assert_contains(data_files(&workspace.path(key))[0].display(), &[value]);
    }
}

#[test]
fn no_job_leaves_a_folder_with_two_types_for_one_column() {
    let workspace = Workspace::new();
    let append = "path = 'out'\npartition_by = ['k']";
    let overwrite = "path = 'out'\npartition_by = ['k']\nmode = 'overwrite'";
    // More partitions than one sample of the folder has, and a column that only one of them has.
    workspace.succeed(workspace.export(r#"{"k":99,"n":0,"rare":1}"#), append);
    let many = workspace.dump("many.bson", numbered(0..40, 40)) + "columns = { n = 'bigint', k = 'bigint' }";
    workspace.succeed(&many, append);
    let declaring = |k: i32, types: &str| {
        let source = workspace.export(json!({ "k": k, "n": 1, "rare": 1 }).to_string());
        format!("{source}columns = {{ k = 'bigint', {types} }}")
    };
    let text = "n = 'bigint', rare = 'string'";
    for (types, sink, column) in [
        ("n = 'double'", overwrite, "`n`"),
        (text, overwrite, "`rare`"),
        (text, append, "`rare`"),
    ] {
        workspace.fail(&declaring(1, types), sink, 2, &[column, "has another type"]);
    }
    assert_eq!(numbers(&workspace.path("out")).len(), 41);
    // A type may change with the last file that has the old one.
    workspace.succeed(&declaring(99, text), overwrite);
}

#[test]
fn a_filter_date_without_an_offset_is_not_taken_for_the_zones() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else {
        return;
    };
    let hours = (0..96).map(|n| doc! { "n": n, "at": bson::DateTime::from_millis(1_704_067_200_000 + n * 3_600_000) });
    let source = mongo::collection(&uri, hours)
        + "time_zone = 'Asia/Shanghai'\ncolumns = { n = 'bigint', day = { type = 'date', path = 'at' } }\n";
    let day = |time| {
        format!(
            r#"{source}filter = '{{ at: {{ $gte: ISODate("2024-01-02{time}"), $lt: ISODate("2024-01-03{time}") }} }}'"#
        )
    };
    let sink = "path = 'out'\npartition_by = ['day']\nmode = 'overwrite'";
    workspace.succeed(&source, sink);
    workspace.fail(&day(""), sink, 2, &[r#"write ISODate("2024-01-02T00:00:00+08:00")"#]);
    assert_eq!(
        succeeded(workspace.job(&day("T00:00:00+08:00"), sink).arg("--strict")),
        [24]
    );
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..96));
}
