//! The copies of libraries that an image opens are kept for the next image.

use std::collections::BTreeSet;
use std::fs;

use unmoor_spi::host::{UnmappedRanges, fork_and_wait};
use unmoor_tests::build::{native, with_shared, with_static};
use unmoor_tests::in_both_modes;
use unmoor_tests::process::scratch;

use crate::*;

/// The inodes of the copies of `library` that the kernel has mapped.
fn copies_of(library: &str) -> BTreeSet<String> {
    let maps = maps();
    let lines = maps.lines().filter(|line| line.contains(&format!("+{library}")));
    lines
        .map(|line| line.split_whitespace().nth(4).unwrap().to_owned())
        .collect()
}

fn counter(folder: &Path) {
    native("counter.c", folder, "new.so", &["-shared", "-DNAME=\"counter\""]);
    fs::rename(folder.join("new.so"), folder.join("libcounter.so")).unwrap();
}

/// The folders `old` and `new`, each with its version of `libcounter.so` and a `libuser.so` that needs it.
fn two_versions() {
    for version in ["old", "new"] {
        let folder = scratch().join(version);
        fs::create_dir(&folder).unwrap();
        fs::write(
            folder.join("versions"),
            format!("{version} {{ global: counter_next; }};"),
        )
        .unwrap();
        let versions = format!("-Wl,--version-script={}/versions", folder.display());
        native(
            "counter.c",
            &folder,
            "libcounter.so",
            &["-shared", "-DNAME=\"\"", &versions],
        );
        let link = format!("-Wl,--no-as-needed,-rpath,$ORIGIN,-L{},-lcounter", folder.display());
        native("user.c", &folder, "libuser.so", &["-shared", &link]);
    }
}

in_both_modes! {
    fn a_copy_serves_again_with_fresh_state_until_its_name_leads_to_another_file() {
        let near = scratch().join("near");
        fs::create_dir(&near).unwrap();
        counter(&scratch());
        let connector = with_static("opener.c", &scratch(), &["-Clink-arg=-Wl,-rpath,$ORIGIN/near:$ORIGIN"]);
        let engine = engine();
        let job = || {
            let lease = engine.acquire("job", [&connector]).unwrap();
            assert_eq!(probe(&lease, "loaded libcounter.so"), "-3");
            assert_eq!(probe(&lease, "open libcounter.so"), "1");
            let copies = copies_of("libcounter");
            assert_unloaded(&engine.release(lease));
            copies
        };
        let first = job();
        assert_eq!((first.len(), job(), footprint().copies), (1, first.clone(), 2));
        counter(&scratch());
        let upgraded = job();
        counter(&near);
        let nearer = job();
        assert_eq!(BTreeSet::from([first, upgraded, nearer.clone()]).len(), 3);
        assert_eq!((job(), footprint().copies), (nearer, 2));
        // As `cp -p` does it.
        let file = near.join("libcounter.so");
        let modified = file.metadata().unwrap().modified().unwrap();
        let before = job();
        fs::write(&file, fs::read(&file).unwrap()).unwrap();
        fs::File::open(&file).unwrap().set_modified(modified).unwrap();
        assert_ne!(job(), before);

        let lease = engine.acquire("job", [&connector]).unwrap();
        probe(&lease, "open libcounter.so");
        fs::remove_file(file).unwrap();
        assert_unloaded(&engine.release(lease));
        assert_eq!(footprint().copies, 1);
        engine.shutdown(PATIENCE);
        assert_eq!(footprint().copies, 0);
    }

    fn a_kept_plugin_is_bound_to_each_new_image_but_never_under_a_forked_child() {
        native("plugins.cpp", &scratch(), "liblate.so", &["-shared", "-DPLUGIN"]);
        let connector = with_shared("plugins.cpp", &scratch(), &[]);
        let engine = engine();
        // They keep each image from the addresses of those before it.
        let mut quarantines = Vec::new();
        let mut job = |meanwhile: fn()| {
            let lease = engine.acquire("job", [&connector]).unwrap();
            assert_eq!(probe(&lease, "liblate.so"), "111");
            let copies = copies_of("liblate");
            meanwhile();
            let loader = lease.loader();
            assert_unloaded(&engine.release(lease));
            quarantines.extend(loader.unmapped_ranges().iter().map(UnmappedRanges::quarantine));
            copies
        };
        let first = job(|| {});
        assert_eq!(job(|| assert!(fork_and_wait().unwrap().success())), first);
        assert_ne!(job(|| {}), first);
    }

    fn a_library_that_needs_a_newer_version_than_the_image_has_gets_its_own() {
        two_versions();
        let connector = with_static("opener.c", &scratch(), &[]);
        let engine = engine();
        for _ in 0..3 {
            let lease = engine.acquire("job", [&connector]).unwrap();
            let counts = ["old", "old", "new", "new", "old"].map(|version| probe(&lease, &format!("open $ORIGIN/{version}/libuser.so")));
            assert_eq!(counts, ["1", "2", "1", "2", "3"]);
            assert_unloaded(&engine.release(lease));
        }
    }

    fn a_library_with_its_own_versions_finds_global_symbols_and_is_never_given_both() {
        two_versions();
        let old = scratch().join("old");
        let new = scratch().join("new");
        native("counter.c", &scratch(), "libglobal.so", &["-shared", "-DNAME=\"\"", "-Dcounter_next=global_next"]);
        let link = format!("-Wl,--no-as-needed,-rpath,$ORIGIN,-L{},-luser", new.display());
        native("user.c", &new, "libcaller.so", &["-shared", "-Dcounter_next=global_next", "-Wl,-z,now", &link]);
        let link = format!("-Wl,--no-as-needed,-rpath,$ORIGIN,{}/libuser.so,-L{},-lcounter", old.display(), new.display());
        native("user.c", &new, "libmixed.so", &["-shared", &link]);
        let engine = engine();
        let lease = engine.acquire("job", [with_static("opener.c", &scratch(), &[])]).unwrap();
        assert_eq!(probe(&lease, "open $ORIGIN/old/libuser.so"), "1");
        probe(&lease, "global $ORIGIN/libglobal.so");
        assert_eq!(probe(&lease, "open $ORIGIN/new/libcaller.so"), "1");
        assert_eq!(probe(&lease, "open $ORIGIN/new/libmixed.so"), "-2");
        assert_unloaded(&engine.release(lease));
    }

    fn a_kept_copy_is_not_used_where_the_image_has_other_symbols_or_libraries() {
        counter(&scratch());
        let link = ["-shared", "-Wl,-z,now"];
        native("user.c", &scratch(), "libuser.so", &link);
        let connector = with_static("opener.c", &scratch(), &["-Clink-arg=-Wl,-rpath,$ORIGIN"]);
        let engine = engine();
        let scripts: [&[(&str, &str)]; 3] = [
            &[("global libcounter.so", "1"), ("open libuser.so", "2")],
            &[("open libcounter.so", "1"), ("open libuser.so", "-2")],
            &[("open libuser.so", "-2")],
        ];
        for script in scripts.iter().cycle().take(7) {
            let lease = engine.acquire("job", [&connector]).unwrap();
            for (command, answer) in *script {
                assert_eq!(probe(&lease, command), *answer, "{script:?}");
            }
            assert_unloaded(&engine.release(lease));
        }
    }
}
