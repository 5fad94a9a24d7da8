//! What would pile up in a server that runs for months.

use std::fs;

use unmoor_engine::{Error, LoadError, LoaderState};
use unmoor_fixtures::open_latch;
use unmoor_tests::build::{fixture, with_static};
use unmoor_tests::process::{events, scratch, threads_named};
use unmoor_tests::{eventually, in_both_modes, run};

use crate::*;

fn drop_with_a_hanging_hook(engine: &Engine, job: usize) -> Result<(), Error> {
    engine
        .acquire(&job.to_string(), ["bad-hooks"])
        .map(|lease| drop(probe(&lease, "hang")))
}

in_both_modes! {
    fn a_live_images_heap_shrinks() {
        // Each block that is left or cached keeps some pages, however large those are.
        let engine = engine();
        let room = (48 << 20).max(1500 * unmoor_fixtures::host::page_size());
        for size in [256, 4 << 10, 64 << 10, 1 << 20] {
            let before = footprint().resident_bytes;
            let lease = trouble(&engine, "job", &format!("spike {size}"));
            assert!(footprint().resident_bytes < before + room, "{size}: {:?}", footprint());
            engine.release(lease);
        }
    }

    fn a_copy_has_only_what_is_mapped_and_status_shows_it() {
        let ballast = scratch().join("ballast");
        let path = scratch().join("heavy.so");
        fs::write(&ballast, vec![1; 64 << 20]).unwrap();
        let section = format!("--add-section=.debug_ballast={}", ballast.display());
        run(std::process::Command::new("objcopy").arg(section).arg(fixture("plain")).arg(&path));
        let lease = engine().acquire("job", [&path]).unwrap();
        let links = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
        let copy = links.filter(|link| fs::read_link(link).is_ok_and(|file| file.to_string_lossy().contains("unmoor:"))).last().unwrap();
        let size = fs::metadata(copy).unwrap().len();
        let shown = lease.loader().status().copy_bytes;
        assert!(size < fs::metadata(fixture("plain")).unwrap().len() && size.abs_diff(shown) < 256 << 10, "{size} {shown}");
    }

    fn hanging_hooks_pile_up_no_more_loaders_than_the_limit() {
        let engine = hasty(|config| (config.settings.max_pinned, config.settings.hook_timeout) = (4, Duration::from_secs(1)));
        let refusal = (0..50).try_for_each(|job| drop_with_a_hanging_hook(&engine, job)).unwrap_err();
        assert!(matches!(refusal, Error::Load(LoadError::TooManyPinned { count: 4, .. })), "{refusal}");
        assert_eq!(footprint().images, 4);
    }

    fn releases_that_end_well_delay_a_load_and_do_not_refuse_it() {
        let engine = hasty(|config| config.settings.max_pinned = 1);
        (0..50).for_each(|job| drop(engine.acquire(&job.to_string(), ["plain"]).unwrap()));
        engine.shutdown(PATIENCE);
        assert_eq!(engine.counters().unloads, 50);
    }

    fn release_threads_are_bounded_and_every_release_has_its_turn() {
        let engine = hasty(|config| config.settings.max_release_threads = 3);
        (0..20).try_for_each(|job| drop_with_a_hanging_hook(&engine, job)).unwrap();
        eventually(|| events().iter().filter(|event| *event == "second").count() >= 3);
        assert_eq!(threads_named("unmoor-release"), 3);
        assert!(engine.status().loaders.iter().all(|loader| loader.state == LoaderState::Releasing));
        let other = engine.acquire("other", ["plain"]).unwrap().loader();
        assert_eq!(released(&other).outcome, Outcome::Unloaded);
        open_latch();
        eventually(|| engine.counters().unloads == 21 && threads_named("unmoor-release") == 0);
    }

    fn the_watcher_ends_when_no_root_can_go() {
        let engine = engine();
        let library = with_static("calls.c", &scratch(), &[]);
        for command in ["on_exit", "putenv", "fopencookie"] {
            assert_eq!(cycle(&engine, &library, command).outcome, Outcome::Pinned);
        }
        assert_eq!(engine.release(trouble(&engine, "job", "fcntl")).outcome, Outcome::Pinned);
        // A parent is then held by a child that is pinned for good.
        let lease = engine.acquire("child", [fixture("pool-user"), library]).unwrap();
        lease.get_from::<dyn Probe>("native").unwrap().run("putenv").unwrap();
        engine.release(lease);
        assert_eq!(engine.shutdown(PATIENCE).iter().filter(|report| report.outcome == Outcome::Pinned).count(), 6);
        eventually(|| footprint().threads == 2 + threads_named("unmoor-pid") as u64);
    }
}
