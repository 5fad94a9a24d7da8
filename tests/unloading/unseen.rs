//! What an image leaves with the kernel or with glibc, and not through a call that plainly makes it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use unmoor_fixtures::host;
use unmoor_tests::build::{native, with_object, with_shared, with_static};
use unmoor_tests::process::scratch;
use unmoor_tests::{eventually, in_both_modes};

use crate::*;

fn unseen() -> PathBuf {
    with_static("unseen.c", &scratch(), &[])
}

/// With system calls of its own.
fn raw() -> PathBuf {
    with_object(&native("unseen.c", &scratch(), "raw.o", &["-c", "-DRAW"]), &[])
}

#[track_caller]
fn after(engine: &Engine, connector: &Path, commands: &[&str]) -> Report {
    let lease = engine.acquire("job", [connector]).unwrap();
    for command in commands.iter() {
        assert_eq!(probe(&lease, command), "0", "{command}");
    }
    engine.release(lease)
}

/// Docker's default filter, for one, refuses it.
fn has_io_uring(connector: &Path) -> bool {
    let lease = engine().acquire("job", [connector]).unwrap();
    let has_it = probe(&lease, "ring") == "0" && probe(&lease, "close") == "0";
    lease.release();
    has_it
}

/// The mappings in which the kernel finds the secret of `unseen.c`.
fn places_with_the_secret() -> Vec<String> {
    let memory = File::open("/proc/self/mem").unwrap();
    let has_it = |line: &&str| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        let is_secret = |window: &[u8]| window[0] == b't' && window.iter().eq(b"!terces-sboj-eht".iter().rev());
        memory.read_exact_at(&mut bytes, start).is_ok() && bytes.windows(16).any(is_secret)
    };
    maps()
        .lines()
        .filter(|line| line.contains(" rw"))
        .filter(has_it)
        .map(str::to_owned)
        .collect()
}

in_both_modes! {
    fn what_glibc_allocates_for_its_caller_is_swept_unless_it_was_freed() {
        let engine = engine();
        let connector = unseen();
        assert_eq!(after(&engine, &connector, &["allocate_and_free"]).swept.malloc_bytes, 0);
        let run_job = |_| (after(&engine, &connector, &["allocate"; 4]), host::malloc_bytes()).1;
        let in_use: Vec<_> = (0..200).map(run_job).collect();
        // glibc's caches fill now and then. Any one of those results would cost more than this in every job.
        let mut rises: Vec<_> = in_use.array_windows().map(|[before, after]| after.saturating_sub(*before)).collect();
        rises.sort_unstable();
        assert!(rises[rises.len() / 2] < 100, "{in_use:?}");
    }

    fn a_jobs_secrets_are_nowhere_in_the_process_after_its_release() {
        let lease = engine().acquire("job", [unseen()]).unwrap();
        assert_eq!(probe(&lease, "secrets"), "0");
        assert_unloaded(&lease.release());
        assert_eq!(places_with_the_secret(), [""; 0]);
        // The search does find it after the same work in a plain library.
        assert_eq!(host::plain_library(&native("unseen.c", &scratch(), "libplain.so", &["-shared"]))("secrets"), 0);
        assert_ne!(places_with_the_secret(), [""; 0]);
    }

    fn a_handler_that_jumps_out_is_not_running_any_more() {
        assert_unloaded(&after(&engine(), &unseen(), &["jump", "jump_within", "jump_from_another_stack", "jump_out_of_two", "jump"]));
    }

    fn what_stays_changed_for_the_process_or_a_thread_of_the_hosts_is_an_effect() {
        let engine = engine();
        let connector = unseen();
        let effects = |commands| Vec::from_iter(after(&engine, &connector, commands).effects.into_iter().map(|effect| effect.call));
        assert_eq!(effects(&["block", "unblock"]), [""; 0]);
        assert_eq!(effects(&["block"]), ["pthread_sigmask"]);
        assert_eq!(effects(&["ignore_children"]), ["sigaction(SIGCHLD, SIG_IGN)"]);
        let other = engine.acquire("other", [&connector]).unwrap();
        assert_eq!((probe(&other, "jump"), effects(&[]).len()), ("0".to_owned(), 0));
        assert_eq!(effects(&["jump"]), ["sigaction(a signal that another job handles too)"]);
        assert_eq!(other.release().effects.len(), 1);
        assert_eq!(effects(&["timer"]), ["timer_create"]);
        assert_eq!(effects(&["locale"]), ["uselocale"]);
    }

    fn a_robust_mutex_pins_until_the_thread_that_has_it_ends() {
        let engine = engine();
        let connector = unseen();
        std::thread::scope(|scope| {
            scope.spawn(|| assert_pinned(&after(&engine, &connector, &["robust"]), RootKind::Call, &["a robust mutex"]));
        });
        eventually(|| footprint().images == 0);
    }

    fn a_ring_pins_only_while_it_is_open_however_it_was_made() {
        let engine = hasty(|_| ());
        let connector = raw();
        if !has_io_uring(&connector) {
            return eprintln!("SKIPPED: this kernel refuses io_uring");
        }
        assert_unloaded(&after(&engine, &connector, &["raw_ring", "raw_close"]));
        assert_pinned(&after(&engine, &connector, &["raw_ring"]), RootKind::Call, &["io_uring", "descriptor", "close it"]);
        // That one is not the next job's.
        assert_eq!(after(&engine, &connector, &["ring", "close"]).outcome, Outcome::Unloaded);
        let in_library = with_shared("unseen.c", &scratch(), &[]);
        assert_pinned(&after(&engine, &in_library, &["ring"]), RootKind::Call, &["its library libnative.so", "io_uring"]);
    }

    fn a_handler_or_a_thread_from_a_raw_system_call_is_a_root() {
        static MAY_END: AtomicBool = AtomicBool::new(false);
        let engine = engine();
        let connector = raw();
        assert_unloaded(&after(&engine, &connector, &[]));
        let start = format!("raw_thread {} {}", MAY_END.as_ptr().expose_provenance(), (libc::clone as *const ()).expose_provenance());
        assert_pinned(&after(&engine, &connector, &[&start]), RootKind::Thread, &["was not started by glibc"]);
        MAY_END.store(true, SeqCst);
        eventually(|| footprint().images == 0);
        assert_pinned(&after(&engine, &connector, &["raw_handler"]), RootKind::Callback, &["the handler of signal 10"]);
        host::reset(libc::SIGUSR1);
        eventually(|| footprint().images == 0);
    }
}
