//! Real libraries, really loaded, each test in a process of its own.

mod advice;
#[cfg(target_arch = "aarch64")]
mod arm;
mod awaiting;
mod buffers;
mod calls;
mod check;
mod concurrency;
mod debugging;
mod endings;
mod files;
mod glibcs;
mod growth;
mod hazards;
mod hosts;
mod interfaces;
mod libraries;
mod lifecycle;
mod limits;
mod logs;
mod overlap;
mod pins;
mod portable;
mod records;
mod retiring;
mod separate;
mod signals;
mod statics;
mod sweep;
mod unseen;
mod upgrades;
mod versions;

use std::path::Path;
use std::time::Duration;

use unmoor_engine::{Config, Engine, Lease, Loader, Outcome, Report, RootKind};
use unmoor_fixtures::Probe;
use unmoor_tests::build::output;
use unmoor_tests::process::footprint;

const PATIENCE: Duration = Duration::from_secs(120);
const IS_ARM: bool = cfg!(target_arch = "aarch64");

fn config() -> Config {
    let mut config = Config::default()
        .search_in(output().join("examples"))
        .search_in(output());
    // The grace is what users get, unless a wrapper such as valgrind slows everything down.
    if std::env::var_os("UNMOOR_TEST_WRAPPER").is_some() {
        config.settings.grace = Duration::from_secs(60);
    }
    config.settings.hook_timeout = Duration::from_secs(150);
    config
}

fn engine() -> Engine {
    Engine::new(config())
}

/// For a test that expects a root, and so would wait out the grace.
fn hasty(change: impl FnOnce(&mut Config)) -> Engine {
    let mut config = config();
    config.settings.grace = Duration::from_millis(300);
    change(&mut config);
    Engine::new(config)
}

fn without_hooks() -> Engine {
    hasty(|config| config.settings.run_hooks = false)
}

#[track_caller]
fn probe(lease: &Lease, command: &str) -> String {
    lease.get::<dyn Probe>().unwrap().run(command).unwrap()
}

/// Loads a connector, gives it one command, and releases it.
#[track_caller]
fn cycle(engine: &Engine, connector: impl AsRef<Path>, command: &str) -> Report {
    let lease = engine.acquire("job", [connector]).unwrap();
    probe(&lease, command);
    engine.release(lease)
}

/// Loads `troubles`, and has it make one that has to work.
#[track_caller]
fn trouble(engine: &Engine, job: &str, command: &str) -> Lease {
    let lease = engine.acquire(job, ["troubles"]).unwrap();
    assert_eq!(probe(&lease, command), "0", "{command} failed at that line");
    lease
}

/// The host of `fixtures/hosts`.
fn bare_host() -> std::process::Command {
    std::process::Command::new(output().join("examples/bare"))
}

fn maps() -> String {
    std::fs::read_to_string("/proc/self/maps").unwrap()
}

#[track_caller]
fn released(loader: &Loader) -> Report {
    loader.released().wait(PATIENCE).expect("it is released")
}

/// The report says so, and the kernel agrees that no image is left.
#[track_caller]
fn assert_unloaded(report: &Report) {
    assert_eq!((report.outcome, footprint().images), (Outcome::Unloaded, 0), "{report}");
}

#[track_caller]
fn assert_pinned(report: &Report, kind: RootKind, parts: &[&str]) {
    assert_eq!(report.outcome, Outcome::Pinned);
    let names_it =
        |root: &unmoor_engine::Root| root.kind == kind && parts.iter().all(|part| root.to_string().contains(part));
    assert!(
        report.roots.iter().any(names_it),
        "expected a {kind:?} root with {parts:?} in: {report}"
    );
    assert!(footprint().images > 0 && report.swept == Default::default());
}
