//! Each way that the C library has to leave something behind is undone, or pins under its name.

use std::fs;

use unmoor_fixtures::host;
use unmoor_tests::build::with_static;
use unmoor_tests::in_both_modes;
use unmoor_tests::process::scratch;

use crate::*;

/// A command of `calls.c`, and how many descriptors it leaves beside the constructor's and the finaliser's.
pub const UNDONE: [(&str, u64); 26] = [
    ("realloc", 0),
    ("getline", 1),
    ("open", 2),
    ("pipe", 4),
    ("dup", 3),
    ("pollers", 4),
    ("memfd", 2),
    ("openpty", 2),
    ("received", 3),
    ("dlsym", 1),
    ("streams", 4),
    ("freopen", 1),
    ("mmap", 0),
    ("shmat", 0),
    ("sem_open", 0),
    ("unjoined", 0),
    ("thrd_create", 0),
    ("cancel", 1),
    ("signal", 0),
    ("ignore", 0),
    ("one-shot", 0),
    ("atexit", 0),
    ("fork", 0),
    ("undone", 0),
    ("queries", 0),
    ("work", 0),
];

pub const PINNING: [&str; 10] = [
    "__register_frame",
    "on_exit",
    "putenv",
    "setvbuf",
    "sigaltstack",
    "openlog",
    "fopencookie",
    "popen",
    "timer_create",
    "aio_read",
];

#[track_caller]
fn call(engine: &Engine, library: &Path, command: &str) -> Report {
    let lease = engine.acquire(command, [library]).unwrap();
    assert_eq!(probe(&lease, command), "0", "{command} did not work");
    engine.release(lease)
}

in_both_modes! {
    fn descriptors_streams_mappings_threads_and_dispositions_are_undone() {
        let engine = engine();
        let library = with_static("calls.c", &scratch(), &[]);
        host::handle(libc::SIGUSR2);
        let state = || {
            let now = footprint();
            let maps = maps();
            (now.threads, now.descriptors, host::disposition(libc::SIGUSR2), maps.matches("SYSV").count() + maps.matches("/dev/shm").count())
        };
        let before = state();
        for (command, descriptors) in UNDONE {
            let report = call(&engine, &library, command);
            assert_eq!((report.outcome, report.swept.descriptors, state()), (Outcome::Unloaded, descriptors + 2, before), "{command}: {report}");
            match command {
                "mmap" => assert_eq!(report.swept.mapped_bytes, 4 * host::page_size() + (1 << 24)),
                "realloc" => assert!((1 << 20..2 << 20).contains(&report.swept.malloc_bytes)),
                "unjoined" => assert_eq!(report.swept.threads, 1),
                _ => {}
            }
        }
        // A fork handler that was left behind would run now.
        call(&engine, &library, "fork");
    }

    fn what_cannot_be_undone_pins_under_the_calls_name() {
        let engine = engine();
        let library = with_static("calls.c", &scratch(), &[]);
        for command in PINNING {
            let report = call(&engine, &library, command);
            assert_pinned(&report, RootKind::Call, &[&format!("`{command}`")]);
            assert_eq!(report.roots.len(), 1, "{report}");
        }
    }

    fn what_changes_the_process_is_an_effect_and_no_root() {
        let engine = engine();
        let library = with_static("calls.c", &scratch(), &[]);
        for command in ["setenv", "chdir", "umask", "setlocale", "prctl", "dup2"] {
            let report = call(&engine, &library, command);
            assert_unloaded(&report);
            let expected = serde_json::json!([{ "call": command, "connector": "native" }]);
            assert_eq!(serde_json::to_value(&report).unwrap()["effects"], expected);
        }
        assert_eq!(std::env::var("UNMOOR_FIXTURE").unwrap(), "1");
    }

    fn a_child_process_pins_while_it_runs_and_is_then_waited_for() {
        let library = with_static("calls.c", &scratch(), &[]);
        let children = || fs::read_to_string("/proc/thread-self/children").unwrap();
        assert_unloaded(&call(&engine(), &library, "zombie"));
        assert_eq!(children(), "");
        assert_pinned(&call(&hasty(|config| config.settings.grace = Duration::ZERO), &library, "child"), RootKind::Process, &["child process"]);
        unmoor_tests::eventually(|| footprint().images == 0 && children().is_empty());
    }

    fn a_finaliser_can_start_no_thread_and_install_no_handler() {
        let engine = engine();
        let library = with_static("calls.c", &scratch(), &[]);
        assert_unloaded(&call(&engine, &library, "late"));
        assert_eq!(host::disposition(libc::SIGUSR2), libc::SIG_DFL);
    }
}
