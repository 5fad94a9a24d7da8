//! Gives a test a process of its own, and reads what the kernel says of it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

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
        .arg("600")
        .args(wrapper.split_whitespace())
        .arg(env::current_exe().unwrap());
    command.args([
        path.split_once("::").unwrap().1,
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]);
    crate::run(
        command
            .env(RLIBS_VARIABLE, &*RLIBS)
            .env(LOG_VARIABLE, folder.path().join("log")),
    );
    assert!(
        folder.path().join("finished").exists(),
        "the test's process did not reach its end"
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
