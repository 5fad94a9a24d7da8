//! Handlers that chain, taken out in any order.

use std::sync::atomic::Ordering;

use libc::{SIGPIPE, SIGUSR1};
use unmoor_fixtures::host::{SIGNALS, disposition, handle, handle_over, raise};
use unmoor_tests::in_both_modes;

use crate::*;

fn install(engine: &Engine, job: &str) -> Lease {
    let lease = engine.acquire(job, ["signals"]).unwrap();
    probe(&lease, "work");
    lease
}

/// Raises the signal, and asserts that the host's handler and each of these ran once.
#[track_caller]
fn assert_all_hear<'a>(leases: impl IntoIterator<Item = &'a Lease> + Clone) {
    let counts = || {
        leases
            .clone()
            .into_iter()
            .map(|lease| probe(lease, "count").parse().unwrap())
            .chain([SIGNALS.load(Ordering::SeqCst)])
    };
    let expected: Vec<usize> = counts().map(|count| count + 1).collect();
    raise(SIGUSR1);
    assert_eq!(counts().collect::<Vec<_>>(), expected);
}

in_both_modes! {
    fn the_hosts_handler_is_back_whatever_the_order_of_release() {
        handle(SIGUSR1);
        let engine = engine();
        let original = disposition(SIGUSR1);
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let mut leases = ["a", "b", "c"].map(|job| Some(install(&engine, job)));
            for at in order {
                assert_eq!(engine.release(leases[at].take().unwrap()).outcome, Outcome::Unloaded);
                assert_all_hear(leases.iter().flatten());
            }
            assert_eq!(disposition(SIGUSR1), original);
        }
    }

    fn jobs_that_always_overlap_use_up_no_relays() {
        handle(SIGUSR1);
        let engine = engine();
        let mut older = install(&engine, "first");
        for job in 0..100 {
            let newer = install(&engine, &job.to_string());
            assert_eq!(engine.release(std::mem::replace(&mut older, newer)).outcome, Outcome::Unloaded);
            assert_all_hear([&older]);
        }
    }

    fn a_host_handler_installed_on_top_may_go_on_chaining() {
        let engine = engine();
        let lease = install(&engine, "job");
        handle(SIGUSR1);
        let hosts = disposition(SIGUSR1);
        assert_all_hear([&lease]);
        assert_unloaded(&engine.release(lease));
        assert_all_hear([]);
        assert_eq!(disposition(SIGUSR1), hosts);
    }

    fn a_handler_that_the_host_read_before_an_unload_never_leads_back_to_its_own() {
        let engine = engine();
        let first = install(&engine, "first");
        let stale = disposition(SIGUSR1);
        engine.release(first);
        handle_over(SIGUSR1, stale);
        let mut older = install(&engine, "second");
        for job in 0..5 {
            let newer = install(&engine, &job.to_string());
            assert_all_hear([&older, &newer]);
            engine.release(std::mem::replace(&mut older, newer));
        }
        engine.release(older);
        assert_all_hear([]);
    }

    fn jobs_that_save_and_restore_a_disposition_in_any_order_keep_their_handlers() {
        handle(SIGPIPE);
        let engine = engine();
        let hosts = disposition(SIGPIPE);
        let leases = ["a", "b", "c"].map(|job| trouble(&engine, job, "handle_sigpipe"));
        for round in 1..=600 {
            let outer = &leases[round % 3];
            let inner = &leases[(round + 1 + round / 3 % 2) % 3];
            let steps = [(outer, "ignore_sigpipe"), (inner, "ignore_and_restore_sigpipe"), (outer, "restore_sigpipe")];
            assert_eq!(steps.map(|(lease, command)| probe(lease, command)), ["0"; 3]);
            raise(SIGPIPE);
            assert_eq!((leases.each_ref().map(|lease| probe(lease, "heard").parse()), SIGNALS.load(Ordering::SeqCst)), ([(); 3].map(|()| Ok(round)), round));
        }
        // Not nested, which leaves it ignored as it would anywhere.
        for (at, command) in [(0, "ignore_sigpipe"), (1, "ignore_sigpipe"), (0, "restore_sigpipe"), (1, "restore_sigpipe")].repeat(300) {
            probe(&leases[at], command);
        }
        assert_eq!((leases.map(|lease| engine.release(lease).outcome), disposition(SIGPIPE)), ([Outcome::Unloaded; 3], hosts));
    }

    fn handlers_that_come_and_go_in_another_order_make_no_loop() {
        handle(SIGPIPE);
        let engine = engine();
        let [b, a] = ["b", "a"].map(|job| trouble(&engine, job, "handle_sigpipe"));
        for (lease, command) in [(&a, "unhandle_sigpipe"), (&b, "unhandle_sigpipe"), (&a, "handle_sigpipe"), (&b, "handle_sigpipe")] {
            probe(lease, command);
        }
        assert_eq!(engine.release(a).outcome, Outcome::Unloaded);
        raise(SIGPIPE);
        assert_eq!((probe(&b, "heard").as_str(), SIGNALS.load(Ordering::SeqCst)), ("1", 1));
    }

    fn a_hundred_jobs_can_handle_one_signal_at_once() {
        handle(SIGUSR1);
        let engine = engine();
        let leases: Vec<_> = (0..100).map(|job| install(&engine, &job.to_string())).collect();
        assert_all_hear(&leases);
        assert!(leases.into_iter().all(|lease| engine.release(lease).outcome == Outcome::Unloaded));
    }
}
