//! Signals that come during inference, twice at once, or to a job that is stuck.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use unmoor_fixtures::host::signal;
use unmoor_tests::eventually;

use crate::*;

/// A job that is inferring its columns from a pipe, which has gone quiet.
fn inferring(workspace: &Workspace) -> Child {
    let mut job = workspace.job("path = '/dev/stdin'\nsample_size = 10000000", "path = 'out'");
    let job = job
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // More than a pipe holds, so the job has begun to read.
    job.stdin
        .as_ref()
        .unwrap()
        .write_all("{\"n\":1}\n".repeat(20_000).as_bytes())
        .unwrap();
    job
}

/// Whether the process has taken every signal that was sent to it, or is gone.
fn has_taken_its_signals(job: &Child) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", job.id())).unwrap();
    status.contains("ShdPnd:\t0000000000000000") || status.contains("State:\tZ")
}

#[test]
fn a_first_signal_stops_inference_and_its_echo_does_not_kill() {
    let workspace = Workspace::new();
    let mut job = inferring(&workspace);
    let _open = job.stdin.take();
    for number in [libc::SIGTERM, libc::SIGINT] {
        signal(&job, number);
        eventually(|| has_taken_its_signals(&job));
    }
    assert_failed(job.wait_with_output().unwrap(), 1, &["cancelled"]);
}

#[test]
fn a_later_signal_ends_a_job_that_is_stuck() {
    let workspace = Workspace::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sink = format!(
        "metastore = 'thrift://{}'\ntable = 't'\ntimeout_seconds = 600",
        silent.local_addr().unwrap()
    );
    let mut job = workspace.job("path = 'never-read'", &sink).spawn().unwrap();
    let _request = silent.accept().unwrap();
    eventually(|| {
        signal(&job, libc::SIGTERM);
        std::thread::sleep(Duration::from_millis(100));
        job.try_wait().unwrap().is_some()
    });
    assert_eq!(job.wait().unwrap().signal(), Some(libc::SIGTERM));
}
