//! The sink beside other writers and readers: it harms none of their tables, files or settings.

use serde_json::json;
use unmoor_servers::HDFS;

use crate::commits::{is_killed, kill_at};
use crate::hive::{cluster, table};
use crate::*;

const BY_K: &str = "path = 'out'\npartition_by = ['k']\n";

#[test]
fn a_folder_whose_files_a_log_lists_is_refused() {
    for (log, path, format) in [
        ("_delta_log", "t", "Delta"),
        (".hoodie", "t", "Hudi"),
        ("_delta_log", "t/k=1", "Delta"),
    ] {
        let workspace = Workspace::new();
        fs::create_dir_all(workspace.path("t").join(log)).unwrap();
        workspace.fail(
            &workspace.dump("in.bson", numbered(0..1, 1)),
            &format!("path = '{path}'"),
            2,
            &[format],
        );
    }
}

#[test]
fn no_staged_file_ends_as_a_reader_looks_for_and_a_stray_one_blocks_no_job() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", numbered(0..2, 2));
    let staged = || data_files(&workspace.path("out/.unmoor"));
    let is_staged = |step: usize| is_killed(&workspace, &mut workspace.job(&source, BY_K), step) && staged().len() >= 2;
    assert!((1..40).any(is_staged));
    assert!(
        staged().iter().all(|file| file.extension().unwrap() != "parquet"),
        "{:?}",
        staged()
    );

    workspace.write("out/.unmoor/.DS_Store", "");
    fs::create_dir(workspace.path("out/.unmoor/notes")).unwrap();
    workspace.result(&source, &format!("{BY_K}mode = 'overwrite'"));
    assert_eq!(numbers(&workspace.path("out")), [0, 1]);
}

#[test]
fn recovery_stops_at_files_that_were_written_since_the_kill() {
    let workspace = Workspace::new();
    let old = workspace.dump("old.bson", numbered(0..2, 2));
    let new = workspace.dump("new.bson", numbered(10..12, 2));
    let overwrite = format!("{BY_K}mode = 'overwrite'");
    let is_half_done = |step: usize| {
        workspace.succeed(&old, &overwrite);
        is_killed(&workspace, &mut workspace.job(&new, &overwrite), step) && numbers(&workspace.path("out")) == [1]
    };
    assert!((8..40).any(is_half_done));
    // Another tool has repaired the partition.
    workspace.succeed(workspace.export(r#"{"n":0}"#), "path = 'repair'");
    fs::rename(
        &data_files(&workspace.path("repair"))[0],
        workspace.path("out/k=0/repair.parquet"),
    )
    .unwrap();

    let none = workspace.dump("none.bson", []);
    workspace.refuse(
        "changed_files",
        &none,
        BY_K,
        &["k=0/repair.parquet has been written since"],
    );
    fs::remove_file(workspace.path("out/k=0/repair.parquet")).unwrap();
    assert_eq!(workspace.result(&none, BY_K)["counts"], json!({ "undone_commits": 1 }));
    assert_eq!(numbers(&workspace.path("out")), [0, 1]);
}

#[test]
fn a_folder_that_another_writer_spelt_otherwise_is_the_same_partition() {
    let workspace = Workspace::new();
    workspace.succeed(&workspace.dump("old.bson", numbered(0..2, 2)), BY_K);
    fs::rename(workspace.path("out/k=1"), workspace.path("out/k=01")).unwrap();
    workspace.succeed(
        &workspace.dump("new.bson", numbered(11..12, 2)),
        &format!("{BY_K}mode = 'overwrite'"),
    );
    assert_eq!(
        [numbers(&workspace.path("out")), numbers(&workspace.path("out/k=01"))],
        [&[0, 11][..], &[11]]
    );

    // Then they were text.
    fs::rename(workspace.path("out/k=0"), workspace.path("out/k=001")).unwrap();
    workspace.refuse(
        "merged_partitions",
        "path = 'new.bson'",
        &format!("{BY_K}mode = 'overwrite'"),
        &["k=001"],
    );
}

#[test]
fn a_table_is_not_made_over_anothers_files_and_matches_its_partitions_by_value() {
    let (Some((_, metastore)), workspace) = (cluster(), Workspace::new()) else {
        return;
    };
    let source = workspace.dump("in.bson", numbered(11..12, 2));
    workspace.succeed(&source, BY_K);
    workspace.succeed(&source, "path = 'flat'");
    for sink in [BY_K, "path = 'flat'", "path = 'flat'\nmode = 'overwrite'"] {
        workspace.refuse(
            "existing_files",
            &source,
            &(table(&metastore, &unique("over")) + sink),
            &["has files already"],
        );
    }

    let name = unique("padded");
    let statements = [
        format!("CREATE TABLE {name} (n BIGINT) PARTITIONED BY (k INT) STORED AS PARQUET"),
        "SET spark.sql.legacy.skipTypeValidationOnAlterPartition = true".to_owned(),
        "SET spark.sql.legacy.keepPartitionSpecAsStringLiteral = true".to_owned(),
        format!("ALTER TABLE {name} ADD PARTITION (k = '01')"),
    ];
    spark(&metastore, &statements);
    assert_eq!(
        workspace.result(&source, &table(&metastore, &name))["partitions"],
        json!(["k=01"])
    );
    let new = workspace.dump("new.bson", numbered(13..14, 2));
    workspace.result(&new, &(table(&metastore, &name) + "mode = 'overwrite'"));
    assert_eq!(hive_rows(&metastore, &name), [json!([13, 1])]);
}

#[test]
fn an_append_to_a_folder_joins_the_partition_that_has_its_value() {
    let workspace = Workspace::new();
    workspace.succeed(&workspace.dump("old.bson", numbered(11..12, 2)), BY_K);
    fs::rename(workspace.path("out/k=1"), workspace.path("out/k=01")).unwrap();
    workspace.succeed(&workspace.dump("new.bson", numbered(13..14, 2)), BY_K);
    assert_eq!(numbers(&workspace.path("out/k=01")), [11, 13]);

    // Two spellings are text to their writer.
    fs::create_dir(workspace.path("out/k=001")).unwrap();
    workspace.succeed(&workspace.dump("new.bson", numbered(15..16, 2)), BY_K);
    assert_eq!(numbers(&workspace.path("out/k=1")), [15]);
}

#[test]
fn an_overwrite_leaves_the_old_files_in_the_trash() {
    let (Some(hdfs), workspace, name) = (server(HDFS), Workspace::new(), unique("trashed")) else {
        return;
    };
    let sink =
        format!("path = '{hdfs}/{name}'\npartition_by = ['k']\nmode = 'overwrite'\nproperties.fs.trash.interval = 60");
    let source = workspace.dump("in.bson", numbered(0..2, 2));
    [0; 2].iter().for_each(|_| _ = workspace.result(&source, &sink));
    let trash = format!("{hdfs}/user/*/.Trash/Current/{name}");
    let listing = run(unmoor_servers::script().args(["hdfs-dfs", "-ls", "-R", "-C", &trash]));
    assert_eq!(
        listing.lines().filter(|line| line.ends_with(".parquet")).count(),
        2,
        "{listing}"
    );

    // A job that is killed just after its commit leaves that to the next.
    kill_at(&workspace, &mut workspace.job(&source, &sink), "/replaced");
    workspace.succeed(&workspace.dump("none.bson", []), &sink);
    let listing = run(unmoor_servers::script().args(["hdfs-dfs", "-ls", "-R", "-C", &trash]));
    assert_eq!(listing.matches("/old-").count(), 2, "{listing}");
}
