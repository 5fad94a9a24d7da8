//! Appending, overwriting, and being stopped halfway, in a local folder.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use unmoor_fixtures::host::signal;
use unmoor_tests::build::{fixture, native};
use unmoor_tests::eventually;

use crate::*;

const APPEND: &str = "path = 'out'\npartition_by = ['k']";
const OVERWRITE: &str = "path = 'out'\npartition_by = ['k']\nmode = 'overwrite'";

/// Runs `job`, killing it before its `step`th step. Returns whether it got that far.
pub fn is_killed(workspace: &Workspace, job: &mut Command, step: usize) -> bool {
    is_stopped(workspace, job.env("KILL_AT_STEP", step.to_string()))
}

/// Kills `job` in its commit, once its files and columns are in place and before its partitions are added.
pub fn kill_in_commit(workspace: &Workspace, job: &mut Command) {
    kill_at(workspace, job, "add_partitions_req");
}

/// Kills `job` when it is about to send `text` to a server.
pub fn kill_at(workspace: &Workspace, job: &mut Command, text: &str) {
    assert!(is_stopped(workspace, job.env("KILL_AT_TEXT", text)));
}

fn is_stopped(workspace: &Workspace, job: &mut Command) -> bool {
    let killer = workspace.path("killer.so");
    if !killer.exists() {
        native("killer.c", workspace.0.path(), "killer.so", &["-shared"]);
    }
    let output = job.env("LD_PRELOAD", killer).output().unwrap();
    assert!(
        output.status.success() || output.status.signal() == Some(libc::SIGKILL),
        "{output:?}"
    );
    !output.status.success()
}

/// A job that has staged files, and whose rows never end.
fn endless(workspace: &Workspace) -> std::process::Child {
    let text = format!(
        "[source]\nconnector = '{}'\n[sink]\nconnector = 'hadoop'\npath = 'out'",
        fixture("records").display()
    );
    let job = unmoor()
        .args(["run", "--json"])
        .arg(workspace.write("endless.toml", text))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually(|| !data_files(&workspace.path("out/.unmoor")).is_empty());
    job
}

#[test]
fn an_overwrite_replaces_only_the_partitions_that_it_writes() {
    let workspace = Workspace::new();
    workspace.succeed(&workspace.dump("old.bson", numbered(0..3, 3)), APPEND);
    workspace.succeed(&workspace.dump("new.bson", numbered(10..12, 2)), OVERWRITE);
    assert_eq!(numbers(&workspace.path("out")), [2, 10, 11]);
}

#[test]
fn a_kill_at_any_step_leaves_the_old_rows_or_the_new_once_the_next_job_has_run() {
    let workspace = Workspace::new();
    let old = workspace.dump("old.bson", numbered(0..2, 2));
    let new = workspace.dump("new.bson", numbered(9..12, 3));
    let none = workspace.dump("none.bson", []);
    let out = workspace.path("out");
    for (sink, committed) in [(APPEND, &[0, 1, 9, 10, 11][..]), (OVERWRITE, &[9, 10, 11])] {
        let mut step = 0;
        let mut was_partial = false;
        let mut is_committed = true;
        loop {
            if is_committed {
                _ = fs::remove_dir_all(&out);
                workspace.succeed(&old, APPEND);
            }
            step += 1;
            if !is_killed(&workspace, &mut workspace.job(&new, sink), step) {
                break;
            }
            was_partial |= ![&[0, 1], committed].contains(&&*numbers(&out));
            // Emptied partitions may be tidied away, and recovery itself may be killed.
            _ = fs::remove_dir(out.join("k=0"));
            is_killed(&workspace, &mut workspace.job(&none, APPEND), 1 + step % 5);
            workspace.succeed(&none, APPEND);
            is_committed = numbers(&out) == committed;
            assert!(
                is_committed || numbers(&out) == [0, 1],
                "step {step}: {:?}",
                numbers(&out)
            );
            assert_eq!(fs::read_dir(out.join(".unmoor")).into_iter().flatten().count(), 0);
        }
        assert!(was_partial && numbers(&out) == committed);
    }
}

#[test]
fn a_journal_of_version_1_is_undone_once_its_job_on_another_machine_has_gone_quiet() {
    let workspace = Workspace::new();
    let out = workspace.path("out");
    let none = workspace.dump("none.bson", []);
    let staging = out.join(".unmoor/elsewhere.0123");
    fs::create_dir_all(&staging)
        .and_then(|()| fs::create_dir(out.join("k=0")))
        .unwrap();
    workspace.write("out/k=0/new.parquet", "new");
    workspace.write("out/.unmoor/elsewhere.0123/old-0-0", "old");
    workspace.write(
        "out/.unmoor/elsewhere.0123/journal.json",
        r#"{"version":1,"moves":[{"folder":"k=0","added":["new.parquet"],"displaced":["old.parquet"]}]}"#,
    );

    workspace.succeed(&none, APPEND);
    assert_eq!(data_files(&out), [out.join("k=0/new.parquet")]);
    // An append waits, since that job may be the one that it is the second try of.
    let mut append = workspace.job(&workspace.dump("in.bson", numbered(1..2, 2)), APPEND);
    let waiting = append
        .env("RUST_LOG", "info")
        .stdout(Stdio::null())
        .stderr(File::create(workspace.path("log")).unwrap())
        .spawn()
        .unwrap();
    eventually(|| {
        fs::read_to_string(workspace.path("log"))
            .unwrap()
            .contains("waiting for the commit")
    });
    File::open(&staging)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(601))
        .unwrap();
    assert!(waiting.wait_with_output().unwrap().status.success());
    assert_eq!(
        (data_files(&out.join("k=0")), numbers(&out.join("k=1"))),
        (vec![out.join("k=0/old.parquet")], vec![1])
    );
}

#[test]
fn a_newer_releases_journal_is_refused_and_nothing_of_it_is_deleted() {
    let workspace = Workspace::new();
    let area = workspace.path("out/.unmoor");
    let source = workspace.dump("in.bson", numbered(1..2, 2));
    fs::create_dir_all(area.join("elsewhere.0123")).unwrap();
    workspace.write("out/.unmoor/elsewhere.0123/old-0-0", "old");
    workspace.write("out/.unmoor/elsewhere.0123/journal.json", r#"{"version":3,"moves":[]}"#);
    File::open(area.join("elsewhere.0123"))
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();

    workspace.fail(
        &source,
        APPEND,
        1,
        &["journal.json is damaged, or from a newer release"],
    );
    let left = fs::read_dir(area)
        .unwrap()
        .map(|staging| fs::read(staging.unwrap().path().join("old-0-0")).unwrap());
    assert_eq!(left.collect::<Vec<_>>(), [b"old"]);
}

#[test]
fn jobs_that_commit_at_once_lose_nothing_and_mix_nothing() {
    for (sink, copies) in [(APPEND, 24), (OVERWRITE, 1)] {
        let workspace = Workspace::new();
        let source = workspace.dump("in.bson", numbered(0..4, 4));
        let worker = || succeeded(workspace.job(&source, sink).args(["--repeat=12", "--concurrency=3"]));
        std::thread::scope(|scope| {
            [scope.spawn(worker), scope.spawn(worker)].map(|thread| assert_eq!(thread.join().unwrap(), [4; 12]))
        });
        assert_eq!(
            numbers(&workspace.path("out")),
            (0..4).flat_map(|n| vec![n; copies]).collect::<Vec<_>>()
        );
    }
}

#[test]
fn another_job_leaves_a_running_ones_files_and_a_signal_aborts_it_through_its_hooks() {
    for number in [libc::SIGINT, libc::SIGTERM] {
        let workspace = Workspace::new();
        let running = endless(&workspace);
        let staged = data_files(&workspace.path("out/.unmoor"));
        workspace.succeed(
            &workspace.dump("in.bson", numbered(0..1, 1)),
            "path = 'out'\nmode = 'overwrite'",
        );
        assert!(staged[0].exists());

        signal(&running, number);
        let printed = assert_failed(
            running.wait_with_output().unwrap(),
            1,
            &["cancelled", "0 jobs succeeded and 1 failed"],
        );
        assert_contains(printed, &[r#""name":"detach_from_registry","result":"ok""#]);
        assert_eq!(
            (numbers(&workspace.path("out")), workspace.path("out/.unmoor").exists()),
            (vec![0], false)
        );
    }
}
