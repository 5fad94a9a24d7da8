//! Names for a connector's frames and threads.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use unmoor_tests::build::fixture;
use unmoor_tests::process::scratch;
use unmoor_tests::{assert_contains, in_both_modes, or_skip, run};

use crate::*;

pub fn gdb(commands: &[&str]) -> Option<Command> {
    or_skip(
        Command::new("gdb")
            .arg("--version")
            .output()
            .map_err(|error| format!("gdb: {error}")),
    )?;
    let mut gdb = Command::new("gdb");
    gdb.args(["-batch", "-nx"])
        .args(commands.iter().flat_map(|command| ["-ex", command]))
        .env_remove("DEBUGINFOD_URLS");
    Some(gdb)
}

#[test]
fn gdb_names_a_connectors_frames_in_a_host_that_it_runs_or_attaches_to_and_in_a_core_file() {
    let host = output().join("examples/bare");
    let library = output().join("libunmoor_troubles.so");
    let Some(mut running) = gdb(&[
        "set breakpoint pending on",
        "break trouble_paths",
        "run",
        "continue",
        "info sharedlibrary",
        "backtrace",
    ]) else {
        return;
    };
    running.arg("--args").args([&host, &library]).args(["paths", "paths"]);
    assert_contains(run(&mut running), &["#0  trouble_paths", "troubles/src/lib.rs:"]);

    let folder = tempfile::tempdir().unwrap();
    let frames = ["hang_in_a_connector", "troubles/src/lib.rs:"];
    let mut hanging = bare_host()
        .arg(library)
        .arg("hang")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    hanging.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let attached = gdb(&["backtrace", "generate-core-file core"])
        .unwrap()
        .arg(format!("--pid={}", hanging.id()))
        .current_dir(&folder)
        .output();
    hanging.kill().and_then(|()| hanging.wait()).unwrap();
    assert_contains(String::from_utf8_lossy(&attached.unwrap().stdout), &frames);
    assert_contains(
        run(gdb(&["backtrace"]).unwrap().arg(host).arg(folder.path().join("core"))),
        &frames,
    );
}

in_both_modes! {
    fn the_hosts_backtrace_names_a_connectors_frames() {
        let lease = engine().acquire("job", ["shop"]).unwrap();
        let callback = unmoor_spi::Handle::new(|_: &str| std::backtrace::Backtrace::force_capture().to_string());
        let shop = lease.get::<dyn unmoor_fixtures::interfaces::Shop>().unwrap();
        assert_contains(shop.call_now(callback, "").unwrap(), &["call_now", "connectors/shop.rs:"]);
    }

    fn a_replaced_file_gives_no_names_rather_than_wrong_ones_and_a_truncated_one_no_fault() {
        let engine = engine();
        let path = scratch().join("live.so");
        fs::copy(fixture("hoard"), &path).unwrap();
        let [early, late] = ["early", "late"].map(|job| engine.acquire(job, [&path]).unwrap());
        assert_contains(probe(&early, "backtrace"), &["hoard.rs:"]);
        fs::write(&path, "").unwrap();
        assert_contains(probe(&early, "backtrace"), &["hoard.rs:"]);
        fs::copy(fixture("shop"), &path).unwrap();
        let frames = probe(&late, "backtrace");
        assert!(frames.lines().next().unwrap().contains("<unknown>") && !frames.contains("shop"), "{frames}");
    }

    fn an_unnamed_thread_is_not_called_after_the_one_that_started_it() {
        let engine = engine();
        assert_pinned(&engine.release(trouble(&engine, "job", "unnamed_thread")), RootKind::Thread, &["an unnamed thread, started at", "lib.rs:"]);
    }
}
