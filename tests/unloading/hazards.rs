//! The ways in which unloading is known to go wrong.

use std::cell::RefCell;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::sync::{Barrier, mpsc};
use std::thread;

use unmoor_engine::{Error, HookResult, LoadError, LoaderState};
use unmoor_fixtures::{host, open_latch};
use unmoor_spi::host::free_thread_keys;
use unmoor_tests::build::{variant, with_shared, with_static};
use unmoor_tests::process::{events, scratch, threads_named};
use unmoor_tests::{assert_contains, eventually, in_both_modes};

use crate::*;

/// Unloads cleanly many times over, and the process is no larger for it. Returns the last report.
#[track_caller]
pub fn assert_flat(connector: impl AsRef<Path>, command: &str, cycles: usize) -> Report {
    let engine = engine();
    let run = |count| {
        (0..count)
            .map(|_| cycle(&engine, &connector, command))
            .inspect(|report| assert_eq!(report.outcome, Outcome::Unloaded, "{report}"))
            .last()
    };
    run(3);
    let before = footprint();
    let keys = free_thread_keys();
    let report = run(cycles).unwrap();
    let after = footprint();
    assert_eq!(
        (after.threads, after.descriptors, after.images, free_thread_keys()),
        (before.threads, before.descriptors, 0, keys)
    );
    // Under a wrapper, the memory is mostly the wrapper's.
    if std::env::var_os("UNMOOR_TEST_WRAPPER").is_none() {
        assert!(
            after.mappings <= before.mappings + 8 && after.resident_bytes < before.resident_bytes + (1 << 20),
            "{before:?}\n{after:?}"
        );
    }
    report
}

in_both_modes! {
    fn a_pruner_thread_is_a_root_until_a_hook_stops_it() {
        assert_flat("pruner", "work", 20);
        let report = cycle(&without_hooks(), "pruner", "work");
        assert_pinned(&report, RootKind::Thread, &["pruner: thread `pool-pruner`, started at", "src/pruner.rs:", "release hook"]);
        assert_eq!(threads_named("pool-pruner"), 1);
    }

    fn rayons_global_pool_pins_under_its_threads_names() {
        let report = cycle(&hasty(|_| ()), "rayon-pool", "work");
        for name in ["`rayon-0`", "`rayon-1`"] {
            assert_pinned(&report, RootKind::Thread, &[name, "rayon_pool.rs:"]);
        }
    }

    fn a_runtime_that_was_only_told_to_stop_pins_until_its_threads_are_gone() {
        assert_unloaded(&cycle(&engine(), "no-wait", "work"));
        let engine = hasty(|_| ());
        let (sender, reports) = mpsc::channel();
        engine.on_release(move |report| sender.send(report.clone()).unwrap());
        cycle(&engine, "no-wait", "linger");
        assert_pinned(&reports.recv().unwrap(), RootKind::Thread, &["`lingering`"]);
        assert_eq!(engine.status().loaders[0].state, LoaderState::Pinned);
        open_latch();
        assert_unloaded(&reports.recv().unwrap());
        assert_eq!((events(), engine.status().loaders), (vec!["signalled".to_owned(); 2], vec![]));
    }

    fn thread_locals_run_on_a_thread_that_ends_first_and_not_on_those_that_outlive_the_image() {
        let engine = engine();
        let barrier = Barrier::new(4);
        let lease = engine.acquire("job", ["thread-locals"]).unwrap();
        let early = lease.clone();
        thread::spawn(move || probe(&early, "work")).join().unwrap();
        assert_eq!(events(), ["local-dropping", "key-destroyed-7"]);

        thread::scope(|scope| {
            let late = [(); 3].map(|()| {
                let lease = lease.clone();
                let barrier = &barrier;
                scope.spawn(move || {
                    probe(&lease, "work");
                    drop(lease);
                    (barrier.wait(), barrier.wait())
                })
            });
            barrier.wait();
            assert_unloaded(&engine.release(lease));
            barrier.wait();
            for thread in late {
                _ = thread.join().unwrap();
            }
        });
        assert_eq!(events().len(), 2);
    }

    fn a_destructor_that_is_running_during_the_release_holds_the_image() {
        let engine = hasty(|_| ());
        let lease = engine.acquire("job", ["thread-locals"]).unwrap();
        let other = lease.clone();
        let ending = thread::spawn(move || probe(&other, "slow"));
        eventually(|| !events().is_empty());
        assert_pinned(&engine.release(lease), RootKind::Callback, &["destructor"]);
        open_latch();
        ending.join().unwrap();
        eventually(|| footprint().images == 0);
    }

    fn five_thousand_loads_that_each_make_a_key_use_up_none() {
        assert_eq!(assert_flat("thread-locals", "work", 5000).swept.keys, 2);
    }

    fn the_last_lease_may_end_in_a_thread_locals_destructor() {
        thread_local!(static KEPT: RefCell<Option<Lease>> = const { RefCell::new(None) });
        let lease = engine().acquire("job", ["thread-locals"]).unwrap();
        let loader = lease.loader();
        thread::spawn(move || KEPT.with_borrow_mut(|kept| probe(kept.insert(lease), "work"))).join().unwrap();
        assert_unloaded(&released(&loader));
    }

    fn what_statics_keep_on_the_heap_is_swept() {
        assert!(assert_flat("hoard", "work", 20).swept.heap_bytes >= 16 << 20);
    }

    fn an_allocator_of_the_connectors_own_has_its_mappings_swept() {
        let swept = assert_flat("own-allocator", "work", 20).swept;
        assert!(swept.mapped_bytes >= 1 << 20 && swept.heap_bytes == 0, "{swept}");
    }

    fn a_backtrace_has_symbols_and_leaves_nothing() {
        assert!(assert_flat("hoard", "backtrace", 10).swept.mapped_bytes > 1 << 20);
        assert_contains(probe(&engine().acquire("job", ["hoard"]).unwrap(), "backtrace"), &["hoard::run", "hoard.rs:"]);
    }

    fn descriptors_in_statics_are_closed() {
        assert_eq!(assert_flat("descriptors", "work", 20).swept.descriptors, 4);
    }

    fn a_descriptor_that_is_now_someone_elses_stays_open() {
        let engine = engine();
        let lease = engine.acquire("job", ["descriptors"]).unwrap();
        // Each of ours gets the number that the image lost, and the same inode too.
        let lost = probe(&lease, "lose-eventfd");
        let event = host::eventfd();
        assert_eq!(lost, event.to_string());
        let lost = probe(&lease, "lose-file");
        let null = File::open("/dev/null").unwrap();
        assert_eq!(lost, null.as_raw_fd().to_string());
        let tree = scratch().join("tree");
        fs::create_dir_all(tree.join("a/b")).unwrap();
        probe(&lease, tree.to_str().unwrap());
        let _folders = [File::open(scratch()), File::open(scratch()), File::open(scratch())];

        let before = footprint().descriptors;
        assert_eq!((engine.release(lease).swept.descriptors, footprint().descriptors), (0, before));
    }

    fn what_static_c_leaks_through_malloc_is_freed() {
        assert!(assert_flat(with_static("calls.c", &scratch(), &[]), "work", 50).swept.malloc_bytes >= 100_000);
    }

    fn a_failed_load_runs_the_hooks_of_what_was_opened_and_leaves_nothing() {
        let error = engine().acquire("job", ["shop", "fails-to-load", "plain"]).unwrap_err();
        assert_contains(&error, &["`refuser`", "the licence has expired"]);
        let Error::Load(LoadError::Failed { report, .. }) = error else { panic!() };
        assert_unloaded(&report);
        assert_eq!((events(), threads_named("early-pruner")), (["plain-first", "pruner-stopped", "plain-last"].map(String::from).into(), 0));
    }

    fn a_hook_that_fails_or_panics_stops_nothing() {
        for (plan, result, message) in [("fail", HookResult::Failed, "failed with 2 minutes left"), ("panic", HookResult::Panicked, "the hook panicked")] {
            let report = cycle(&engine(), "bad-hooks", plan);
            assert_unloaded(&report);
            let hooks: Vec<_> = report.hooks.iter().map(|hook| (hook.result, hook.message.as_deref())).collect();
            assert_eq!(hooks, [(HookResult::Ok, None), (result, Some(message)), (HookResult::Ok, None)]);
        }
        assert_eq!(events(), ["first", "second", "third"].repeat(2));
    }

    fn a_hook_that_overruns_pins_until_it_returns() {
        let report = cycle(&hasty(|config| config.settings.hook_timeout = Duration::from_secs(3)), "bad-hooks", "hang");
        assert_pinned(&report, RootKind::Hook, &["`Misbehave`"]);
        assert_eq!(report.hooks[1].result, HookResult::TimedOut);
        open_latch();
        eventually(|| footprint().images == 0);
        assert_eq!(events(), ["first", "second", "third"]);
    }

    fn a_library_that_the_linker_will_not_unload_pins_unswept() {
        let nodelete = variant("plain", &scratch(), &["-Clink-arg=-Wl,-z,nodelete"]);
        assert_pinned(&cycle(&engine(), nodelete, "work"), RootKind::Linker, &["nodelete"]);
    }

    fn a_unique_symbol_of_cpp_is_the_images_own() {
        // rustc hides every symbol that it does not know, unless the linker is told otherwise.
        let exported = scratch().join("exported");
        fs::write(&exported, "{ global: _ZZ7countervE5count; };").unwrap();
        let unique = if IS_ARM {
            // There rustc uses GNU ld, which takes no second script.
            with_shared("unique.cpp", &scratch(), &[])
        } else {
            with_static("unique.cpp", &scratch(), &[&format!("-Clink-arg=-Wl,--version-script={}", exported.display())])
        };
        let engine = engine();
        let leases = ["one", "other"].map(|job| engine.acquire(job, [&unique]).unwrap());
        assert_eq!(leases.each_ref().map(|lease| probe(lease, "work")), ["0", "0"]);
        assert_unloaded(&leases.map(|lease| engine.release(lease))[1]);
    }

    fn an_image_that_stays_after_its_close_is_swept_only_when_it_goes() {
        let engine = engine();
        let lease = engine.acquire("job", ["descriptors"]).unwrap();
        let before = footprint().descriptors;
        probe(&lease, "work");
        let is_copy = |path: &std::path::PathBuf| fs::read_link(path).is_ok_and(|target| target.to_string_lossy().contains("unmoor:"));
        let let_go = host::hold_library(&fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path()).find(is_copy).unwrap());
        assert_pinned(&engine.release(lease), RootKind::Linker, &["kept it mapped"]);
        assert!(footprint().descriptors >= before + 4);
        let_go();
        eventually(|| engine.status().loaders.is_empty() && footprint().descriptors == before);
    }

    fn an_undefined_symbol_is_refused_at_load() {
        assert_contains(engine().acquire("job", ["undefined"]).unwrap_err(), &["libundefined.so", "undefined symbol: unmoor_fixture_missing"]);
        assert_eq!(footprint().images, 0);
    }

    fn a_library_that_the_author_vouches_for_is_shared_and_stays() {
        let is_loaded = || maps().contains("libnative.so");
        assert_unloaded(&cycle(&engine(), with_shared("spawner.c", &scratch(), &["--cfg=vouched"]), "work"));
        assert!(is_loaded());
    }
}
