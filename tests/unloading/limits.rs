//! At a limit of the process's, or in a host that closes its descriptors, there is an error and no harm.

use std::fs::{self, File};
use std::io::Write;
use std::thread;

use unmoor_engine::{Error, LoadError};
use unmoor_fixtures::interfaces::{Nesting, Tree};
use unmoor_fixtures::{host, open_latch};
use unmoor_spi::CallError;
use unmoor_tests::build::{native, with_object};
use unmoor_tests::process::{events, scratch};
use unmoor_tests::{assert_contains, eventually, in_both_modes};

use crate::*;

/// Opens files until no more can be opened.
fn use_up_descriptors() -> Vec<File> {
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

in_both_modes! {
    fn a_limit_on_file_sizes_is_an_error() {
        let engine = engine();
        host::reset(libc::SIGXFSZ);
        let before = host::limit(libc::RLIMIT_FSIZE, 100_000);
        assert_contains(engine.acquire("job", ["plain"]).unwrap_err(), &["libplain.so", "RLIMIT_FSIZE"]);
        host::limit(libc::RLIMIT_FSIZE, before);
        assert_unloaded(&cycle(&engine, "plain", ""));
    }

    fn a_limit_on_address_space_is_an_error_wherever_it_falls() {
        let engine = engine();
        for spare in (0..48).map(|step| step * step * (32 << 10)) {
            let before = host::limit(libc::RLIMIT_AS, footprint().virtual_bytes + spare);
            let outcome = engine.acquire("job", ["plain"]).map(|lease| engine.release(lease).outcome);
            host::limit(libc::RLIMIT_AS, before);
            match outcome {
                Ok(outcome) => assert!(outcome == Outcome::Unloaded && spare > 0),
                Err(error) => assert_contains(error, &["RLIMIT_AS", if spare < 64 << 20 { "" } else { "(no error with this much)" }]),
            }
        }
    }

    fn without_descriptors_a_load_fails_and_kept_copies_are_given_up() {
        let engine = engine();
        host::limit(libc::RLIMIT_NOFILE, 64);
        let leases = ["a", "b", "c", "d"].map(|job| engine.acquire(job, ["troubles"]).unwrap());
        for lease in leases {
            _ = engine.release(lease);
        }
        let mut files = use_up_descriptors();
        let lease = engine.acquire("job", ["troubles"]).unwrap();
        assert_eq!(engine.status().kept_bytes, 0);

        files.extend(use_up_descriptors());
        assert_contains(engine.acquire("other", ["troubles"]).unwrap_err(), &["limits", "Too many open files"]);
        assert_eq!((engine.release(lease).outcome, engine.status().kept_bytes), (Outcome::Unloaded, 0));
    }

    fn without_descriptors_no_root_is_made_up_while_other_threads_map_memory() {
        let engine = engine();
        host::limit(libc::RLIMIT_NOFILE, 256);
        let leases: Vec<_> = (0..100).map(|job| engine.acquire(&job.to_string(), ["troubles"]).unwrap()).collect();
        let mut files = use_up_descriptors();
        thread::scope(|scope| {
            let (alive, is_alive) = std::sync::mpsc::channel::<()>();
            let size = leases[0].loader().status().copy_bytes as usize;
            scope.spawn(move || while is_alive.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
                std::hint::black_box(Vec::<u8>::with_capacity(size + (33 << 20)));
            });
            for lease in leases {
                assert_eq!(engine.release(lease).outcome, Outcome::Unloaded);
                files.extend(use_up_descriptors());
            }
            drop(alive);
        });
    }

    fn a_host_that_closes_its_descriptors_gets_the_right_image_and_keeps_its_logs() {
        let engine = engine();
        let live = engine.acquire("live", ["plain"]).unwrap();
        let kept = engine.acquire("kept", ["hoard"]).unwrap();
        engine.release(kept);
        host::close_all_descriptors();
        // Its copy gets the number that the live one had.
        let other = engine.acquire("other", ["troubles"]).unwrap();
        assert_eq!(probe(&other, "paths"), "0");
        engine.release(other);

        host::close_all_descriptors();
        let logs = [0, 1, 2, 3, 4, 5].map(|number| scratch().join(format!("{number}.log"))).map(|path| (File::create(&path).unwrap(), path));
        assert_eq!([cycle(&engine, "hoard", "").outcome, engine.release(live).outcome], [Outcome::Unloaded; 2]);
        engine.shutdown(PATIENCE);
        for (mut log, path) in logs {
            log.write_all(b"mine").unwrap();
            assert_eq!(fs::read_to_string(path).unwrap(), "mine");
        }
    }

    fn an_init_that_overruns_fails_its_load_and_pins_until_it_returns() {
        let engine = hasty(|config| config.settings.init_timeout = Duration::from_millis(50));
        let error = engine.acquire("job", ["slow-init"]).unwrap_err();
        assert_contains(&error, &["`slow-init`", "`init` has not returned after 50ms"]);
        let Error::Load(LoadError::Failed { report, .. }) = error else { panic!() };
        assert_pinned(&report, RootKind::Hook, &["`init`"]);
        open_latch();
        eventually(|| footprint().images == 0);
        assert_eq!(events(), ["hook"]);
    }

    fn a_value_that_is_nested_too_deep_is_an_error_in_either_direction() {
        let engine = engine();
        let lease = engine.acquire("job", ["troubles"]).unwrap();
        let nesting = lease.get::<dyn Nesting>().unwrap();
        let both_ways = |stack, depth| {
            let call = || [nesting.make(depth).map(Tree::into_depth), nesting.measure(Tree::nested(depth))];
            thread::scope(|scope| thread::Builder::new().stack_size(stack).spawn_scoped(scope, call).unwrap().join().unwrap())
        };
        let too_deep = ["make", "measure"].map(|method| Err(CallError::TooDeep { interface: "Nesting", method }));
        assert_eq!(both_ways(8 << 20, 1000), [Ok(1000), Ok(1000)]);
        for (stack, depth) in [(8 << 20, 1002), (2 << 20, 1400), (2 << 20, 300_000), (160 << 10, 900)] {
            assert_eq!(both_ways(stack, depth), too_deep, "{depth}");
        }
        let two_deep_ones = Tree::Many(vec![Tree::nested(100_000), Tree::nested(100_000)]);
        assert_eq!(nesting.measure(two_deep_ones), too_deep[1]);
        for stack in (128..2048).step_by(64) {
            assert!(both_ways(stack << 10, 1000).iter().zip(&too_deep).all(|(result, error)| *result == Ok(1000) || result == error));
        }
        drop(nesting);
        assert_unloaded(&engine.release(lease));
    }

    fn running_out_of_static_tls_names_the_cause_and_the_cure() {
        let engine = engine();
        let library = with_object(&native("static_tls.c", &scratch(), "native.o", &["-c", "-DSIZE=128"]), &[]);
        let error = (0..100).map(|job| engine.acquire(&job.to_string(), [&library])).collect::<Result<Vec<_>, _>>().unwrap_err();
        assert_contains(error, &["static TLS", "`initial-exec`", "`local_dynamic_tls`", "`disable_initial_exec_tls`"]);
    }
}
