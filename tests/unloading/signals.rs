//! Handlers that chain, taken out in any order.

use std::sync::atomic::Ordering;

use libc::SIGUSR1;
use unmoor_fixtures::host::{SIGNALS, disposition, handle, raise};
use unmoor_tests::isolated;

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

isolated! {
    fn the_hosts_handler_is_back_whatever_the_order_of_release() {
        handle(SIGUSR1);
        let (engine, original) = (engine(), disposition(SIGUSR1));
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

    fn a_loader_takes_over_no_signal_by_itself() {
        let all = || (1..32).map(disposition).collect::<Vec<_>>();
        let before = all();
        let _lease = engine().acquire("job", ["mongo", "hadoop"]).unwrap();
        assert_eq!(all(), before);
    }
}
