//! The copies of connectors that a host lends to one guest after another.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use unmoor_engine::{ConnectorSpec, Limits};
use unmoor_tests::build::{fixture, with_shared};
use unmoor_tests::isolated;
use unmoor_tests::process::scratch;

use crate::*;

fn apart() -> Engine {
    engine().isolated(Limits::default())
}

fn load(engine: &Engine, job: &str, connector: impl Into<ConnectorSpec>) -> Lease {
    engine.acquire(job, [connector]).unwrap()
}

/// The inode of the one connector that a guest has mapped, by the kernel's word.
fn copy_of(lease: &Lease) -> u64 {
    let maps = fs::read_to_string(format!("/proc/{}/maps", lease.loader().process().unwrap())).unwrap();
    let is_connector = |line: &&str| line.contains("memfd:unmoor:") && !line.contains('+');
    let inode = |line: &str| line.split_whitespace().nth(4).unwrap().parse().unwrap();
    let mut inodes: BTreeSet<u64> = maps.lines().filter(is_connector).map(inode).collect();
    assert_eq!(inodes.len(), 1, "{maps}");
    inodes.pop_first().unwrap()
}

/// Runs a job of `plain`, which counts its calls, and returns its copy.
fn job(engine: &Engine, connector: impl Into<ConnectorSpec>) -> u64 {
    let lease = load(engine, "job", connector);
    assert_eq!(probe(&lease, ""), "1");
    let copy = copy_of(&lease);
    assert_unloaded(&engine.release(lease));
    copy
}

isolated! {
    fn guests_take_turns_with_a_copy_and_never_share_one() {
        let engine = apart();
        let first = job(&engine, "plain");
        let [again, beside] = ["a", "b"].map(|job| load(&engine, job, "plain"));
        assert_eq!((copy_of(&again), probe(&again, "")), (first, "1".to_owned()));
        assert_ne!(copy_of(&beside), first);
        again.loader().kill();
        again.release();
        assert_eq!(job(&engine, "plain"), first);
    }

    fn copies_for_guests_count_as_kept_and_go_at_the_limit_or_at_shutdown() {
        let engine = apart();
        job(&engine, "plain");
        assert_eq!((engine.status().kept_bytes > 100_000, footprint().copies), (true, 1));
        engine.shutdown(PATIENCE);
        assert_eq!((engine.status().kept_bytes, footprint().copies), (0, 0));

        let engine = hasty(|config| config.settings.max_kept_bytes = 0).isolated(Limits::default());
        assert_ne!(job(&engine, "plain"), job(&engine, "plain"));
        assert_eq!(footprint().copies, 0);
    }

    fn a_file_that_is_written_over_gets_a_new_copy_whatever_its_date() {
        let engine = apart();
        let path = scratch().join("libconnector.so");
        for name in ["fragile", "plain"] {
            let mut file = File::create(&path).unwrap();
            file.write_all(&fs::read(fixture(name)).unwrap()).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH - Duration::from_secs(86_400)).unwrap();
            let lease = load(&engine, "job", &path);
            assert_eq!(probe(&lease, ""), if name == "plain" { "1" } else { "" });
            lease.release();
        }
    }

    fn a_guest_that_writes_to_every_descriptor_spoils_no_later_guests_copy() {
        let engine = apart();
        let copies = ["scribble", ""].map(|command| {
            let lease = load(&engine, "job", "fragile");
            let copy = copy_of(&lease);
            assert_eq!(probe(&lease, command), "");
            assert_eq!(lease.release().crash, None);
            copy
        });
        assert_eq!(copies[0], copies[1]);
    }

    fn a_copy_loses_its_edits_between_two_guests_and_does_not_grow() {
        let engine = apart();
        let connector = with_shared("calls.c", &scratch(), &[]);
        let run = || {
            let lease = load(&engine, "job", &connector);
            let copy = copy_of(&lease);
            assert_eq!(lease.release().crash, None);
            (copy, engine.status().kept_bytes)
        };
        let first = run();
        // A later guest may make fewer edits than an earlier one, so none may be left.
        let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
        let kept = descriptors.find(|path| path.metadata().is_ok_and(|status| status.ino() == first.0));
        File::options().write(true).open(kept.unwrap()).unwrap().write_all(b"edit").unwrap();
        assert_eq!([run(), run(), run()], [first; 3]);
    }
}
