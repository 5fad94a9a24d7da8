//! Lazy statics, and hooks that are functions.

use unmoor_engine::HookResult;
use unmoor_fixtures::interfaces::Keeper;
use unmoor_tests::process::{events, scratch};
use unmoor_tests::{in_both_modes, in_both_placements};

use crate::*;

/// The hooks that did not end well, apart from the closure that never does.
fn troubled(report: &Report) -> Vec<(&str, HookResult, &str)> {
    let troubled = report.hooks[2..]
        .iter()
        .filter_map(|hook| Some((&*hook.name, hook.result, hook.message.as_deref()?)));
    troubled.collect()
}

in_both_placements! {
    fn statics_are_dropped_after_the_hooks_newest_first_and_reported_by_name() {
        let engine = engine();
        let lease = engine.acquire("job", ["lazy"]).unwrap();
        assert_eq!(["b", "a", "b", "flaky", "flaky"].map(|command| probe(&lease, command)), ["b", "a", "b", "it is down", "flaky"]);
        let report = engine.release(lease);
        assert_eq!(events(), ["goodbye", "flaky", "a", "b", "c"]);
        let names: Vec<_> = report.hooks.iter().map(|hook| &*hook.name).collect();
        assert_eq!(names, ["say_goodbye", "lazy:12", "A", "B", "BOMB", "C", "ECHO", "FLAKY", "POISONED", "WRITER"]);
        assert_eq!((report.hooks[1].message.as_deref(), troubled(&report)), (Some("true"), vec![]));
    }

    fn a_panic_in_making_or_dropping_one_stops_no_other() {
        let engine = engine();
        let lease = engine.acquire("job", ["lazy"]).unwrap();
        assert!(lease.get::<dyn Probe>().unwrap().run("poisoned").is_err());
        assert_eq!(["a", "bomb", "poisoned"].map(|command| probe(&lease, command)), ["a", "bomb", "poisoned"]);
        let report = engine.release(lease);
        assert_eq!(events(), ["goodbye", "poisoned", "bomb", "a"]);
        assert!(matches!(troubled(&report)[..], [("BOMB", HookResult::Panicked, message)] if message.contains("it went off")), "{report}");
    }

    fn one_that_is_used_after_its_drop_is_not_made_again_and_fails_its_hook() {
        let report = cycle(&engine(), "lazy", "echo");
        assert!(matches!(troubled(&report)[..], [("ECHO", HookResult::Panicked, message)] if message.contains("used after")), "{report}");
        assert_eq!(events(), ["goodbye", "echo"]);
        assert_unloaded(&report);
    }

    fn a_static_that_writes_through_a_siblings_is_dropped_first_in_either_order_of_loading() {
        for connectors in [["journal", "lazy"], ["lazy", "journal"]] {
            let engine = engine();
            let file = scratch().join("journal");
            let lease = engine.acquire("job", connectors).unwrap();
            let journal = lease.get_from::<dyn Probe>("journal").unwrap();
            journal.run(&format!("open {}", file.display())).unwrap();
            lease.get::<dyn Keeper>().unwrap().keep(journal).unwrap();
            assert_unloaded(&engine.release(lease));
            assert_eq!(std::fs::read_to_string(file).unwrap(), "first\nlast\n");
        }
    }

    fn one_that_a_thread_first_makes_after_the_hooks_is_dropped_too() {
        let report = cycle(&engine(), "lazy", "late");
        assert_unloaded(&report);
        assert_eq!(events(), ["goodbye", "a"]);
    }

    fn one_is_dropped_within_its_runtime() {
        let report = cycle(&engine(), "journal", "connect");
        assert!(report.hooks.iter().all(|hook| hook.result == HookResult::Ok), "{report}");
        assert_eq!(events(), ["logged out"]);
    }

    fn one_that_is_still_in_use_is_not_dropped() {
        let report = cycle(&hasty(|config| config.settings.hook_timeout = Duration::from_secs(2)), "lazy", "hold");
        assert!(matches!(troubled(&report)[..], [("A", HookResult::Failed, message)] if message.contains("still held")), "{report}");
        assert_eq!(events(), ["goodbye"]);
    }
}

in_both_modes! {
    fn a_thread_of_the_hosts_can_end_after_the_statics_that_its_thread_locals_use() {
        let in_thread = || {
            let lease = hasty(|_| ()).acquire("job", ["lazy"]).unwrap();
            assert_eq!(["parting", "linger"].map(|command| probe(&lease, command)), ["a", "None"]);
            lease.release().outcome
        };
        assert_eq!(std::thread::spawn(in_thread).join().unwrap(), Outcome::Pinned);
        unmoor_fixtures::open_latch();
        unmoor_tests::eventually(|| footprint().images == 0);
    }
}
