//! Engines with the fixtures on their path, and what tests ask of their loaders.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use unmoor_engine::{Config, Engine, Lease, Loader, Outcome, Report, RootKind};
use unmoor_fixtures::Probe;

use crate::build::{output, unmoor};
use crate::process::{footprint, is_apart, is_resetting};

pub const PATIENCE: Duration = Duration::from_secs(120);
pub const IS_ARM: bool = cfg!(target_arch = "aarch64");

pub fn config() -> Config {
    let mut config = Config::default()
        .search_in(output().join("examples"))
        .search_in(output())
        .isolate(is_apart())
        .reset(is_resetting());
    // The grace is what users get, unless a wrapper such as valgrind slows everything down.
    if std::env::var_os("UNMOOR_TEST_WRAPPER").is_some() {
        config.settings.grace = Duration::from_secs(60);
    }
    config.settings.hook_timeout = Duration::from_secs(150);
    config
}

pub fn engine() -> Engine {
    Engine::new(config())
}

/// For a test that expects a root, and so would wait out the grace.
pub fn hasty(change: impl FnOnce(&mut Config)) -> Engine {
    let mut config = config();
    config.settings.grace = Duration::from_millis(300);
    change(&mut config);
    Engine::new(config)
}

pub fn without_hooks() -> Engine {
    hasty(|config| config.settings.run_hooks = false)
}

#[track_caller]
pub fn probe(lease: &Lease, command: &str) -> String {
    lease.get::<dyn Probe>().unwrap().run(command).unwrap()
}

/// Loads a connector, gives it one command, and releases it.
#[track_caller]
pub fn cycle(engine: &Engine, connector: impl AsRef<Path>, command: &str) -> Report {
    let lease = engine.acquire("job", [connector]).unwrap();
    probe(&lease, command);
    engine.release(lease)
}

/// Loads `troubles`, and has it make one that has to work.
#[track_caller]
pub fn trouble(engine: &Engine, job: &str, command: &str) -> Lease {
    let lease = engine.acquire(job, ["troubles"]).unwrap();
    assert_eq!(probe(&lease, command), "0", "{command} failed at that line");
    lease
}

/// The host of `fixtures/hosts`.
pub fn bare_host() -> std::process::Command {
    std::process::Command::new(output().join("examples/bare"))
}

pub fn maps() -> String {
    std::fs::read_to_string("/proc/self/maps").unwrap()
}

#[track_caller]
pub fn released(loader: &Loader) -> Report {
    loader.released().wait(PATIENCE).expect("it is released")
}

/// The report says so, and the kernel agrees that no image is left.
#[track_caller]
pub fn assert_unloaded(report: &Report) {
    assert_eq!((report.outcome, footprint().images), (Outcome::Unloaded, 0), "{report}");
}

#[track_caller]
pub fn assert_pinned(report: &Report, kind: RootKind, parts: &[&str]) {
    assert_eq!(report.outcome, Outcome::Pinned);
    let names_it =
        |root: &unmoor_engine::Root| root.kind == kind && parts.iter().all(|part| root.to_string().contains(part));
    assert!(
        report.roots.iter().any(names_it),
        "expected a {kind:?} root with {parts:?} in: {report}"
    );
    assert!(footprint().images > 0 && report.swept == Default::default());
}

/// Runs `unmoor check`, and returns its exit status and its JSON.
pub fn check(library: impl AsRef<Path>, arguments: &[&str], fault: &str) -> (Option<i32>, Value) {
    let output = unmoor()
        .args(["check", "--json"])
        .arg(library.as_ref())
        .args(arguments)
        .env("UNMOOR_FIXTURE_FAULT", fault)
        .output()
        .unwrap();
    (
        output.status.code(),
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| String::from_utf8_lossy(&output.stderr).into()),
    )
}
