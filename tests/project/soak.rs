//! The demo, and short soaks. `cargo xtask soak` is the long one.

use serde_json::Value;
use unmoor_tests::{assert_contains, or_skip, run};

use crate::*;

/// Whether it passed, and its record.
fn soak(scenario: &str, arguments: &[&str]) -> (bool, Value) {
    let folder = tempfile::tempdir().unwrap();
    let output = xtask()
        .args(["soak", "--debug", scenario])
        .args(arguments)
        .arg("--output")
        .arg(folder.path())
        .output()
        .unwrap();
    let read = |ending| {
        std::fs::read_to_string(folder.path().join(scenario).with_extension(ending))
            .unwrap_or_else(|_| panic!("{output:?}"))
    };
    assert_contains(read("svg"), &["<polyline"]);
    (output.status.success(), serde_json::from_str(&read("json")).unwrap())
}

/// These runs are too short to show the limit on memory, and must say so. All else has to be flat.
#[track_caller]
fn assert_no_failure(scenario: &str, jobs: u64, concurrency: u8) {
    let (has_passed, record) = soak(
        scenario,
        &[&format!("--jobs={jobs}"), &format!("--concurrency={concurrency}")],
    );
    let verdict = &record["verdict"];
    assert!(
        !has_passed && verdict["result"] == "inconclusive" && verdict["jobs"] == jobs,
        "{scenario}: {verdict}"
    );
}

#[test]
fn the_demo_is_flat_with_hooks_and_names_the_roots_without() {
    let printed = run(xtask().arg("demo"));
    let counts = |jobs: &str| {
        printed
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>())
            .find(|row| row.first() == Some(&jobs))
            .unwrap()[1..4]
            .to_vec()
    };
    assert!(counts("50") == counts("300") && counts("1") != counts("4"), "{printed}");
    assert_contains(&printed, &["thread `mongo-worker`", "is still held by `hadoop-common`"]);
}

#[test]
fn short_soaks_of_fixtures_futures_chaos_and_sqlite_find_nothing() {
    assert_no_failure("fixtures", 5000, 2);
    assert_no_failure("async", 1000, 2);
    assert_no_failure("chaos", 600, 4);
    assert_no_failure("sqlite", 200, 8);
}

#[test]
fn a_short_soak_of_isolated_jobs_that_crash_finds_nothing() {
    assert_no_failure("crashes", 64, 2);
}

#[test]
fn a_short_soak_of_a_worker_and_its_clients_finds_nothing() {
    assert_no_failure("serve", 160, 8);
}

#[test]
fn a_leak_of_any_shape_fails_the_soak() {
    for (leak, finding) in [
        (["40000", "1", "1"], "resident bytes"),
        (["136314880", "700", "1000000"], "resident bytes"),
        (["8000000", "150", "200"], "resident bytes"),
        (["100000", "800", "1"], "resident bytes"),
        (["descriptor", "1", "100"], "descriptors"),
        (["thread", "700", "1000000"], "threads"),
    ] {
        let (has_passed, record) = soak("fixtures", &[&["--jobs=1000", "--leak"][..], &leak].concat());
        assert!(
            !has_passed && record["verdict"]["result"] == "failed",
            "{leak:?}: {}",
            record["verdict"]
        );
        assert_contains(&record["verdict"]["failures"], &[finding]);
    }
}

#[test]
fn without_hooks_the_same_soak_fails() {
    let (has_passed, record) = soak("fixtures", &["--jobs=100", "--no-hooks"]);
    assert!(!has_passed);
    assert_contains(
        &record["verdict"]["failures"],
        &[
            "threads grow by 1.000",
            "images grow by 1.000",
            "resident bytes grow",
            "pool-pruner",
        ],
    );
}

/// One test, since the scenarios fill the same collection.
#[test]
fn short_soaks_against_real_servers_find_nothing() {
    let Some(_) = or_skip(unmoor_servers::install("mongod")) else {
        return;
    };
    for (scenario, jobs, concurrency) in [("mongo", 300, 4), ("cache", 200, 2), ("tls", 60, 1)] {
        assert_no_failure(scenario, jobs, concurrency);
    }
    if or_skip(
        ["postgres", "drivers"]
            .into_iter()
            .try_for_each(unmoor_servers::install),
    )
    .is_some()
    {
        assert_no_failure("adbc", 60, 4);
    }
    let Some(_) = or_skip(["hdfs", "metastore"].into_iter().try_for_each(unmoor_servers::install)) else {
        return;
    };
    assert_no_failure("hdfs", 60, 4);
    assert_no_failure("hive", 60, 4);
    assert_no_failure("kerberos", 40, 4);
}
