//! Hosts that fork, that are libraries or connectors themselves, or that filter their system calls.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use unmoor_fixtures::host;
use unmoor_tests::build::{fixture, native, with_shared, with_static};
use unmoor_tests::process::scratch;
use unmoor_tests::{assert_contains, eventually, isolated, run};

use crate::*;

#[test]
fn what_a_job_prints_without_a_newline_is_written() {
    assert_contains(
        run(bare_host().arg(fixture("journal")).arg("print <unfinished>")),
        &["<unfinished>print"],
    );
}

#[test]
fn a_release_does_not_wait_for_output_that_was_left_locked() {
    assert_contains(
        run(bare_host().arg(fixture("journal")).arg("lock_output")),
        &["unloaded"],
    );
}

isolated! {
    fn output_that_cannot_be_written_at_the_release_raises_no_signal() {
        let lease = engine().acquire("job", ["journal"]).unwrap();
        probe(&lease, "print unfinished");
        let output = rustix::io::dup(std::io::stdout()).unwrap();
        rustix::stdio::dup2_stdout(std::io::pipe().unwrap().1).unwrap();
        host::reset(libc::SIGPIPE);
        let report = lease.release();
        rustix::stdio::dup2_stdout(output).unwrap();
        assert_unloaded(&report);
    }

    fn a_fork_waits_for_no_lock_of_ours_and_its_child_can_take_them_all() {
        static IS_OVER: AtomicBool = AtomicBool::new(false);
        // Its handler is older than ours, and so runs later.
        let lock = host::lock_around_forks();
        let engine = engine();
        let kept = engine.acquire("kept", ["troubles"]).unwrap();
        let until_over = |work: &dyn Fn()| {
            while !IS_OVER.load(SeqCst) {
                work();
                thread::yield_now();
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| until_over(&|| drop((lock.lock(), fs::File::open("/dev/null"), probe(&kept, "map_fixed")))));
            scope.spawn(|| until_over(&|| drop(cycle(&engine, "plain", ""))));
            let in_child = || engine.status().loaders.len() < 3 && probe(&kept, "guard_page") == "0";
            let has_lived: Vec<_> = (0..300).map(|_| host::in_child(in_child)).collect();
            IS_OVER.store(true, SeqCst);
            assert!(!has_lived.contains(&false));
        });
        assert_unloaded(&engine.release(kept));
    }

    fn a_fork_is_no_cancellation_point_though_it_is_the_last_to_have_an_unloaded_images_record() {
        static IS_OVER: AtomicBool = AtomicBool::new(false);
        let engine = engine();
        let library = native("counter.c", &scratch(), "libcounter.so", &["-shared", "-DNAME=\"counter\""]);
        // Each fork looks at these first, and meanwhile has the records of the others, with their libraries' copies.
        let forkers: Vec<_> = (0..60).map(|job| trouble(&engine, &job.to_string(), "fork_handlers")).collect();
        let opener = with_static("opener.c", &scratch(), &[]);
        let cycles = || {
            let open = format!("open {}", library.display());
            (0..300).all(|_| cycle(&engine, &opener, &open).outcome != Outcome::Pinned)
        };
        thread::scope(|scope| {
            for forker in &forkers[..3] {
                scope.spawn(|| while !IS_OVER.load(SeqCst) { assert_eq!(probe(forker, "fork_when_cancelled"), "0") });
            }
            let have_unloaded = scope.spawn(cycles).join();
            IS_OVER.store(true, SeqCst);
            assert!(have_unloaded.unwrap());
        });
    }

    fn a_child_that_repairs_a_record_is_not_cancelled_meanwhile() {
        assert_unloaded(&trouble(&engine(), "job", "repair_when_cancelled").release());
    }

    fn a_host_that_is_a_library_may_be_closed_and_two_of_them_may_retire_threads_at_once() {
        let copy = scratch().join("libcopy.so");
        fs::copy(fixture("library"), &copy).unwrap();
        let hosts = [fixture("library"), copy].map(|file| host::plain_library(&file));
        let connector = fixture("idle-pools");
        thread::scope(|scope| {
            for run_job in &hosts {
                scope.spawn(|| (0..30).for_each(|_| assert_eq!(run_job(connector.to_str().unwrap()), 1)));
            }
        });
        drop(hosts);
        // Their handlers run now, and at the exit.
        assert!(host::in_child(|| true));
        assert_eq!(footprint().images, 0);
    }

    fn a_connector_that_embeds_unmoor_is_refused_its_load() {
        let lease = engine().acquire("job", ["nested"]).unwrap();
        assert_contains(probe(&lease, fixture("plain").to_str().unwrap()), &["a connector cannot load connectors"]);
        assert_unloaded(&lease.release());
    }

    fn a_filter_on_system_calls_hides_no_root_and_makes_none_up() {
        let engine = hasty(|_| ());
        let calls = with_static("calls.c", &scratch(), &[]);
        host::refuse_system_calls(&[libc::SYS_process_vm_readv, libc::SYS_getitimer, libc::SYS_tgkill, libc::SYS_kcmp]);
        assert_unloaded(&cycle(&engine, "pruner", "work"));
        assert_pinned(&cycle(&engine, &calls, "environ_entry"), RootKind::Call, &["environ` leads into its memory"]);
        assert_pinned(&engine.release(trouble(&engine, "job", "alarm 500")), RootKind::Call, &["`alarm`"]);
    }

    fn what_the_host_happens_to_export_pins_nothing() {
        host::load_globally(&native("exports.c", &scratch(), "libexports.so", &["-shared", "-DHOST"]));
        let lease = engine().acquire("job", [with_static("exports.c", &scratch(), &["-lm"])]).unwrap();
        assert_eq!(probe(&lease, "0"), "0");
        assert_unloaded(&lease.release());
    }

    fn a_constructor_or_finaliser_that_hangs_has_a_deadline_and_holds_up_no_other_job() {
        let engine = hasty(|config| config.settings.hook_timeout = Duration::from_secs(1));
        let connector = with_shared("hanging.c", &scratch(), &[]);
        let [constructor, finaliser] = ["log.constructor", "log.finaliser"].map(|name| scratch().join(name));
        fs::write(&constructor, "").unwrap();
        assert_contains(engine.acquire("job", [&connector]).unwrap_err(), &["constructor"]);
        assert_eq!(cycle(&engine, "plain", "").outcome, Outcome::Unloaded);
        fs::rename(constructor, &finaliser).unwrap();
        assert_pinned(&cycle(&engine, &connector, ""), RootKind::Hook, &["a finaliser"]);
        assert_eq!(cycle(&engine, "plain", "").outcome, Outcome::Unloaded);
        fs::remove_file(finaliser).unwrap();
        eventually(|| footprint().images == 0);
    }
}
