//! `unmoor mend`, on a table that the first release wrote.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::commits::is_killed;
use crate::readers::assert_read;
use crate::released::{fixtures, restore};
use crate::*;

const COLUMNS: [[&str; 2]; 5] = [
    ["n", "bigint"],
    ["x", "double"],
    ["inner", "struct<y:array<float>>"],
    ["at", "timestamp"],
    ["day", "date"],
];

fn mend(workspace: &Workspace, sink: &str) -> Command {
    let mut command = unmoor();
    command
        .args(["mend", "--json"])
        .arg(workspace.job_file("path = 'never-read'", sink));
    command
}

fn counts(command: &mut Command) -> Value {
    let result = results(&run(command)).remove(0);
    assert_eq!(result["release"]["outcome"], "unloaded");
    result["counts"].clone()
}

#[test]
fn a_mended_table_keeps_its_names_and_permissions_and_every_reader_gets_its_rows() {
    let (Some(()), workspace) = (has_readers(), Workspace::new()) else {
        return;
    };
    restore(&workspace, "table");
    let files = data_files(&workspace.path("table"));
    fs::set_permissions(&files[0], fs::Permissions::from_mode(0o640)).unwrap();
    let request = |k: &str| json!({ "path": workspace.path(&format!("table/k={k}")), "columns": COLUMNS });
    assert_contains(
        &read_with("hive4-row", &[request("floats")])[0],
        &["does not contain requested field"],
    );

    assert_eq!(
        counts(mend(&workspace, "path = 'table'").arg("--dry-run")),
        json!({ "files_to_mend": 3 })
    );
    assert_eq!(
        counts(&mut mend(&workspace, "path = 'table'")),
        json!({ "mended_files": 3 })
    );
    assert_eq!(
        counts(&mut mend(&workspace, "path = 'table'")),
        json!({ "mended_files": 0, "other_files": 3 })
    );
    assert_eq!(data_files(&workspace.path("table")), files);
    assert_eq!(files[0].metadata().unwrap().permissions().mode() & 0o777, 0o640);

    let mut positive = request("floats");
    positive["filter"] = json!({ "column": "x", "op": ">", "value": 1.0 });
    for reader in ["hive3-row", "hive4-row", "spark3", "trino"] {
        let requests = vec![
            (
                request("floats"),
                json!([[1, 1.5, [[0.25]], null, null], [2, -0.0, null, null, null]]),
            ),
            (positive.clone(), json!([[1, 1.5, [[0.25]], null, null]])),
            (request("nan"), json!([[3, "NaN", null, null, null]])),
            (
                request("times"),
                json!([[4, null, null, "1800-01-01 00:00:00.000000", "0001-01-01"]]),
            ),
        ];
        assert_read(reader, requests);
    }
    // Columns that are all NULL had an empty dictionary.
    let flat = json!({ "path": workspace.path("table/k=nan"), "columns": [COLUMNS[0], COLUMNS[3], COLUMNS[4]] });
    assert_read("hive3-vector", vec![(flat, json!([[3, null, null]]))]);
}

#[test]
fn a_kill_at_any_step_of_mending_leaves_every_row_in_place() {
    let workspace = Workspace::new();
    let mut was_halfway = false;
    for step in 1.. {
        restore(&workspace, "table");
        let has_died = is_killed(&workspace, &mut mend(&workspace, "path = 'table'"), step);
        assert_eq!(numbers(&workspace.path("table")), [1, 2, 3, 4], "step {step}");
        if !has_died {
            break;
        }
        was_halfway |= counts(&mut mend(&workspace, "path = 'table'"))["mended_files"] == 2;
        assert_eq!(
            fs::read_dir(workspace.path("table/.unmoor"))
                .into_iter()
                .flatten()
                .count(),
            0
        );
    }
    assert!(was_halfway);
}

#[test]
fn mending_leaves_other_files_alone_and_names_a_folder_that_is_missing() {
    let workspace = Workspace::new();
    restore(&workspace, "table");
    workspace.write("table/k=nan/cut.parquet", "PAR1");
    let result = results(&run(&mut mend(&workspace, "path = 'table'"))).remove(0);
    assert_contains(&result["warnings"], &["cut.parquet is left as it is"]);
    assert_eq!(fs::read(workspace.path("table/k=nan/cut.parquet")).unwrap(), b"PAR1");
    let isolated = results(&run(mend(&workspace, "path = 'table'").arg("--isolate"))).remove(0);
    assert_eq!(isolated["warnings"], result["warnings"]);
    assert!(isolated["release"]["cpu_seconds"].is_number(), "{isolated}");
    assert_failed(
        mend(&workspace, "path = 'tabel'").output().unwrap(),
        2,
        &["tabel does not exist"],
    );
}

#[test]
fn a_hive_table_on_hdfs_is_mended_wherever_its_partitions_are() {
    let (Some((hdfs, metastore)), workspace, name) = (hive::cluster(), Workspace::new(), unique("mended")) else {
        return;
    };
    let dfs = |arguments: &[&str]| {
        run(unmoor_servers::script()
            .args(["hdfs-dfs", "-fs", &hdfs, "-Ddfs.replication=1"])
            .args(arguments))
    };
    dfs(&["-put", &fixtures().join("table").to_string_lossy(), &format!("/{name}")]);
    let columns = COLUMNS.map(|[name, kind]| format!("`{name}` {kind}")).join(", ");
    let table = format!("{hdfs}/{name}/k=nan");
    let elsewhere = format!("{hdfs}/{name}/k=floats");
    spark(
        &metastore,
        &[
            format!(
                "CREATE EXTERNAL TABLE {name} ({columns}) PARTITIONED BY (k STRING) STORED AS PARQUET LOCATION '{table}'"
            ),
            format!("ALTER TABLE {name} ADD PARTITION (k = 'far') LOCATION '{elsewhere}'"),
        ],
    );
    dfs(&["-chown", "-R", "ann:etl", &elsewhere]);

    assert_eq!(
        counts(&mut mend(&workspace, &hive::table(&metastore, &name))),
        json!({ "mended_files": 2 })
    );
    let rows = json!([
        [1, 1.5, [[0.25]], null, null, "far"],
        [2, -0.0, null, null, null, "far"]
    ]);
    assert_read(
        "hive4-row",
        vec![(
            json!({ "metastore": metastore, "table": format!("default.{name}") }),
            rows,
        )],
    );
    assert_eq!(dfs(&["-stat", "%u:%g", &format!("{elsewhere}/*")]).trim(), "ann:etl");
}
