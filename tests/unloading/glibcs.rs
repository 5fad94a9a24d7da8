//! The ledger under an older glibc and a newer one.

use std::path::PathBuf;
use std::process::Command;

use unmoor_tests::build::{compile, native, variant, with_object, with_static};
use unmoor_tests::{assert_contains, or_skip, run};

use crate::calls::{PINNING, UNDONE};
use crate::*;

/// Its folder, with libgcc in `lib`.
fn glibc(version: &str) -> Option<PathBuf> {
    let output = unmoor_servers::script().args(["glibc", version]).output().unwrap();
    let folder = output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim_end().into());
    or_skip(folder.ok_or_else(|| String::from_utf8_lossy(&output.stderr)))
}

fn sysroot(glibc: &Path) -> PathBuf {
    glibc.join(format!("{}-conda-linux-gnu/sysroot", std::env::consts::ARCH))
}

fn under(glibc: &Path, host: &Path) -> Command {
    let libraries = sysroot(glibc).join("lib64");
    let mut linker = Command::new(libraries.join(if IS_ARM {
        "ld-linux-aarch64.so.1"
    } else {
        "ld-linux-x86-64.so.2"
    }));
    linker
        .arg("--library-path")
        .arg(std::env::join_paths([libraries, glibc.join("lib")]).unwrap())
        .arg(host);
    linker
}

/// What rustc needs to link against that glibc.
fn link_flags(glibc: &Path) -> [String; 3] {
    let root = sysroot(glibc).display().to_string();
    let glibc = glibc.display();
    [
        format!("-Clink-args=--sysroot={root} -B{root}/usr/lib64"),
        format!("-L{root}/usr/lib64"),
        format!("-L{glibc}/lib"),
    ]
}

/// As `native`, against that glibc. A cross compiler would look among its own files first.
fn native_for(glibc: &Path, source: &str, folder: &Path, output: &str, flags: &[&str]) -> String {
    let root = sysroot(glibc).display().to_string();
    let own = [
        format!("--sysroot={root}"),
        format!("-I{root}/usr/include"),
        format!("-L{root}/usr/lib64"),
    ];
    native(
        source,
        folder,
        output,
        &[flags, &own.each_ref().map(String::as_str)].concat(),
    )
    .display()
    .to_string()
}

#[test]
fn under_2_28_the_calls_in_librt_and_libutil_are_seen_too() {
    let (Some(glibc), folder) = (glibc("2.28"), tempfile::tempdir().unwrap()) else {
        return;
    };
    let link = link_flags(&glibc);
    let folder = folder.path();
    let link = link.each_ref().map(String::as_str);
    let host = compile("hosts/bare.rs", folder.join("bare"), &link);
    assert!(!run(Command::new("readelf").arg("-d").arg(&host)).contains("librt"));
    let with = |source| {
        let object = native_for(&glibc, source, folder, "native.o", &["-c"]);
        with_object(
            object.as_ref(),
            &[&link[..], &["-Clink-args=-lrt -lutil -ldl -lpthread"]].concat(),
        )
    };

    let library = with("calls.c");
    let printed = run(under(&glibc, &host)
        .arg(&library)
        .args(UNDONE.map(|(command, _)| command)));
    let expected = UNDONE.map(|(command, descriptors)| format!("{command}: 0, swept {}, unloaded", descriptors + 2));
    assert_eq!(printed.lines().collect::<Vec<_>>(), expected);
    for command in PINNING {
        assert_contains(
            run(under(&glibc, &host).arg(&library).arg(command)),
            &[": 0, swept 0, pinned", &format!("`{command}`")],
        );
    }

    let counter = native_for(
        &glibc,
        "counter.c",
        folder,
        "libcounter.so",
        &["-shared", "-DNAME=\"\""],
    );
    let counter = format!("-Clink-args={counter} -Wl,--allow-shlib-undefined");
    let printed = run(under(&glibc, &host)
        .arg(variant("native", folder, &[&link[..], &[&counter]].concat()))
        .args(["a", "leave"]));
    assert_eq!(printed, "a: 1, swept 0, unloaded\nleave: 0, swept 1, unloaded\n");

    let troubles = [
        "work",
        "errno",
        "fork_while_busy 30",
        "fork_under_linker_lock",
        "full_pipe",
        "locked_stream",
        "open_and_close_itself",
        "random 1",
    ];
    let printed = run(under(&glibc, &host).arg(with("../troubles/c/all.c")).args(troubles));
    assert_eq!(
        printed
            .lines()
            .filter(|line| line.contains(": 0, ") && line.ends_with("unloaded"))
            .count(),
        troubles.len(),
        "{printed}"
    );
}

/// This build of 2.28 has bug 29039, which matters on Arm.
#[test]
fn thread_locals_work_in_an_image_that_has_the_module_number_of_an_unloaded_one() {
    let (Some(glibc), folder) = (glibc("2.28"), tempfile::tempdir().unwrap()) else {
        return;
    };
    let link = link_flags(&glibc);
    let folder = folder.path();
    let link = link.each_ref().map(String::as_str);
    let host = compile("hosts/gaps.rs", folder.join("gaps"), &link);
    let earlier = folder.join("earlier.so");
    // One that uses them in a constructor, one that has no start-up code, and one that stays shared.
    for (flag, sharing) in [
        ("-DEARLY", &[][..]),
        ("-nostartfiles", &[]),
        ("-DLATE", &["--cfg=vouched"]),
    ] {
        let library = native_for(&glibc, "descriptor.c", folder, "libnative.so", &["-shared", flag]);
        let library = format!("-Clink-arg={library}");
        let connector = |sharing: &[&str]| variant("native", folder, &[&link[..], &[&library], sharing].concat());
        std::fs::rename(connector(&[]), &earlier).unwrap();
        let printed = run(under(&glibc, &host).arg(&earlier).arg(connector(sharing)));
        assert_eq!(printed, "Unloaded Unloaded\n1\n", "{flag}");
    }
}

#[test]
fn idle_threads_are_retired_under_each_glibc() {
    let (Some(old), Some(new), folder) = (glibc("2.28"), glibc("2.39"), tempfile::tempdir().unwrap()) else {
        return;
    };
    let link = link_flags(&old);
    let folder = folder.path();
    let link = link.each_ref().map(String::as_str);
    let host = compile("hosts/bare.rs", folder.join("bare"), &link);
    let object = native_for(&old, "../troubles/c/all.c", folder, "native.o", &["-c"]);
    let library = with_object(object.as_ref(), &[&link[..], &["--cfg=retiring"]].concat());
    for glibc in [old, new] {
        assert_contains(
            run(under(&glibc, &host).arg(&library).arg("idle_threads")),
            &[": 0, swept 28, unloaded"],
        );
    }
}

#[test]
fn the_calls_that_newer_glibcs_added_are_seen() {
    let (Some(glibc), folder) = (glibc("2.39"), tempfile::tempdir().unwrap()) else {
        return;
    };
    // No build of 2.43 is to be had yet, so its functions are preloaded.
    let stand_ins = native(
        "newer.c",
        folder.path(),
        "libc.so.stand-ins",
        &["-shared", "-DSTAND_IN"],
    );
    let mut host = under(&glibc, &output().join("examples/bare"));
    host.arg(with_static("newer.c", folder.path(), &[]))
        .args(["free_sized", "openat2", "pidfd_spawnp"]);
    let expected = [
        "free_sized: 0, swept 0, unloaded",
        "openat2: 0, swept 1, unloaded",
        "pidfd_spawnp: 0, swept 0, pinned",
        "child process `sleep`",
    ];
    assert_contains(run(host.env("LD_PRELOAD", stand_ins)), &expected);
}
