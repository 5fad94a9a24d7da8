//! When hooks run, whose run, and which jobs share a loader.

use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Waker};

use unmoor_engine::{Error, HookResult, LoadError, LoaderState};
use unmoor_fixtures::open_latch;
use unmoor_tests::build::fixture;
use unmoor_tests::process::{events, log, scratch, threads_named};
use unmoor_tests::{assert_contains, eventually, in_both_modes, in_both_placements};

use crate::*;

in_both_placements! {
    fn hooks_run_once_and_only_at_the_last_lease() {
        let engine = engine();
        let first = engine.acquire("job", ["plain"]).unwrap();
        let clone = first.clone();
        let again = engine.acquire("job", ["plain"]).unwrap();
        assert_eq!([first, clone].map(|lease| engine.release(lease).outcome), [Outcome::InUse; 2]);
        assert!(events().is_empty());

        let loader = again.loader();
        assert_unloaded(&engine.release(again));
        assert!(loader.lease().is_none() && engine.shutdown(PATIENCE).is_empty());
        assert_eq!(events(), ["plain-first", "plain-last"]);
    }

    fn neither_the_order_nor_the_spelling_of_a_set_matters() {
        let engine = engine();
        let link = scratch().join("link.so");
        std::os::unix::fs::symlink(fixture("shop"), &link).unwrap();
        let a = engine.acquire("job", ["shop", "plain"]).unwrap();
        let b = engine.acquire("job", [output().join("examples/../examples/libplain.so"), link, fixture("shop")]).unwrap();
        assert_eq!((a.loader().id(), footprint().images), (b.loader().id(), 2));
        drop(a);
        assert_unloaded(&engine.release(b));
        // By `order` across connectors, and whichever was named first.
        assert_eq!(events(), ["plain-first", "shop-hook", "plain-last"]);
    }

    fn two_jobs_get_two_loaders_with_their_own_statics() {
        let engine = engine();
        let [a, b] = ["a", "b"].map(|job| engine.acquire(job, ["plain"]).unwrap());
        assert_eq!([probe(&a, ""), probe(&a, ""), probe(&b, "")], ["1", "2", "1"]);
        let id = engine.release(a).loader;
        assert_eq!(log(), [format!("plain-first {id}"), format!("plain-last {id}")]);
        // The copy that the first job used starts afresh.
        let c = engine.acquire("c", ["plain"]).unwrap();
        assert_eq!(([probe(&b, ""), probe(&c, "")], footprint().copies), (["2", "1"].map(String::from), 2));
    }

    fn in_cache_mode_hooks_wait_for_an_eviction() {
        let engine = Engine::new(config().cache(true));
        for (job, count) in [("a", "1"), ("b", "2")] {
            let lease = engine.acquire(job, ["plain"]).unwrap();
            assert_eq!((probe(&lease, "").as_str(), engine.release(lease).outcome), (count, Outcome::Cached));
        }
        let running = engine.acquire("c", ["plain"]).unwrap();
        let evicted = engine.evict(["plain"]).unwrap();
        assert!(events().is_empty() && probe(&running, "") == "3");
        drop(running);
        assert_unloaded(&evicted.wait(PATIENCE).unwrap());
        assert_eq!((engine.counters().loads, engine.counters().cache_hits), (1, 2));
    }

    fn a_repeated_or_unknown_release_does_no_harm() {
        let engine = Engine::new(config().cache(true));
        drop(engine.acquire("job", ["plain"]).unwrap());
        assert!(engine.evict(["shop"]).is_none() && engine.evict(["no-such"]).is_none());
        let evicted = engine.evict(["plain"]).unwrap();
        assert!(engine.evict(["plain"]).is_none());
        assert_eq!(evicted.wait(PATIENCE), evicted.wait(PATIENCE));
        assert!(engine.shutdown(PATIENCE).is_empty() && engine.shutdown(PATIENCE).is_empty());
        assert_eq!(events(), ["plain-first", "plain-last"]);
    }

    fn an_idle_loader_is_evicted_and_a_leased_one_is_not() {
        let mut config = config().cache(true);
        config.evict_after = Some(Duration::from_millis(20));
        let engine = Engine::new(config);
        let busy = engine.acquire("a", ["shop"]).unwrap();
        let idle = engine.acquire("b", ["plain"]).unwrap().loader();
        assert_eq!(released(&idle).outcome, Outcome::Unloaded);
        assert_eq!(engine.acquire("c", ["shop"]).unwrap().loader().id(), busy.loader().id());
    }

    fn dropping_the_last_lease_returns_while_a_hook_still_runs_and_delays_no_other_job() {
        let engine = engine();
        let lease = engine.acquire("slow", ["bad-hooks"]).unwrap();
        probe(&lease, "hang");
        let loader = lease.loader();
        drop(lease);
        eventually(|| events().contains(&"second".to_owned()));
        assert_eq!(cycle(&engine, "plain", "").outcome, Outcome::Unloaded);
        assert_eq!(loader.status().state, LoaderState::Releasing);
        assert!(pin!(loader.released()).poll(&mut Context::from_waker(Waker::noop())).is_pending());

        let runtime = tokio::runtime::Runtime::new().unwrap();
        let awaited = runtime.spawn(loader.released());
        open_latch();
        assert_unloaded(&runtime.block_on(awaited).unwrap());
    }

    fn an_observer_that_asks_for_the_loader_that_is_failing_to_load_gets_an_error() {
        let engine = engine();
        let (sender, retried) = mpsc::channel();
        let same = engine.clone();
        engine.on_release(move |_| sender.send(same.acquire("job", ["fails-to-load"])).unwrap());
        assert!(engine.acquire("job", ["fails-to-load"]).is_err());
        assert!(matches!(retried.recv(), Ok(Err(Error::Reentered))));
    }

    fn a_missing_or_circular_parent_is_named() {
        let orphan = scratch().join("liborphan.so");
        std::fs::copy(fixture("pool-user"), &orphan).unwrap();
        let missing = Engine::new(Config::default()).acquire("job", [orphan]).unwrap_err();
        assert_contains(missing, &["`pruner`, which `pool-user` needs", &scratch().join("libpruner.so").to_string_lossy()]);
        assert_contains(engine().acquire("job", ["own-parent"]).unwrap_err(), &["own-parent needs own-parent"]);
        assert_eq!(footprint().images, 0);
    }
}

in_both_modes! {
    fn a_childs_hook_stops_its_own_pool_and_not_the_same_pool_in_its_parent() {
        let engine = engine();
        let lease = engine.acquire("job", ["pool-user"]).unwrap();
        probe(&lease, "work");
        assert_eq!([threads_named("child-pruner"), threads_named("pool-pruner")], [1, 1]);

        let report = engine.release(lease);
        assert_eq!([threads_named("child-pruner"), threads_named("pool-pruner")], [0, 1]);
        assert_eq!((report.outcome, report.swept.handles, footprint().images), (Outcome::Unloaded, 1, 1));
        // One of them asked for a service that no parent has.
        assert_eq!(report.hooks.iter().map(|hook| hook.result).collect::<Vec<_>>(), [HookResult::Ok; 2]);

        assert_unloaded(&engine.shutdown(PATIENCE)[0]);
        assert_eq!(threads_named("pool-pruner"), 0);
    }

    fn shutdown_releases_children_first_and_leaves_a_leased_loader_alone() {
        let engine = Engine::new(config().cache(true));
        let (sender, order) = mpsc::channel();
        engine.on_release(move |report| sender.send(report.label.clone()).unwrap());
        let lease = engine.acquire("job", ["pool-user"]).unwrap();
        probe(&lease, "work");

        let reports = engine.shutdown(Duration::from_millis(50));
        assert_eq!(reports.iter().map(|report| report.outcome).collect::<Vec<_>>(), [Outcome::InUse; 2]);
        assert!(events().is_empty() && matches!(engine.acquire("late", ["plain"]), Err(Error::ShutDown)));
        drop(lease);
        assert_eq!(order.iter().take(2).collect::<Vec<_>>(), ["cache:pool-user", "parent:pruner"]);
        assert_eq!(footprint().images, 0);
    }

    fn a_pinned_child_keeps_its_parent_mapped() {
        let engine = without_hooks();
        assert_pinned(&cycle(&engine, "pool-user", "work"), RootKind::Thread, &["child-pruner"]);
        assert_pinned(&engine.shutdown(PATIENCE)[1], RootKind::Child, &["pruner: child loader `job`"]);
        assert_eq!(footprint().images, 2);
    }

    fn keep_mapped_runs_hooks_and_says_why_the_image_stays() {
        let report = cycle(&hasty(|config| config.settings.keep_mapped = true), "pruner", "work");
        assert_pinned(&report, RootKind::Policy, &["keep images mapped"]);
        assert_eq!(events(), ["pruner-stopped"]);
    }

    fn past_the_limit_a_pinned_connector_is_refused_until_its_roots_go() {
        let engine = hasty(|config| config.settings.max_pinned = 2);
        for _ in 0..2 {
            let lease = engine.acquire("job", ["no-wait", "plain"]).unwrap();
            lease.get_from::<dyn Probe>("no-wait").unwrap().run("linger").unwrap();
            assert_eq!(engine.release(lease).outcome, Outcome::Pinned);
        }
        let refusal = engine.acquire("job", ["no-wait"]).unwrap_err();
        assert!(matches!(refusal, Error::Load(LoadError::TooManyPinned { count: 2, .. })));
        assert_contains(refusal, &["`no-wait`", "`lingering`", "`--isolate`"]);
        assert_eq!(cycle(&engine, "plain", "").outcome, Outcome::Unloaded);
        open_latch();
        eventually(|| engine.acquire("job", ["no-wait"]).is_ok());
    }

    fn status_shows_each_loader_with_its_leases_and_what_it_holds() {
        let engine = engine();
        let lease = engine.acquire("nightly", ["pool-user", "descriptors"]).unwrap();
        let line = line!() - 1;
        lease.exercise().unwrap();
        let status = serde_json::to_value(engine.status()).unwrap();
        let [parent, job] = &status["loaders"].as_array().unwrap()[..] else { panic!("{status:#}") };
        assert_eq!((&job["label"], &job["state"], &job["parents"][0]), (&"nightly".into(), &"live".into(), &parent["id"]));
        assert_eq!((&job["connectors"][1]["name"], &job["connectors"][1]["version"]), (&"pool-user".into(), &env!("CARGO_PKG_VERSION").into()));
        assert_eq!(job["leases"][0]["taken_at"], format!("{}:{line}", file!()));
        assert_eq!(parent["leases"][1]["what"], "child loader `nightly`");
        assert_eq!((&job["usage"]["threads"], &job["usage"]["descriptors"]), (&1.into(), &4.into()));
        assert!(job["usage"]["heap_bytes"].as_u64() > Some(0));
        assert!(engine.counters().metrics().any(|metric| metric == ("unmoor_loads_total", 2)));
    }
}
