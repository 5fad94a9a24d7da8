//! Ordinary job files.

use std::os::unix::fs::{FileExt, symlink};

use serde_json::json;
use unmoor_tests::build::output;
use unmoor_tests::eventually;

use super::*;
use crate::hive::{cluster, table};
use crate::mongo::{collection, insert, secured};
use crate::splits::{COUNT, padded};

/// Whether `text` is anywhere in the memory that a process has written to.
fn remembers(process: u32, text: &str) -> bool {
    let memory = File::open(format!("/proc/{process}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    maps.lines().filter(|line| line.contains(" rw-p ")).any(|line| {
        let [start, end] = [0, 1].map(|at| u64::from_str_radix(line.split(['-', ' ']).nth(at).unwrap(), 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).is_ok() && String::from_utf8_lossy(&bytes).contains(text)
    })
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn two_executors_each_load_a_job_once_and_the_scheduler_never_has_its_password() {
    let (Some((_, metastore)), Some((_mongod, uri)), workspace) = (cluster(), secured(), Workspace::new()) else {
        return;
    };
    let cluster = Ballista::start(program("local").env("RUST_LOG", "debug")).unwrap();
    let source = collection(&uri, numbered(0..3000, 3));
    let name = unique("spread");
    let options = "parallelism = 6\nincremental_field = 'n'\ncolumns = { n = 'bigint', k = 'bigint' }";
    let job = workspace.job_file(
        &(source.clone() + options),
        &(table(&metastore, &name) + "partition_by = ['k']"),
    );
    let submitted = submit(&cluster, &job).env("RUST_LOG", "debug").output().unwrap();
    let result = results(str::from_utf8(&submitted.stdout).unwrap()).remove(0);
    assert_eq!(
        json!([result["rows"], result["mark"], result["release"]["outcome"]]),
        json!([3000, "2999", "unloaded"]),
        "{result}"
    );
    await_release(&cluster);
    eventually(|| cluster.log().matches(" is unloaded").count() == 2);
    assert!(remembers(cluster.scheduler, "mongo") && !remembers(cluster.scheduler, "hunter2"));
    assert!(!(cluster.log() + &String::from_utf8_lossy(&submitted.stderr)).contains("hunter2"));

    insert(&uri, &source, numbered(3000..3005, 3));
    assert_eq!(succeeded(submit(&cluster, &job).arg("--repeat=2")), [5, 0]);
    assert!(
        hive_rows(&metastore, &name)
            .into_iter()
            .eq((0..3005).map(|n| json!([n, n % 3])))
    );
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_job_ends_as_it_does_under_unmoor_run() {
    let cluster = start();
    let workspace = Workspace::new();
    let spoilt = |n| {
        Document::from_iter(
            padded(n)
                .into_iter()
                .chain((n % 100 == 0).then(|| ("k".to_owned(), "x".into()))),
        )
    };
    let large =
        workspace.dump("in.bson", (0..COUNT).map(spoilt)) + "columns = { n = 'bigint', k = 'int', none = 'int' }\n";
    let every = workspace.dump("every.bson", [every_type()]) + EVERY_COLUMN;
    for source in [
        every,
        workspace.dump("none.bson", []),
        format!("{large}on_bad_value = 'null'"),
        format!("{large}on_bad_value = 'skip'\nmax_bad_documents = '0.99%'"),
        "path = 'absent.bson'".to_owned(),
        "paht = 'in.bson'".to_owned(),
    ] {
        let job = workspace.job_file(&source, "path = 'out'\nsort_by = []");
        let mut alone = unmoor();
        alone.args(["run", "--json", "--threads=3"]).arg(&job);
        // From another folder than the executors', by a relative path.
        let mut spread = submit(&cluster, job.file_name().unwrap());
        spread.current_dir(workspace.0.path());
        let [alone, spread] = [alone, spread].map(|mut command| {
            _ = fs::remove_dir_all(workspace.path("out"));
            let output = command.output().unwrap();
            let result = results(str::from_utf8(&output.stdout).unwrap()).remove(0);
            let rows = |file| {
                SerializedFileReader::new(File::open(file).unwrap())
                    .unwrap()
                    .into_iter()
                    .map(|row| row.unwrap().to_string())
            };
            let rows: Vec<_> = data_files(&workspace.path("out")).into_iter().flat_map(rows).collect();
            let error = result["error"]
                .as_str()
                .map(|error| error.rsplit_once(".toml").map_or(error, |(_, rest)| rest));
            json!([
                output.status.code(),
                result["rows"],
                result["warnings"],
                result["counts"],
                error,
                rows
            ])
        });
        assert_eq!(spread, alone, "{source}");
    }
    let inferred = workspace.job_file("path = 'in.bson'", "path = 'new'");
    assert_contains(run(submit(&cluster, inferred).arg("--dry-run")), &["[source.columns]"]);
    let piped = workspace.job_file("path = '/dev/stdin'\ncolumns.n = 'bigint'", "path = 'out'");
    assert_failed(
        submit(&cluster, piped).output().unwrap(),
        2,
        &["a pipe can be read only once"],
    );
    await_release(&cluster);
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn connectors_that_know_no_splits_work_too() {
    let cluster = start();
    let workspace = Workspace::new();
    let simple = "connector = 'simple-records'";
    let mongo = format!(
        "connector = 'mongo'\n{}",
        workspace.dump("in.bson", (0..COUNT).map(padded))
    );
    // That sink fails unless its rows come in order.
    for (source, sink, rows) in [
        (&*mongo, simple, COUNT as u64),
        (simple, "connector = 'hadoop'\npath = 'out'", 3),
    ] {
        let job = workspace.write("job.toml", format!("[source]\n{source}\n[sink]\n{sink}"));
        assert_eq!(succeeded(&mut submit(&cluster, job)), [rows]);
    }
    assert_eq!(numbers(&workspace.path("out")), [0, 1, 2]);
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn an_executor_loads_only_by_name_says_what_it_lacks_and_takes_a_new_file_with_no_restart() {
    let workspace = Workspace::new();
    let folder = tempfile::tempdir().unwrap();
    let cluster = Ballista::start(program("local").env("UNMOOR_PATH", folder.path())).unwrap();
    let job = workspace.job_file(&workspace.dump("in.bson", numbered(0..2, 1)), "path = 'out'");
    let install = |file: &str, name: &str| {
        symlink(output().join(file), folder.path().join("new")).unwrap();
        fs::rename(
            folder.path().join("new"),
            folder.path().join(format!("libunmoor_{name}.so")),
        )
        .unwrap();
    };
    for name in ["hadoop", "hadoop_common"] {
        install(&format!("libunmoor_{name}.so"), name);
    }
    assert_failed(
        submit(&cluster, &job).output().unwrap(),
        2,
        &["the executor at 127.0.0.1:", "`mongo`"],
    );
    install("libunmoor_mongo.so", "mongo");
    assert_eq!(succeeded(submit(&cluster, &job).arg("--repeat=2")), [2, 2]);
    install("libunmoor_print.so", "mongo");
    assert_failed(submit(&cluster, &job).output().unwrap(), 2, &["unmoor.Source"]);

    let by_path = fs::read_to_string(&job)
        .unwrap()
        .replace("mongo", &output().join("libunmoor_mongo.so").to_string_lossy());
    assert_failed(
        submit(&cluster, workspace.write("path.toml", by_path))
            .output()
            .unwrap(),
        2,
        &["must be a name"],
    );
    assert_eq!(numbers(&workspace.path("out")), [0, 0, 1, 1]);
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_file_for_many_tables_is_a_job_for_each() {
    let cluster = start();
    let workspace = Workspace::new();
    fs::create_dir(workspace.path("dump")).unwrap();
    workspace.dump("dump/large.bson", numbered(0..200_000, 3));
    workspace.dump("dump/small.bson", numbered(0..2, 1));
    let job = workspace.job_file("path = 'dump'\ncollections = '*'", "path = 'lake/${source.table}'");
    assert_eq!(succeeded(&mut submit(&cluster, job)), [200_000, 2]);
    assert!(numbers(&workspace.path("lake/large")).into_iter().eq(0..200_000));
    assert_eq!(numbers(&workspace.path("lake/small")), [0, 1]);
    await_release(&cluster);
}
