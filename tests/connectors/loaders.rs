//! A child and its parent, and what a load leaves alone.

use unmoor_engine::Lease;
use unmoor_tests::process::threads_named;
use unmoor_tests::{eventually, isolated};

use crate::*;

isolated! {
    fn the_watcher_ends_when_a_child_and_its_parent_hold_each_other() {
        let engine = without_hooks();
        let lease = engine.acquire("job", ["hadoop"]).unwrap();
        lease.exercise().unwrap();
        engine.release(lease);
        eventually(|| threads_named("unmoor-pinned") == 1);
        assert_eq!(engine.shutdown(PATIENCE).len(), 2);
        eventually(|| threads_named("unmoor-pinned") == 0);
    }

    fn entries_left_in_a_parents_registry_are_roots_that_name_their_holder() {
        let engine = without_hooks();
        let lease = engine.acquire("job", ["hadoop"]).unwrap();
        lease.exercise().unwrap();
        let report = engine.release(lease);
        for interface in ["unmoor.hadoop.Configuration", "unmoor.hadoop.Comparator"] {
            assert_pinned(&report, RootKind::Loan, &["hadoop: ", interface, "parent.rs:", "held by `hadoop-common`"]);
        }
    }

    fn only_the_released_jobs_entries_leave_the_real_registry() {
        let engine = engine();
        let [a, b] = ["a", "b"].map(|job| engine.acquire(job, ["hadoop"]).unwrap());
        let reader = engine.acquire("reader", ["registry-reader"]).unwrap();
        [&a, &b].map(Lease::exercise).into_iter().for_each(Result::unwrap);
        let parent = a.loader().status().parents[0];
        let kept = b.loader().id();
        assert_eq!(probe(&reader, "").lines().count(), 5);

        assert_eq!(engine.release(a).outcome, Outcome::Unloaded);
        assert_eq!(probe(&reader, ""), format!("{kept} configuration\n{parent} comparator bytes\n{kept} comparator key<bigint>\n"));
    }

    fn a_loader_takes_over_no_signal_by_itself() {
        // The kernel's own lists of the signals that are ignored, and of those that are caught.
        let all = || {
            let status = std::fs::read_to_string("/proc/self/status").unwrap();
            let masks = status.lines().filter_map(|line| line.strip_prefix("SigIgn:\t").or(line.strip_prefix("SigCgt:\t")));
            // glibc keeps the signals from 32 on for itself.
            masks.map(|mask| u64::from_str_radix(mask, 16).unwrap() & 0x7fff_ffff).collect::<Vec<_>>()
        };
        let before = all();
        let _lease = engine().acquire("job", ["mongo", "hadoop"]).unwrap();
        assert_eq!((before.len(), all()), (2, before));
    }
}
