//! Gives a test a process of its own, and reads what the kernel says of it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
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

pub fn footprint() -> Footprint {
    Footprint::settled(std::process::id()).unwrap()
}

/// How many of this process's threads have this name.
pub fn threads_named(name: &str) -> usize {
    let names = fs::read_dir("/proc/self/task")
        .unwrap()
        .filter_map(|task| fs::read_to_string(task.ok()?.path().join("comm")).ok());
    names.filter(|found| found.trim_end() == name).count()
}
