//! The back end of every other platform, which `UNMOOR_PORTABLE=1` builds on this one. `cargo xtask portable` runs these.

use std::fs;

use arrow_array::RecordBatch;
use unmoor_engine::HookResult;
use unmoor_fixtures::feeds::Feed;
use unmoor_fixtures::interfaces::Shop;
use unmoor_records::{Batch, Reader, Writer};
use unmoor_spi::{CallError, Handle};
use unmoor_tests::build::{fixture, unmoor};
use unmoor_tests::process::{children_of, events, log, scratch, threads_named};
use unmoor_tests::{assert_contains, isolated, run};

use crate::*;

/// The files of the images of `connector`, as the kernel names them.
fn copies(connector: &str) -> Vec<String> {
    let paths = maps()
        .lines()
        .filter_map(|line| Some(line[line.find('/')?..].to_owned()))
        .collect::<Vec<_>>();
    let mut copies: Vec<_> = paths
        .into_iter()
        .filter(|path| path.contains(&format!("/unmoor-{connector}-")))
        .collect();
    copies.sort();
    copies.dedup();
    copies
}

#[track_caller]
fn assert_stays(report: &Report) {
    let [root] = &report.roots[..] else { panic!("{report}") };
    assert_eq!((report.outcome, root.kind), (Outcome::Pinned, RootKind::Policy));
    assert_contains(root, &["this platform cannot prove", "share loaders"]);
}

#[test]
#[ignore = "for the portable back end"]
fn the_command_runs_a_job_again_and_again_and_its_check_says_why_nothing_unloads() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.json"), "{\"n\": 1}\n{\"n\": 2}\n").unwrap();
    let job = "[source]\nconnector = 'mongo'\npath = 'in.json'\n[sink]\nconnector = 'hadoop'\npath = 'out'\n";
    fs::write(folder.path().join("job.toml"), job).unwrap();
    let printed = run(unmoor().args(["run", "job.toml", "--repeat=3"]).current_dir(&folder));
    assert_eq!(printed.matches("2 rows").count(), 3, "{printed}");
    assert_eq!(
        fs::read_dir(folder.path().join("out"))
            .unwrap()
            .flatten()
            .filter(|file| file.path().extension() == Some("parquet".as_ref()))
            .count(),
        3
    );

    let checked = unmoor().arg("check").arg(fixture("plain")).output().unwrap();
    assert_contains(
        String::from_utf8_lossy(&checked.stdout),
        &["pinned", "this platform cannot prove"],
    );
}

isolated! {
    #[ignore = "for the portable back end"]
    fn each_job_has_a_copy_with_its_own_statics_that_stays_mapped_after_its_hooks() {
        let engine = engine();
        let [a, b] = ["a", "b"].map(|job| engine.acquire(job, ["plain"]).unwrap());
        assert_eq!([probe(&a, ""), probe(&a, ""), probe(&b, "")], ["1", "2", "1"]);
        assert_eq!(engine.release(a.clone()).outcome, Outcome::InUse);
        let report = engine.release(a);
        assert_stays(&report);
        assert_eq!(log(), ["plain-first", "plain-last"].map(|hook| format!("{hook} {}", report.loader)));

        assert_eq!([probe(&b, ""), probe(&engine.acquire("c", ["plain"]).unwrap(), "")], ["2", "1"]);
        let copies = copies("plain");
        assert!(copies.len() == 3 && copies.iter().all(|path| path.ends_with(" (deleted)")), "{copies:?}");
    }

    #[ignore = "for the portable back end"]
    fn a_childs_hook_stops_its_pool_and_its_parents_hook_runs_at_the_shutdown() {
        let engine = engine();
        let report = cycle(&engine, "pool-user", "work");
        assert_stays(&report);
        assert_eq!(report.hooks.iter().map(|hook| hook.result).collect::<Vec<_>>(), [HookResult::Ok; 2]);
        unmoor_tests::eventually(|| threads_named("child-pruner") == 0);
        assert_eq!(threads_named("pool-pruner"), 1);
        engine.shutdown(PATIENCE);
        unmoor_tests::eventually(|| threads_named("pool-pruner") == 0);
    }

    #[ignore = "for the portable back end"]
    fn callbacks_panics_batches_and_futures_cross() {
        let engine = engine();
        let lease = engine.acquire("job", ["shop", "records", "smol-feed"]).unwrap();
        let shop = lease.get::<dyn Shop>().unwrap();
        assert_eq!(shop.call_now(Handle::new(|text: &str| text.to_uppercase()), "é").unwrap(), "É");
        assert!(matches!(shop.divide(1, 0), Err(CallError::Panicked { .. })));

        let mut reader = lease.get::<dyn Reader>().unwrap();
        let mut writer = lease.get::<dyn Writer>().unwrap();
        let batch: RecordBatch = reader.read().unwrap().unwrap().unwrap().0;
        writer.write(Batch({ batch }.project(&[0, 2]).unwrap())).unwrap().unwrap();
        assert_eq!({ writer }.commit(), Ok(Ok(reader.counts().unwrap()["address"])));

        let feed = lease.get::<dyn Feed>().unwrap();
        let closed = "127.0.0.1:0".parse().unwrap();
        assert_eq!(smol::block_on(feed.fetch(closed)).unwrap().unwrap_err().kind(), std::io::ErrorKind::ConnectionRefused);
        drop((shop, reader, feed));
        assert_stays(&engine.release(lease));
    }

    #[ignore = "for the portable back end"]
    fn every_job_leaves_an_image_whatever_the_limit_unless_they_share_a_loader() {
        let engine = hasty(|config| config.settings.max_pinned = 1);
        (0..2).for_each(|_| assert_stays(&cycle(&engine, "plain", "")));

        let engine = Engine::new(config().cache(true));
        (0..50).for_each(|_| assert_eq!(cycle(&engine, "plain", "").outcome, Outcome::Cached));
        assert_stays(&engine.evict(["plain"]).unwrap().wait(PATIENCE).unwrap());
        assert_eq!((copies("plain").len(), events().len()), (3, 6));
    }

    #[ignore = "for the portable back end"]
    fn a_running_job_outlives_its_file_and_the_next_gets_the_new_one() {
        let engine = engine();
        let path = scratch().join("live.so");
        fs::copy(fixture("plain"), &path).unwrap();
        let running = engine.acquire("running", [&path]).unwrap();
        fs::write(&path, "").unwrap();
        assert_eq!(probe(&running, ""), "1");
        fs::copy(fixture("shop"), &path).unwrap();
        assert_eq!(engine.acquire("next", [&path]).unwrap().connectors()[0].manifest.name, "shop");
    }

    #[ignore = "for the portable back end"]
    fn an_isolated_job_leaves_nothing() {
        let report = cycle(&engine().isolated(Default::default()), "pool-user", "work");
        assert_eq!((report.to_string(), report.hooks.len()), ("unloaded".to_owned(), 3));
        assert_eq!((copies("pool-user"), children_of(std::process::id())), (vec![], vec![]));
    }

    #[ignore = "for the portable back end"]
    fn a_load_that_fails_says_why_and_leaves_no_file() {
        let refusal = engine().acquire("job", ["undefined"]).unwrap_err().to_string();
        assert_contains(&refusal, &["libundefined.so", "undefined symbol"]);
        let names = fs::read_dir(std::env::temp_dir()).unwrap().flatten().map(|file| file.file_name());
        assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("unmoor-undefined-")).count(), 0);
    }
}
