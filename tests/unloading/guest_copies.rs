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

/// Opens this process's copy with that inode for writing.
fn open_kept(inode: u64) -> File {
    let mut descriptors = fs::read_dir("/proc/self/fd")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let kept = descriptors.find(|path| path.metadata().is_ok_and(|status| status.ino() == inode));
    File::options().write(true).open(kept.unwrap()).unwrap()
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

    fn a_file_that_is_written_over_gets_a_new_copy_though_its_size_and_date_stay() {
        let engine = apart();
        let path = scratch().join("libconnector.so");
        let files = ["fragile", "plain"].map(|name| fs::read(fixture(name)).unwrap());
        let size = files[0].len().max(files[1].len()) as u64;
        for (bytes, answer) in files.iter().zip(["", "1"]) {
            let mut file = File::create(&path).unwrap();
            file.write_all(bytes).unwrap();
            file.set_len(size).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH - Duration::from_secs(86_400)).unwrap();
            let lease = load(&engine, "job", &path);
            assert_eq!(probe(&lease, ""), answer);
            lease.release();
        }
    }

    fn a_stray_write_of_a_guests_cannot_reach_its_copy() {
        let lease = load(&apart(), "job", "fragile");
        probe(&lease, "scribble");
        assert_eq!(lease.release().crash, None);
    }

    fn a_copy_that_was_written_to_by_its_path_is_filled_anew() {
        let engine = apart();
        let copy = job(&engine, "plain");
        let mut file = open_kept(copy);
        file.write_all(&vec![0xcc; file.metadata().unwrap().len() as usize]).unwrap();
        assert_eq!(job(&engine, "plain"), copy);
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
        let mut file = open_kept(first.0);
        let stamp = file.metadata().unwrap().modified().unwrap();
        assert_eq!(stamp.duration_since(SystemTime::UNIX_EPOCH).unwrap().subsec_nanos(), connector.metadata().unwrap().ctime_nsec() as u32);
        file.write_all(b"edit").unwrap();
        file.set_modified(stamp).unwrap();
        assert_eq!([run(), run(), run()], [first; 3]);
    }
}
