//! New fields become new columns, as a part of the commit.

use serde_json::json;

use crate::commits::kill_in_commit;
use crate::hive::{cluster, table};
use crate::*;

const GROWING: &str = "partition_by = ['k']\nadd_columns = true\n";

fn export(workspace: &Workspace, documents: &[Value]) -> &'static str {
    workspace.write(
        "in.json",
        documents
            .iter()
            .map(|document| format!("{document}\n"))
            .collect::<String>(),
    );
    "path = 'in.json'\n"
}

fn described(workspace: &Workspace, source: &str, sink: &str) -> Value {
    results(&run(workspace.job(source, sink).arg("--dry-run"))).remove(0)
}

#[test]
fn hive_and_spark_read_old_files_and_new_ones_together() {
    let (Some((_, metastore)), workspace, name) = (cluster(), Workspace::new(), unique("grown")) else {
        return;
    };
    let sink = table(&metastore, &name) + GROWING;
    let old = json!({ "n": 1, "k": 0, "customer": { "City": "Oslo" }, "lines": [{ "sku": "a" }] });
    workspace.result(export(&workspace, &[old]), &sink);

    let customer = json!({ "zip": "00100", "City": "Rome", "phone": null });
    let new = |n: i64| json!({ "Coupon": 5, "n": n, "k": n % 2, "customer": customer, "lines": [{ "count": 2, "sku": "b" }], "note": null, "tags": [], "more": { "none": [null] } });
    let source = export(&workspace, &[new(2), new(3)]);
    let difference = "adding `customer.zip` string, `lines.count` bigint, `coupon` bigint";
    assert_contains(
        &described(&workspace, source, &sink)["target"]["description"],
        &[difference],
    );
    workspace.result(source, &sink);

    let grown = |n: i64| json!([n, ["Rome", "00100"], [["b", 2]], 5, n % 2]);
    assert_eq!(
        hive_rows(&metastore, &name),
        [json!([1, ["Oslo", null], [["a", null]], null, 0]), grown(2), grown(3)]
    );
    let query = format!("SELECT n, customer.zip, lines[0].count, coupon FROM {name} ORDER BY n");
    assert_eq!(
        spark(&metastore, &[query]),
        [json!([[1, null, null, null], [2, "00100", 2, 5], [3, "00100", 2, 5]])]
    );

    let narrower = "path = 'in.json'\ncolumns = { n = 'string', k = 'bigint' }";
    workspace.fail(
        narrower,
        &sink,
        2,
        &[
            "column `n` is string in the job and bigint in the table",
            "changes no type",
        ],
    );
}

#[test]
fn the_columns_of_a_killed_commit_are_taken_back_and_its_journal_has_version_2() {
    let (Some((_, metastore)), workspace, name) = (cluster(), Workspace::new(), unique("undone")) else {
        return;
    };
    let sink = table(&metastore, &name) + GROWING + "path = 'out'";
    let columns = |source| described(&workspace, source, &table(&metastore, &name))["target"]["columns"].to_string();
    workspace.result(export(&workspace, &[json!({ "n": 1, "k": 0 })]), &sink);
    let source = export(&workspace, &[json!({ "n": 2, "k": 0, "coupon": 5 })]);
    kill_in_commit(&workspace, &mut workspace.job(source, &sink));
    assert!(columns(source).contains("coupon") && numbers(&workspace.path("out")) == [1, 2]);
    let staging = fs::read_dir(workspace.path("out/.unmoor"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    assert_contains(
        fs::read_to_string(staging.join("journal.json")).unwrap(),
        &[r#"{"version":2,"#],
    );
    workspace.fail(
        source,
        "path = 'out'\npartition_by = ['k']",
        1,
        &["run a job that names it"],
    );

    // Were the column still there, it would not take text.
    workspace.result(export(&workspace, &[json!({ "n": 3, "k": 0, "coupon": "A5" })]), &sink);
    assert_eq!(hive_rows(&metastore, &name), [json!([1, null, 0]), json!([3, "A5", 0])]);
}

#[test]
fn a_late_field_is_found_and_keys_that_are_data_stay_in_their_map() {
    let (Some((_, metastore)), Some(uri), workspace) = (cluster(), server(MONGO), Workspace::new()) else {
        return;
    };
    let sink = table(&metastore, &unique("late")) + GROWING;
    let declared = "columns = { _id = 'bigint', k = 'bigint', seen = 'map<string,bigint>' }";
    workspace.succeed(&(workspace.dump("none.bson", []) + declared), &sink);
    let usual = (0..12_000_i64).map(|n| doc! { "_id": n, "k": 0, "seen": { format!("user{n}"): 1 } });
    let source = crate::mongo::collection(&uri, usual.chain([doc! { "_id": 12_000, "k": 0, "late": true }]));
    assert_eq!(workspace.result(&source, &sink)["rows"], 12_001);
    let first_night = format!("{source}incremental_field = '_id'\nprojection = '{{ seen: 0 }}'");
    assert_eq!(workspace.result(&first_night, "path = 'out'")["rows"], 12_001);
    assert_contains(
        &described(&workspace, &source, &sink)["columns_toml"],
        &["late = \\\"boolean"],
    );
}

#[test]
fn a_dry_run_prints_columns_that_can_be_pasted() {
    let workspace = Workspace::new();
    let document = json!({ "n": 1, "a.b": 2, "type": "x", "$": 3, "N": 4, "": 5, "with \"quotes\"": { "odd key": [0.5], "type": true } });
    let source = export(&workspace, &[document]);
    let printed = run(unmoor()
        .args(["run", "--dry-run"])
        .arg(workspace.job_file(source, "path = 'out'")));
    let pasted = &printed[printed.find("[source.columns]").unwrap()..];
    assert_eq!(described(&workspace, source, "path = 'out'")["columns_toml"], pasted);
    let values = |source: &str| {
        workspace.printed(source)[0]
            .as_object()
            .unwrap()
            .values()
            .cloned()
            .collect::<Vec<_>>()
    };
    assert_eq!(values(&format!("{source}{pasted}")), values(source));
}
