//! Deploys, while jobs keep coming.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use unmoor_spi::LoaderId;
use unmoor_tests::build::fixture;
use unmoor_tests::process::{events, scratch};
use unmoor_tests::{assert_contains, eventually, in_both_modes, in_both_placements};

use crate::*;

fn loader_of(engine: &Engine, connector: impl AsRef<Path>) -> LoaderId {
    engine.acquire("job", [connector]).unwrap().loader().id()
}

/// Makes a folder with a child and its parent, and points `current` at it.
fn deploy(number: usize) -> PathBuf {
    let folder = scratch().join(number.to_string());
    let staged = scratch().join("staged");
    fs::create_dir(&folder).unwrap();
    for name in ["pool-user", "pruner"] {
        fs::copy(fixture(name), folder.join(fixture(name).file_name().unwrap())).unwrap();
    }
    symlink(&folder, &staged)
        .and_then(|()| fs::rename(staged, scratch().join("current")))
        .unwrap();
    folder
}

fn install(bytes: &[u8]) -> PathBuf {
    let staged = scratch().join("staged");
    let path = scratch().join("libplain.so");
    fs::write(&staged, bytes)
        .and_then(|()| fs::rename(staged, &path))
        .unwrap();
    path
}

in_both_placements! {
    fn a_loader_that_is_still_asked_for_by_its_own_path_stays() {
        let engine = Engine::new(config().cache(true));
        let link = scratch().join("current/libpruner.so");
        let real = deploy(1).join("libpruner.so");
        let first = loader_of(&engine, &link);
        assert_eq!(loader_of(&engine, &real), first);
        deploy(2);
        assert_ne!(loader_of(&engine, &link), first);
        assert_eq!((loader_of(&engine, &real), engine.counters().loads), (first, 2));
    }

    fn jobs_that_race_with_upgrades_make_one_loader_for_each() {
        let bytes = fs::read(fixture("plain")).unwrap();
        let is_over = AtomicBool::new(false);
        let engine = Engine::new(config().cache(true));
        let path = install(&bytes);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| while !is_over.load(Ordering::Relaxed) { loader_of(&engine, &path); });
            }
            for _ in 0..15 {
                loader_of(&engine, &path);
                install(&bytes);
            }
            loader_of(&engine, &path);
            is_over.store(true, Ordering::Relaxed);
        });
        assert_eq!(engine.counters().loads, 16);
    }

    fn an_idle_loader_makes_way_and_hands_its_state_over_also_to_a_fallback() {
        let good = fs::read(fixture("journal")).unwrap();
        let engine = Engine::new(config().cache(true));
        let path = install(&good);
        let count = || {
            let lease = engine.acquire("job", [&path]).unwrap();
            (probe(&lease, "count"), lease.loader().id(), engine.release(lease)).0
        };
        assert_eq!([count(), count()], ["1", "2"]);
        // Its `init` fails while another version has the lock.
        install(&good);
        assert_eq!((count(), engine.counters().loads, engine.counters().fallbacks), ("3".to_owned(), 2, 0));
        install(&fs::read(fixture("fails-to-load")).unwrap());
        assert_eq!([count(), count()], ["4", "5"]);
        assert_eq!((engine.counters().fallbacks, footprint().images), (2, 1));
        install(&good);
        assert_eq!(count(), "6");
    }

    fn a_busy_loaders_state_reaches_the_newest_version_however_many_have_passed_it() {
        fs::write(scratch().join("log.overlapping"), "").unwrap();
        let good = fs::read(fixture("journal")).unwrap();
        let engine = Engine::new(config().cache(true));
        let path = install(&good);
        let busy = engine.acquire("busy", [&path]).unwrap();
        assert_eq!(probe(&busy, "count"), "1");
        for _ in 0..3 {
            loader_of(&engine, install(&good));
        }
        let newest = engine.acquire("job", [&path]).unwrap();
        assert_eq!(probe(&newest, "handed_over"), "Some([0])");
        assert_eq!(engine.release(busy).outcome, Outcome::Unloaded);
        assert_eq!(probe(&newest, "handed_over"), "Some([1])");
    }

    fn with_overlapping_upgrades_the_old_loader_serves_on_until_the_new_one_has_started() {
        let good = fs::read(fixture("journal")).unwrap();
        let engine = hasty(|config| (config.cache, config.overlap_upgrades) = (true, true));
        let path = install(&good);
        let old = cycle(&engine, &path, "count").loader;
        install(&good);
        assert_eq!((loader_of(&engine, &path), engine.counters().fallbacks), (old, 1));
    }

    fn a_busy_loader_serves_on_while_its_new_file_is_broken() {
        let good = fs::read(fixture("plain")).unwrap();
        let engine = Engine::new(config().cache(true));
        let path = install(&good);
        let running = engine.acquire("running", [&path]).unwrap();
        let old = running.loader().id();
        for broken in [good[..good.len() / 2].to_vec(), fs::read(fixture("undefined")).unwrap(), fs::read(fixture("fails-to-load")).unwrap()] {
            install(&broken);
            assert_eq!([(); 3].map(|()| loader_of(&engine, &path)), [old; 3]);
        }
        // The one whose `init` fails was tried once.
        assert_eq!((events(), engine.counters().fallbacks, engine.counters().failed_loads), (vec!["pruner-stopped".to_owned()], 9, 0));

        install(&good);
        assert_ne!(loader_of(&engine, &path), old);
        fs::remove_file(&path).unwrap();
        assert_contains(engine.acquire("job", [&path]).unwrap_err(), &["No such file"]);
    }
}

in_both_modes! {
    fn repointing_a_symlink_replaces_the_shared_loaders_that_it_led_to() {
        for (cache, shared) in [(true, 2), (false, 1)] {
            let engine = Engine::new(Config::default().search_in(scratch().join("current")).cache(cache));
            for number in 0..5 {
                deploy(number + 10 * shared);
                engine.release(engine.acquire("job", ["pool-user"]).unwrap());
                eventually(|| footprint().images == shared as u64);
            }
            assert_eq!(engine.counters().loads, 10);
            engine.shutdown(PATIENCE);
        }
    }

    fn a_child_that_is_a_symlink_by_itself_takes_its_parent_along() {
        let engine = Engine::new(Config::default());
        let link = scratch().join("link.so");
        for number in 0..3 {
            _ = fs::remove_file(&link);
            symlink(deploy(number).join("libpool_user.so"), &link).unwrap();
            engine.release(engine.acquire("job", [&link]).unwrap());
            eventually(|| footprint().images == 1);
        }
    }

    fn a_loader_that_serves_on_for_a_broken_deploy_can_be_evicted_by_name() {
        let engine = Engine::new(Config::default().search_in(scratch().join("current")).cache(true));
        deploy(1);
        let old = loader_of(&engine, "pruner");
        fs::write(deploy(2).join("libpruner.so"), "broken").unwrap();
        assert_eq!(loader_of(&engine, "pruner"), old);
        assert_unloaded(&engine.evict(["pruner"]).unwrap().wait(PATIENCE).unwrap());
    }

    fn an_upgrade_that_a_pinned_predecessor_is_in_the_way_of_says_so_and_goes_on_when_that_has_gone() {
        let good = fs::read(fixture("journal")).unwrap();
        let engine = hasty(|config| config.cache = true);
        let path = install(&good);
        cycle(&engine, &path, "linger");
        install(&good);
        for _ in 0..2 {
            assert_contains(engine.acquire("job", [&path]).unwrap_err(), &["does not load again", "is pinned", "is still running"]);
        }
        unmoor_fixtures::open_latch();
        eventually(|| footprint().images == 0);
        assert_eq!((engine.acquire("job", [&path]).is_ok(), engine.counters().fallbacks), (true, 0));
    }
}
