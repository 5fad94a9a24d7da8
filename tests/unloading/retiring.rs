//! The hook `RetireIdleThreads`.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};

use unmoor_fixtures::interfaces::Keeper;
use unmoor_fixtures::record;
use unmoor_spi::Handle;
use unmoor_tests::process::events;
use unmoor_tests::{eventually, in_both_modes};

use crate::hazards::assert_flat;
use crate::overlap::unload_and_carry_on;
use crate::*;

/// `troubles`, after these commands and with the hook.
fn willing(engine: &Engine, job: &str, commands: &[&str]) -> Lease {
    let lease = trouble(engine, job, "allow_retiring");
    for command in commands.iter() {
        assert_eq!(probe(&lease, command), "0", "{command}");
    }
    lease
}

in_both_modes! {
    fn the_pools_of_rayon_smol_and_futures_timer_leave_nothing() {
        let report = assert_flat("idle-pools", "work", 100);
        assert_eq!(report.hooks.iter().map(|hook| &*hook.name).collect::<Vec<_>>(), ["idle_pools:7", "RetireIdleThreads"]);
        assert!(report.retired.len() >= 2 && report.retired.iter().all(|thread| thread.connector == "idle-pools"));
        unmoor_tests::assert_contains(&report, &["retired: ", "`futures-timer` of idle-pools"]);
        assert_pinned(&cycle(&without_hooks(), "idle-pools", "work"), RootKind::Thread, &["by the crate `rayon_core`", "RetireIdleThreads"]);
    }

    fn a_thread_in_any_kind_of_wait_is_retired_even_with_its_signals_blocked() {
        let engine = engine();
        let before = footprint().threads;
        // First, since glibc then signals every thread, which would end the other's waits.
        unload_and_carry_on(&engine, willing(&engine, "seteuid", &["seteuid_in_finaliser"]));
        let other = trouble(&engine, "other", "idle_threads");
        for command in ["idle_threads", "pool_with_destructor", "join_at_exit", "thread_that_outlives_its_finaliser"] {
            unload_and_carry_on(&engine, willing(&engine, command, &[command]));
        }
        // It is the author's choice.
        assert_pinned(&engine.release(other), RootKind::Thread, &["RetireIdleThreads"]);
        assert_eq!(footprint().threads, before + 9 + 1);
    }

    fn a_busy_thread_pins_all_until_it_is_idle() {
        static IS_DONE: AtomicBool = AtomicBool::new(false);
        let engine = engine();
        let lease = willing(&engine, "job", &["idle_threads", &format!("busy_thread {}", IS_DONE.as_ptr().expose_provenance())]);
        let report = engine.release(lease);
        assert_pinned(&report, RootKind::Thread, &["10 unnamed threads", "only when all are idle"]);
        IS_DONE.store(true, Ordering::SeqCst);
        eventually(|| footprint().images == 0);
    }

    fn a_thread_within_glibc_is_not_retired_and_the_others_wait_on_undisturbed() {
        let engine = engine();
        for command in ["thread_within_glibc", "thread_in_stdio", "thread_with_little_stack"] {
            let report = engine.release(willing(&engine, command, &["idle_threads", command]));
            // One whose wait returned early would have ended.
            assert_pinned(&report, RootKind::Thread, &["10 unnamed threads", "cannot be retired"]);
        }
    }

    fn a_thread_within_a_call_to_the_host_is_not_retired() {
        static GO_ON: Barrier = Barrier::new(2);
        let engine = engine();
        let lease = engine.acquire("job", ["idle-pools"]).unwrap();
        let callback = |_: &str| {
            record("entered");
            GO_ON.wait();
            record("left");
            String::new()
        };
        lease.get::<dyn Keeper>().unwrap().keep(Handle::new(callback)).unwrap();
        eventually(|| !events().is_empty());
        assert_pinned(&engine.release(lease), RootKind::Thread, &["within a call of the host"]);
        GO_ON.wait();
        eventually(|| footprint().images == 0);
        assert_eq!(events(), ["entered", "left"]);
    }

    fn another_root_keeps_the_threads_alive() {
        let engine = engine();
        let report = engine.release(willing(&engine, "job", &["idle_threads", "fmemopen"]));
        assert_pinned(&report, RootKind::Call, &["`fmemopen`"]);
        assert_pinned(&report, RootKind::Thread, &["9 unnamed threads"]);
    }

    fn a_finaliser_that_waits_for_a_retired_thread_pins_and_does_not_hang_the_release() {
        let engine = hasty(|config| config.settings.hook_timeout = Duration::from_secs(1));
        let report = engine.release(willing(&engine, "job", &["finaliser_wants_a_held_lock"]));
        assert_pinned(&report, RootKind::Hook, &["a finaliser has not returned"]);
    }

    fn no_work_is_left_half_done_by_threads_that_keep_waking() {
        let engine = engine();
        let before = footprint().threads;
        let work = |seeds: std::ops::Range<u32>| {
            // Its finaliser aborts if one thread has posted work that no other has handled.
            for seed in seeds {
                let lease = willing(&engine, &seed.to_string(), &[&format!("waking_threads {seed}")]);
                std::thread::sleep(Duration::from_micros((seed * 37 % 2000).into()));
                engine.release(lease);
            }
        };
        std::thread::scope(|scope| [0..150, 150..300].map(|seeds| scope.spawn(|| work(seeds))).into_iter().for_each(drop));
        eventually(|| engine.counters().unloads == 300 && footprint().threads == before);
    }
}
