//! Random sequences against a model, and many threads at once.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};
use unmoor_fixtures::host;
use unmoor_spi::LoaderId;
use unmoor_tests::in_both_modes;
use unmoor_tests::process::{log, scratch};

use crate::*;

const SETS: [&[&str]; 2] = [&["plain"], &["plain", "signals"]];

#[derive(Clone, Debug)]
enum Step {
    Acquire { job: u8, set: usize },
    Clone(Index),
    Drop(Index),
    Evict { set: usize },
    Shutdown,
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        10 => (0..3u8, 0..2usize).prop_map(|(job, set)| Step::Acquire { job, set }),
        4 => any::<Index>().prop_map(Step::Clone),
        14 => any::<Index>().prop_map(Step::Drop),
        3 => (0..2usize).prop_map(|set| Step::Evict { set }),
        1 => Just(Step::Shutdown),
    ]
}

fn hook_runs(loader: LoaderId) -> usize {
    log()
        .iter()
        .filter(|line| **line == format!("plain-last {loader}"))
        .count()
}

/// The model: a loader lives while it has a lease or, in cache mode, while its key leads to it.
fn follow(cache: bool, steps: Vec<Step>) -> Result<(), TestCaseError> {
    let engine = Engine::new(config().cache(cache));
    let mut leases = Vec::<Lease>::new();
    let mut loaders = Vec::<Loader>::new();
    let mut is_shut = false;
    let mut keys = BTreeMap::new();
    for step in steps.into_iter().chain([Step::Shutdown]) {
        match step {
            Step::Acquire { job, set } => {
                let acquired = engine.acquire(&job.to_string(), SETS[set]);
                prop_assert_eq!(acquired.is_err(), is_shut);
                let Ok(lease) = acquired else { continue };
                let id = lease.loader().id();
                match keys.insert((if cache { 0 } else { job }, set), id) {
                    Some(expected) => prop_assert_eq!(id, expected),
                    None => prop_assert!(loaders.iter().all(|loader| loader.id() != id)),
                }
                loaders.push(lease.loader());
                leases.push(lease);
            }
            Step::Clone(index) if !leases.is_empty() => leases.push(index.get(&leases).clone()),
            Step::Drop(index) if !leases.is_empty() => drop(leases.swap_remove(index.index(leases.len()))),
            Step::Clone(_) | Step::Drop(_) => {}
            Step::Evict { set } => {
                prop_assert_eq!(
                    engine.evict(SETS[set]).is_some(),
                    cache && keys.remove(&(0, set)).is_some()
                )
            }
            Step::Shutdown => {
                engine.shutdown(Duration::ZERO);
                keys = BTreeMap::new();
                is_shut = true;
            }
        }
        let is_leased = |id: LoaderId| leases.iter().any(|lease| lease.loader().id() == id);
        keys.retain(|_, id| cache || is_leased(*id));
        for loader in &loaders {
            let is_live = is_leased(loader.id()) || keys.values().any(|id| *id == loader.id());
            prop_assert!(is_live || released(loader).outcome == Outcome::Unloaded);
            prop_assert_eq!(
                (loader.lease().is_some(), hook_runs(loader.id())),
                (is_live, usize::from(!is_live))
            );
        }
    }
    drop(leases);
    engine.shutdown(PATIENCE);
    std::fs::write(scratch().join("log"), "")?;
    Ok(())
}

in_both_modes! {
    fn random_sequences_agree_with_the_model() {
        let config = ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() };
        let sequences = (any::<bool>(), prop::collection::vec(any_step(), 1..40));
        TestRunner::new(config).run(&sequences, |(cache, steps)| follow(cache, steps)).unwrap();
        assert_eq!(footprint().images, 0);
    }

    fn a_handler_may_chain_to_one_that_was_unloaded_since_it_was_read() {
        host::handle(libc::SIGUSR1);
        let engine = engine();
        let [first, second, third] = ["1", "2", "3"].map(|job| engine.acquire(job, ["signals"]).unwrap());
        let run = |lease: &unmoor_engine::Lease, command| lease.get::<dyn Probe>().unwrap().run(command).unwrap();
        run(&first, "work");
        run(&second, "read");
        assert_eq!(engine.release(first).outcome, Outcome::Unloaded);
        run(&second, "install");
        run(&third, "work");
        host::raise(libc::SIGUSR1);
        assert_eq!([run(&second, "count"), run(&third, "count")], ["1", "1"]);
        assert_eq!(host::SIGNALS.load(Ordering::SeqCst), 1);
    }

    fn many_threads_load_call_exit_and_release_while_others_open_files_and_take_signals() {
        const SET: [&str; 5] = ["plain", "pool-user", "thread-locals", "descriptors", "signals"];
        host::handle(libc::SIGUSR1);
        let engine = engine();
        let is_over = AtomicBool::new(false);
        let own = scratch().join("own");
        std::fs::write(&own, "mine").unwrap();
        let before = footprint();
        let handler = host::disposition(libc::SIGUSR1);

        let job = |name: String| {
            let lease = engine.acquire(&name, SET).unwrap();
            let loader = lease.loader();
            let other = lease.clone();
            // Its thread ends at about the time of the release.
            let caller = thread::spawn(move || {
                other.exercise().unwrap();
                other.get_from::<dyn Probe>("descriptors").unwrap().run("lose-file").unwrap();
            });
            drop(lease);
            assert_eq!(released(&loader).outcome, Outcome::Unloaded);
            caller.join().unwrap();
            loader.id()
        };
        let ids: Vec<_> = thread::scope(|scope| {
            scope.spawn(|| while !is_over.load(Ordering::Relaxed) {
                let files = [own.as_path(), Path::new("/dev/null")].repeat(4).into_iter().map(|path| File::open(path).unwrap()).collect::<Vec<_>>();
                thread::sleep(Duration::from_millis(1));
                let lengths: Vec<_> = files.iter().map(|file| file.read_at(&mut [0; 9], 0).unwrap()).collect();
                assert_eq!(lengths, [4, 0].repeat(4));
            });
            scope.spawn(|| while !is_over.load(Ordering::Relaxed) {
                host::raise(libc::SIGUSR1);
                thread::sleep(Duration::from_micros(50));
            });
            let workers = [0, 1, 2, 3, 4, 5].map(|worker| scope.spawn(move || (0..60).map(|round| job(format!("{worker}-{round}"))).collect::<Vec<_>>()));
            let results = workers.map(|worker| worker.join());
            is_over.store(true, Ordering::Relaxed);
            results.into_iter().flat_map(Result::unwrap).collect()
        });

        assert!(ids.len() == 360 && ids.into_iter().all(|id| hook_runs(id) == 1));
        engine.shutdown(PATIENCE);
        let after = footprint();
        assert_eq!((after.threads, after.descriptors, after.images), (before.threads, before.descriptors, 0));
        assert_eq!(host::disposition(libc::SIGUSR1), handler);
    }
}
