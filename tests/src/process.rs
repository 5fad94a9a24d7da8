//! Gives a test a process of its own, and reads what the kernel says of it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use unmoor_engine::Footprint;
use unmoor_fixtures::LOG_VARIABLE;

use crate::build::{RLIBS, RLIBS_VARIABLE};

/// Declares tests that each run in a process of their own, which has to exit normally too.
#[macro_export]
macro_rules! isolated {
    ($($(#[$attribute:meta])* fn $name:ident() $body:block)*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            $crate::process::isolate(concat!(module_path!(), "::", stringify!($name)), || $body);
        }
    )*};
}

/// As [`isolated!`], with two tests for each. In one, the engines of `loaders` reset images in place.
#[macro_export]
macro_rules! in_both_modes {
    ($($(#[$attribute:meta])* fn $name:ident() $body:block)*) => {$(
        fn $name() $body

        mod $name {
            $crate::isolated! {
                $(#[$attribute])*
                fn unmapped() { super::$name() }
                $(#[$attribute])*
                fn reset() { $crate::process::reset_images(); super::$name() }
            }
        }
    )*};
}

/// As [`in_both_modes!`], with a third test in which each loader has a process of its own.
#[macro_export]
macro_rules! in_both_placements {
    ($($(#[$attribute:meta])* fn $name:ident() $body:block)*) => {$(
        $(#[$attribute])*
        fn $name() $body

        mod $name {
            $crate::isolated! {
                fn in_process() { super::$name() }
                fn reset() { $crate::process::reset_images(); super::$name() }
                fn apart() { $crate::process::place_apart(); super::$name() }
            }
        }
    )*};
}

static IS_APART: AtomicBool = AtomicBool::new(false);

/// Has this test's loaders isolated.
pub fn place_apart() {
    IS_APART.store(true, Ordering::Relaxed);
}

pub fn is_apart() -> bool {
    IS_APART.load(Ordering::Relaxed)
}

static IS_RESETTING: AtomicBool = AtomicBool::new(false);

/// Has this test's images reset in place.
pub fn reset_images() {
    IS_RESETTING.store(true, Ordering::Relaxed);
}

pub fn is_resetting() -> bool {
    IS_RESETTING.load(Ordering::Relaxed)
}

pub fn isolate(path: &str, test: impl FnOnce()) {
    if env::var_os(LOG_VARIABLE).is_some() {
        test();
        return fs::write(scratch().join("finished"), "").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    // Such as `valgrind --error-exitcode=1`.
    let wrapper = env::var("UNMOOR_TEST_WRAPPER").unwrap_or_default();
    let mut command = Command::new("timeout");
    command
        .args(["--kill-after=10", "600"])
        .args(wrapper.split_whitespace())
        .arg(env::current_exe().unwrap());
    command.args([
        path.split_once("::").unwrap().1,
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]);
    command.env(RLIBS_VARIABLE, &*RLIBS);
    command.env(LOG_VARIABLE, folder.path().join("log"));
    run_as_group(&mut command);
    assert!(
        folder.path().join("finished").exists(),
        "the test's process did not reach its end"
    );
}

/// Runs a command that has to succeed, and ends whatever it leaves running.
///
/// Its output goes to a file, since a pipe would be open for as long as any process that has inherited it hangs.
fn run_as_group(command: &mut Command) {
    let file = tempfile::NamedTempFile::new().unwrap();
    command.stdin(Stdio::null()).process_group(0);
    command.stdout(file.as_file().try_clone().unwrap());
    command.stderr(file.as_file().try_clone().unwrap());
    let mut leader = command.spawn().unwrap();
    let group = Pid::from_child(&leader);
    // Until the leader is reaped, no other group can get its number.
    waitid(WaitId::Pid(group), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
    _ = kill_process_group(group, Signal::KILL);
    let status = leader.wait().unwrap();
    let output = fs::read(file.path()).unwrap();
    assert!(
        status.success(),
        "{command:?}: {status}\n{}",
        String::from_utf8_lossy(&output)
    );
}

/// An isolated test's own folder.
pub fn scratch() -> PathBuf {
    Path::new(&env::var_os(LOG_VARIABLE).unwrap())
        .parent()
        .unwrap()
        .to_owned()
}

/// What fixtures have recorded, each as `event loader`.
pub fn log() -> Vec<String> {
    fs::read_to_string(scratch().join("log"))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect()
}

/// What fixtures have recorded, without the loaders.
pub fn events() -> Vec<String> {
    log()
        .iter()
        .map(|line| line.rsplit_once(' ').unwrap().0.to_owned())
        .collect()
}

/// This process's, with the images of its guests. It has their copies itself. An image that has been reset does not count.
pub fn footprint() -> Footprint {
    let mut own = Footprint::settled(std::process::id()).unwrap();
    own.images -= unmoor_spi::host::dormant_files();
    for guest in guests().into_iter().filter_map(|guest| Footprint::of(guest).ok()) {
        own.images += guest.images;
    }
    own
}

/// How many threads of this process and its guests have this name.
pub fn threads_named(name: &str) -> usize {
    let processes = guests().into_iter().chain([std::process::id()]);
    let tasks = processes.flat_map(|process| fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten());
    let names = tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("comm")).ok());
    names.filter(|found| found.trim_end() == name).count()
}

/// The processes that have the connectors of isolated loaders. Each is the child of a warden.
pub fn guests() -> Vec<u32> {
    if !is_apart() {
        return Vec::new();
    }
    children_of(std::process::id())
        .into_iter()
        .flat_map(children_of)
        .collect()
}

/// Zombies too.
pub fn children_of(parent: u32) -> Vec<u32> {
    let all = fs::read_dir("/proc").unwrap().flatten();
    let all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let line = format!("\nPPid:\t{parent}\n");
    let is_child =
        |process: &u32| fs::read_to_string(format!("/proc/{process}/status")).is_ok_and(|it| it.contains(&line));
    all.filter(is_child).collect()
}
