//! The same job night after night: what changes in the documents is never lost in silence.

use serde_json::json;

use crate::hive::{cluster, table};
use crate::readers::assert_read;
use crate::*;

fn export(workspace: &Workspace, text: impl AsRef<[u8]>) -> &'static str {
    workspace.write("in.json", text);
    "path = 'in.json'\n"
}

fn whole_table(metastore: &str, name: &str) -> Value {
    json!({ "metastore": metastore, "table": format!("default.{name}") })
}

#[test]
fn a_table_names_the_fields_and_types_that_it_was_not_made_for() {
    let (Some((_, metastore)), workspace, name) = (cluster(), Workspace::new(), unique("nights")) else { return };
    let sink = table(&metastore, &name);
    let first = r#"{"created":1704153600,"customer":{"city":"Oslo"},"paid":null}"#;
    workspace.warned(export(&workspace, first), &sink, &["`paid` is taken for a string"]);

    let second = r#"{"created":2,"customer":{"city":"Rome","zip":"00100"},"coupon":"A5","paid":true}"#;
    let result =
        workspace.warned(export(&workspace, second), &sink, &["`coupon`", "`customer.zip`", "`paid` is string"]);
    assert_eq!(result["counts"], json!({ "converted_values": 1, "dropped_values": 2 }));

    let third = export(&workspace, r#"{"created":{"$date":"2024-01-02T00:00:00Z"}}"#);
    assert_failed(workspace.job(third, &sink).output().unwrap(), 1, &["field `created` has the date", "is bigint"]);
    // Neither the strict runs nor the failed one have left a row.
    let mut rows = read_with("hive4-row", &[whole_table(&metastore, &name)]).remove(0)["rows"].take();
    rows.as_array_mut().unwrap().sort_by_key(|row| row[0].as_i64());
    assert_eq!(rows, json!([[2, ["Rome"], "true"], [1_704_153_600, ["Oslo"], null]]));
}

#[test]
fn any_key_reaches_a_table_on_the_first_night_and_on_the_next() {
    let (Some((_, metastore)), workspace, name) = (cluster(), Workspace::new(), unique("names")) else { return };
    let document = |n: i64| {
        let keys = json!({
            "members": [{ "$ref": "users", "$id": n }], "app.version": n + 1, "Größe (cm)": n + 2,
            "name": n + 3, "Name": n + 4, "a-b": n + 5, "a b": n + 6, "": n + 7, "load-day": n,
        });
        export(&workspace, keys.to_string())
    };
    let sink = table(&metastore, &name) + "partition_by = ['load-day']\nsort_by = ['app.version']";
    workspace.warned(
        document(0),
        &sink,
        &["`members.$ref` as `ref`", "`Größe (cm)` as `grosse_cm`", "`Name` as `name_"],
    );
    succeeded(workspace.job(document(10), &sink).arg("--strict"));
    let row = |n: i64| json!([[["users", n]], n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n]);
    assert_read("hive4-row", vec![(whole_table(&metastore, &name), json!([row(0), row(10)]))]);
}

#[test]
fn a_folder_keeps_its_names_and_a_path_reaches_a_key_with_dots() {
    let workspace = Workspace::new();
    let source = export(&workspace, r#"{"a-b":1,"app.n":2,"app":{"n":3},"only.n":4}"#);
    let target = &results(&run(workspace.job(source, "path = 'out'").args(["--dry-run", "--strict"])))[0]["target"];
    assert_eq!([&target["columns"][0]["name"], &target["columns"][1]["name"]], ["a-b", "app.n"]);
    for (path, n) in [("['app.n']", 2), ("'app.n'", 3), ("['app', 'n']", 3), ("'only.n'", 4)] {
        let columns = format!("{source}columns = {{ n = {{ type = 'bigint', path = {path} }} }}");
        succeeded(workspace.job(&columns, "path = 'out'\nmode = 'overwrite'").arg("--strict"));
        assert_eq!(numbers(&workspace.path("out")), [n], "{path}");
    }
}

#[test]
fn of_two_keys_that_differ_in_case_an_option_names_the_one_that_it_spells() {
    let workspace = Workspace::new();
    let source = export(&workspace, r#"{"n":1,"Day":"x","day":"y"}"#);
    for (key, value) in [("Day", "=x/"), ("day", "/day=y/")] {
        workspace.warned(source, &format!("path = '{key}'\npartition_by = ['{key}']"), &["`Day` as `day_"]);
        assert_contains(data_files(&workspace.path(key))[0].display(), &[value]);
    }
}

#[test]
fn no_job_leaves_a_folder_with_two_types_for_one_column() {
    let workspace = Workspace::new();
    let (append, overwrite) =
        ("path = 'out'\npartition_by = ['k']", "path = 'out'\npartition_by = ['k']\nmode = 'overwrite'");
    // More partitions than one sample of the folder has, and a column that only one of them has.
    workspace.succeed(export(&workspace, r#"{"k":99,"n":0,"rare":1}"#), append);
    workspace.succeed(&workspace.dump("many.bson", numbered(0..40, 40)), append);
    for (document, sink, column) in [
        (r#"{"k":1,"n":0.5}"#, overwrite, "`n`"),
        (r#"{"k":1,"n":1,"rare":"x"}"#, overwrite, "`rare`"),
        (r#"{"k":1,"n":1,"rare":"x"}"#, append, "`rare`"),
    ] {
        assert_failed(
            workspace.job(export(&workspace, document), sink).output().unwrap(),
            2,
            &[column, "has another type"],
        );
    }
    assert_eq!(numbers(&workspace.path("out")).len(), 41);
    // A type may change with the last file that has the old one.
    workspace.succeed(export(&workspace, r#"{"k":99,"n":0,"rare":"x"}"#), overwrite);
}

#[test]
fn a_filter_date_without_an_offset_is_not_taken_for_the_zones() {
    let (Some(uri), workspace) = (server(MONGO), Workspace::new()) else { return };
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
    workspace.warned(&day(""), "path = 'elsewhere'", &[r#"write ISODate("2024-01-02T00:00:00+08:00")"#]);
    assert_eq!(succeeded(workspace.job(&day("T00:00:00+08:00"), sink).arg("--strict")), [24]);
    assert!(numbers(&workspace.path("out")).into_iter().eq(0..96));
}

#[test]
fn each_silent_change_warns_and_stops_a_strict_job() {
    for (document, source, sink, part) in [
        (r#"{"n":1}"#, "", "path = 'out/dt=${DAY}'", "`path` in [sink] has `${DAY}`, which is taken literally"),
        (r#"{"c":{"first_name":1}}"#, "columns = { c = 'struct<firstname:int>' }", "path = 'out'", "`c.firstname`"),
        (r#"{"n":1,"k":""}"#, "", "path = 'out'\npartition_by = ['k']", "`k` is an empty string in 1 rows"),
        ("", "columns = { n = 'int' }", "path = 'out'\nmode = 'overwrite'", "nothing in"),
    ] {
        let workspace = Workspace::new();
        workspace.warned(&format!("{}{source}", export(&workspace, document)), sink, &[part]);
    }
}

#[test]
fn a_job_file_can_be_strict_and_a_password_is_not_quoted_as_a_placeholder() {
    let workspace = Workspace::new();
    let file = workspace.job_file("uri = 'mongodb://ann:${hunter2}@127.0.0.1:1/d'\ncollection = 'c'", "path = 'out'");
    fs::write(&file, format!("strict = true\n{}", fs::read_to_string(&file).unwrap())).unwrap();
    let output = unmoor().args(["run", "--json"]).arg(file).output().unwrap();
    assert!(!assert_failed(output, 1, &["strict", "`uri` in [source] has a placeholder"]).contains("hunter2"));
}
