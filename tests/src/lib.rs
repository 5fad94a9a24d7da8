//! What the tests across crates share.

#![allow(missing_docs)]

pub mod build;
pub mod loaders;
#[cfg(doctest)]
mod manual;
pub mod process;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Waits for something that another thread or process is about to do.
#[track_caller]
pub fn eventually(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Runs a command that has to succeed, and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&stdout).into_owned();
    assert!(
        status.success(),
        "{command:?}: {status}\n{stdout}\n{}",
        String::from_utf8_lossy(&stderr)
    );
    stdout
}

#[track_caller]
pub fn assert_contains(text: impl std::fmt::Display, parts: &[&str]) {
    let text = text.to_string();
    assert!(
        parts.iter().all(|part| text.contains(part)),
        "expected {parts:?} in:\n{text}"
    );
}

/// What a test needs, or `None` after saying that the test is skipped. In CI a skip is a failure.
pub fn or_skip<T>(needed: Result<T, impl std::fmt::Display>) -> Option<T> {
    let skip = |why: &_| {
        assert!(std::env::var_os("CI").is_none(), "{why}");
        // Not `eprintln!`, which the test harness would hide.
        _ = writeln!(
            std::io::stderr(),
            "SKIPPED {}: {why}",
            std::thread::current().name().unwrap_or_default()
        );
    };
    needed.inspect_err(skip).ok()
}

/// The address of the server that `variable` names. If it names none, one is started for all tests of this process.
pub fn server(variable: &str) -> Option<String> {
    or_skip(unmoor_servers::shared(variable))
}
