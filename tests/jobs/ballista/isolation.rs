//! Executors whose jobs each have a process of their own.

use std::process::Stdio;

use unmoor_fixtures::host::signal;
use unmoor_tests::eventually;
use unmoor_tests::process::children_of;

use super::*;

fn isolating() -> Ballista {
    Ballista::start(program("local").arg("--isolate")).unwrap()
}

/// Its source gives 200,000 rows, and then does what `command` says.
fn fragile(workspace: &Workspace, command: &str) -> PathBuf {
    let source = format!("connector = 'fragile'\nthen = '{command}'");
    let sink = "connector = 'hadoop'\npath = 'out'";
    workspace.write("job.toml", format!("[source]\n{source}\n[sink]\n{sink}\n"))
}

fn wardens(cluster: &Ballista) -> Vec<u32> {
    cluster.executors.into_iter().flat_map(children_of).collect()
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn isolated_jobs_and_queries_write_every_row_and_leave_no_process() {
    let cluster = isolating();
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", numbered(0..200_000, 3));
    let job = workspace.job_file(&source, "path = 'out'\nmode = 'overwrite'");
    let job = fs::read_to_string(job).unwrap();
    for sql in ["", "sql = 'SELECT DISTINCT n FROM source'\n"] {
        let job = workspace.write("job.toml", format!("{sql}{job}"));
        assert_eq!(succeeded(submit(&cluster, job).arg("--isolate")), [200_000]);
        assert!(numbers(&workspace.path("out")).into_iter().eq(0..200_000));
        eventually(|| wardens(&cluster).is_empty());
    }
    assert!(!cluster.executors.into_iter().any(has_a_job));
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_crash_on_an_executor_fails_only_its_job() {
    let cluster = isolating();
    let workspace = Workspace::new();
    let crashed = submit(&cluster, fragile(&workspace, "segfault")).output().unwrap();
    assert_failed(crashed, 1, &["fragile", "SIGSEGV"]);
    assert!(!workspace.path("out").exists());
    assert_eq!(succeeded(&mut submit(&cluster, fragile(&workspace, ""))), [200_000]);
    assert!(
        cluster
            .executors
            .into_iter()
            .all(|executor| Footprint::of(executor).is_ok())
    );
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn a_task_that_hangs_is_ended_after_its_job() {
    let cluster = isolating();
    let workspace = Workspace::new();
    let began = workspace.path("began");
    let job = fragile(&workspace, &format!("shell touch {}; sleep 1000", began.display()));
    let client = submit(&cluster, job)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually(|| began.exists());
    assert_eq!(wardens(&cluster).len(), 1);
    signal(&client, libc::SIGINT);
    assert_failed(client.wait_with_output().unwrap(), 1, &["cancelled"]);
    eventually(|| wardens(&cluster).is_empty());
}
