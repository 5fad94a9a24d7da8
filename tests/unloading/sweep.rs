//! The sweep takes what is the image's, and nothing that only looks so.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::OpenOptionsExt;

use unmoor_fixtures::host;
use unmoor_tests::process::scratch;
use unmoor_tests::{eventually, in_both_modes};

use crate::overlap::unload_and_carry_on;
use crate::*;

in_both_modes! {
    fn a_file_left_open_is_flushed() {
        std::env::set_current_dir(scratch()).unwrap();
        let engine = engine();
        assert_unloaded(&engine.release(trouble(&engine, "job", "unflushed_file")));
        assert_eq!(fs::read_to_string("unflushed").unwrap(), "buffered");
    }

    fn a_stream_that_lost_its_descriptor_is_freed_without_touching_the_new_owners() {
        let engine = engine();
        let path = scratch().join("own");
        for command in ["lose_stream", "lose_folder"] {
            let lease = engine.acquire("job", ["troubles"]).unwrap();
            let lost = probe(&lease, command);
            let mut own = File::create(&path).unwrap();
            assert_eq!(lost, own.as_raw_fd().to_string());
            unload_and_carry_on(&engine, lease);
            // An exit flushes every stream that glibc still lists.
            assert!(host::in_child(|| std::process::exit(0)));
            own.write_all(b"mine").unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
        }
    }

    fn a_path_only_descriptor_of_the_same_file_stays_open() {
        let engine = engine();
        let before = footprint().descriptors;
        let lease = engine.acquire("job", ["troubles"]).unwrap();
        let lost = probe(&lease, "lose_path");
        let own = File::options().read(true).custom_flags(libc::O_PATH).open("/").unwrap();
        assert_eq!(lost, own.as_raw_fd().to_string());
        unload_and_carry_on(&engine, lease);
        assert!(own.metadata().is_ok() && footprint().descriptors == before + 1);
    }

    fn the_hosts_duplicate_in_the_place_of_the_images_stays_open() {
        let engine = engine();
        let shared = File::open("/dev/null").unwrap();
        let lease = engine.acquire("job", ["troubles"]).unwrap();
        let lost = probe(&lease, &format!("lose_duplicate {}", shared.as_raw_fd()));
        let own = shared.as_fd().try_clone_to_owned().unwrap();
        assert_eq!(lost, own.as_raw_fd().to_string());
        assert_pinned(&engine.release(lease), RootKind::Call, &[&format!("descriptor {lost}")]);
        assert!(File::from(own).metadata().is_ok());
        eventually(|| footprint().images == 0);
    }

    fn the_addresses_of_malloc_and_free_outlive_the_image_and_its_copy() {
        let engine = hasty(|config| config.settings.max_kept_bytes = 0);
        let mut functions = [0; 2];
        let lease = trouble(&engine, "giver", &format!("give_away_malloc {}", functions.as_mut_ptr().expose_provenance()));
        let functions = std::hint::black_box(functions);
        let during = host::allocate_through(functions);
        let _quarantine = unload_and_carry_on(&engine, lease);
        let after = host::allocate_through(functions);
        // The next image gets the same thunks, and must not sweep what they made for others.
        let next = engine.acquire("next", ["troubles"]).unwrap();
        let during_next = host::allocate_through(functions);
        unload_and_carry_on(&engine, next);
        assert!(during() && after() && during_next());
    }
}
