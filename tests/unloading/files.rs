//! Which files are refused, and what happens when one changes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use unmoor_engine::{Error, LoadError};
use unmoor_tests::build::{fixture, native};
use unmoor_tests::process::{events, scratch};
use unmoor_tests::{assert_contains, in_both_modes};

use crate::*;

/// A copy of the `plain` fixture, after `edit`.
fn edited(name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> PathBuf {
    let mut bytes = fs::read(fixture("plain")).unwrap();
    let path = scratch().join(name);
    edit(&mut bytes);
    fs::write(&path, bytes).unwrap();
    path
}

fn name_of(lease: &Lease) -> String {
    lease.connectors()[0].manifest.name.clone()
}

in_both_modes! {
    fn a_file_that_is_no_usable_connector_is_refused_by_name_before_any_code_runs() {
        let other_abi = |bytes: &mut Vec<u8>| {
            let at = bytes.windows(10).position(|window| window == b"abi=1\nspi=").unwrap();
            bytes[at + 4] = b'7';
        };
        let (other_machine, other_processor) = if IS_ARM { (62, "built for X86_64, and this process is Aarch64") } else { (183, "built for Aarch64, and this process is X86_64") };
        let fifo = scratch().join("fifo.so");
        unmoor_tests::run(std::process::Command::new("mkfifo").arg(&fifo));
        for (path, cause) in [
            (scratch().join("absent.so"), "No such file"),
            (scratch(), "it is a folder"),
            (fifo, "not a regular file"),
            (edited("empty.so", Vec::clear), "it is empty"),
            (edited("text.so", |bytes| *bytes = b"INPUT(-lsomething) /* a linker script */".to_vec()), "not a shared library"),
            (edited("half.so", |bytes| bytes.truncate(bytes.len() / 2)), "truncated"),
            (edited("foreign.so", |bytes| bytes[18] = other_machine), other_processor),
            (edited("abi.so", other_abi), "(ABI 7), and this host has ABI 1"),
            (native("calls.c", &scratch(), "other.so", &["-shared"]), "not built with `unmoor_spi::connector!`"),
        ] {
            // Not even the good connector beside it is opened.
            let error = engine().acquire("job", [fixture("shop"), path.clone()]).unwrap_err();
            assert!(matches!(error, Error::Load(LoadError::Refused { .. })));
            assert_contains(error, &[&path.to_string_lossy(), cause]);
        }
        assert!(events().is_empty() && footprint().images == 0);
    }

    fn a_file_that_others_can_write_to_is_refused_unless_allowed() {
        let path = edited("open.so", |_| ());
        fs::set_permissions(&path, Permissions::from_mode(0o757)).unwrap();
        assert_contains(engine().acquire("job", [&path]).unwrap_err(), &["other users can write", "757"]);
        assert_unloaded(&cycle(&hasty(|config| config.settings.allow_writable = true), &path, ""));
    }

    fn two_files_of_one_name_cannot_be_in_one_set() {
        assert_contains(engine().acquire("job", [fixture("plain"), edited("twin.so", |_| ())]).unwrap_err(), &["both connector `plain`"]);
    }

    fn a_running_job_outlives_its_file_and_the_next_gets_the_new_one() {
        for cache in [false, true] {
            let engine = Engine::new(config().cache(cache));
            let path = edited("live.so", |_| ());
            let old = engine.acquire("old", [&path]).unwrap();
            // In place, which is what crashes a process that has the file itself mapped.
            fs::write(&path, "").unwrap();
            assert_eq!(probe(&old, ""), "1");
            fs::write(&path, fs::read(fixture("pruner")).unwrap()).unwrap();
            let new = engine.acquire("new", [&path]).unwrap();
            assert_eq!([name_of(&old), name_of(&new), probe(&old, "")], ["plain", "pruner", "2"]);

            assert_eq!(engine.release(old).outcome, Outcome::Unloaded);
            assert_eq!((footprint().images, footprint().copies), (1, 1));
            drop(new);
            engine.shutdown(PATIENCE);
        }
    }

    fn a_replaced_parent_serves_new_jobs_and_the_old_one_goes_with_its_last_child() {
        let [child, parent] = ["pool_user", "pruner"].map(|name| scratch().join(format!("lib{name}.so")));
        fs::copy(fixture("pool-user"), &child).and_then(|_| fs::copy(fixture("pruner"), &parent)).unwrap();
        let engine = engine();
        let old = engine.acquire("old", [&child]).unwrap();
        fs::copy(fixture("pruner"), &parent).unwrap();
        let new = engine.acquire("new", [&child]).unwrap();
        assert_ne!(old.loader().status().parents, new.loader().status().parents);
        drop(old);
        unmoor_tests::eventually(|| footprint().images == 2);
    }
}

unmoor_tests::isolated! {
    fn kept_copies_stay_within_their_limit() {
        let first = engine();
        let lease = first.acquire("job", ["plain"]).unwrap();
        let size = lease.loader().status().copy_bytes;
        first.release(lease);
        assert_eq!((first.status().kept_bytes, footprint().copies), (size, 1));
        first.shutdown(PATIENCE);
        assert_eq!((first.status().kept_bytes, footprint().copies), (0, 0));

        let engine = hasty(|config| config.settings.max_kept_bytes = 2 * size);
        let leases = ["a", "b", "c", "d"].map(|job| engine.acquire(job, ["plain"]).unwrap());
        assert_eq!(footprint().copies, 4);
        for lease in leases {
            _ = engine.release(lease);
        }
        assert_eq!(footprint().copies, 2);
    }
}
