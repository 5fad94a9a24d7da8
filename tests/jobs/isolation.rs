//! Jobs whose connectors are in a process of their own.

use unmoor_tests::build::fixture;

use crate::*;

const ROWS: i64 = 200_000;

/// A job whose source gives all its rows, and then does what `command` says.
fn fragile(workspace: &Workspace, name: &str, command: &str) -> PathBuf {
    let source = format!("connector = '{}'\nthen = '{command}'", fixture("fragile").display());
    workspace.write(
        name,
        format!("[source]\n{source}\n[sink]\nconnector = 'hadoop'\npath = 'out'\n"),
    )
}

#[test]
fn an_isolated_job_in_splits_writes_the_rows_of_any_other() {
    let workspace = Workspace::new();
    let source = workspace.dump("in.bson", numbered(0..ROWS, 3));
    let mut job = workspace.job(&source, "path = 'out'\npartition_by = ['k']");
    assert_eq!(succeeded(job.args(["--isolate", "--threads=2"])), [ROWS as u64]);
    assert_eq!(numbers(&workspace.path("out")), Vec::from_iter(0..ROWS));
}

#[test]
fn an_isolated_job_reads_the_commands_standard_input() {
    let workspace = Workspace::new();
    let input = File::open(workspace.write("in.json", "{\"n\": 1}\n{\"n\": 2}\n")).unwrap();
    let mut job = workspace.job("path = '/dev/stdin'", "path = 'out'");
    assert_eq!(succeeded(job.arg("--isolate").stdin(input)), [2]);
}

#[test]
fn a_job_that_crashes_or_passes_a_limit_publishes_nothing_and_stops_no_other() {
    let cases = [
        ("segfault", "--isolate", "crashed with signal 11"),
        ("exit 0", "--isolate", "exited with status 0"),
        ("hang", "--time-limit=15", "its time limit of 15 s"),
        ("grow 4000", "--memory-limit=600", "its memory limit of 600 MiB"),
    ];
    for (command, flag, cause) in cases {
        let workspace = Workspace::new();
        let files = [
            fragile(&workspace, "bad.toml", command),
            fragile(&workspace, "good.toml", ""),
        ];
        let output = unmoor().args(["run", "--json", flag]).args(files).output().unwrap();
        let [bad, good] = &results(str::from_utf8(&output.stdout).unwrap())[..] else {
            panic!("{output:?}")
        };
        assert_contains(&bad["error"], &["connector", cause]);
        assert_eq!((output.status.code(), &good["ok"]), (Some(1), &true.into()), "{good}");
        assert_eq!(numbers(&workspace.path("out")), Vec::from_iter(0..ROWS));
    }
}

#[test]
fn a_commit_gets_a_time_limit_of_its_own_and_one_that_is_cut_short_is_in_doubt() {
    let commit = |command: &str, limit: &str| {
        let workspace = Workspace::new();
        let side = |then| format!("connector = '{}'\nthen = '{then}'", fixture("fragile").display());
        let job = workspace.write(
            "job.toml",
            format!("[source]\n{}\n[sink]\n{}\n", side("shell sleep 4"), side(command)),
        );
        unmoor().args(["run", "--json", limit]).arg(job).output().unwrap()
    };
    assert!(commit("shell sleep 5", "--time-limit=8").status.success());
    assert_failed(
        commit("abort", "--isolate"),
        1,
        &["may or may not have taken effect", "SIGABRT"],
    );
}

#[test]
fn the_last_line_after_a_crash_in_the_commands_own_process_names_the_connector_and_the_job() {
    for (command, deed) in [("segfault", "crashed with SIGSEGV"), ("abort", "aborted")] {
        let workspace = Workspace::new();
        let output = unmoor()
            .arg("run")
            .arg(fragile(&workspace, "job.toml", command))
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            errors.lines().last(),
            Some(&*format!("unmoor: connector `fragile` of job `1` {deed}"))
        );
    }
}

#[test]
fn the_last_line_calls_a_shared_loader_no_job() {
    let workspace = Workspace::new();
    for flags in [&["--cache"][..], &["--cache", "--isolate"]] {
        let job = fragile(&workspace, "job.toml", "abort");
        let output = unmoor().arg("run").args(flags).arg(job).output().unwrap();
        let line = "connector `fragile` of loader `cache:fragile+hadoop` aborted";
        assert_contains(String::from_utf8_lossy(&output.stderr), &[line]);
    }
}

#[test]
fn a_stack_overflow_in_the_commands_own_process_is_named_and_still_aborts() {
    let workspace = Workspace::new();
    let output = unmoor()
        .arg("run")
        .arg(fragile(&workspace, "job.toml", "overflow"))
        .output()
        .unwrap();
    assert_contains(
        String::from_utf8_lossy(&output.stderr),
        &["`fragile` of job `1` overflowed its stack"],
    );
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&output.status),
        Some(libc::SIGABRT)
    );
}
