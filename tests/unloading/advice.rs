//! Real libraries that once could not unload. Each piece of advice that one is given leads to `clean`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::tempdir;
use unmoor_tests::build::{fixture, go_library, native, unmoor, variant, with_object, with_shared, with_static};
use unmoor_tests::{assert_contains, or_skip, run};

use crate::*;

fn check(connector: &Path) -> String {
    let output = unmoor()
        .args(["check", "--strict", "--cycles", "40"])
        .arg(connector)
        .output()
        .unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[track_caller]
fn assert_clean(connector: &Path) -> String {
    let findings = check(connector);
    assert!(findings.starts_with("clean after 40 cycles"), "{findings}");
    findings
}

/// Makes `connector` the parent of one that has nothing else to do, in a folder with what lies beside it.
fn as_parent(connector: &Path) -> PathBuf {
    let folder = connector.with_file_name("parent");
    let child = fixture("native-user");
    fs::create_dir_all(&folder).unwrap();
    fs::copy(connector, folder.join("libnative.so")).unwrap();
    fs::copy(&child, folder.join("libnative_user.so")).unwrap();
    folder.join("libnative_user.so")
}

/// The path of one of the system's libraries.
fn installed(library: &str) -> Option<String> {
    let listed = run(Command::new("/sbin/ldconfig").arg("-p"));
    let path = listed
        .lines()
        .filter_map(|line| line.split(" => ").nth(1))
        .find(|path| path.ends_with(library));
    or_skip(path.map(str::to_owned).ok_or(format!("{library} is not installed")))
}

#[test]
fn gnu_openmp_is_clean_when_it_is_vouched_for_and_from_a_parent() {
    let folder = tempdir().unwrap();
    let object = native("parallel.c", folder.path(), "parallel.o", &["-c", "-fopenmp"]);
    let plain = with_object(&object, &["-lgomp"]);
    assert_contains(
        check(&plain),
        &["pinned", "libgomp.so.1", "from a parent", r#"`vouch = ["libgomp.so"]`"#],
    );
    assert_clean(&as_parent(&plain));
    assert_clean(&with_object(&object, &["-lgomp", "--cfg=vouched"]));
}

#[test]
fn copies_of_llvms_openmp_run_side_by_side_and_unload() {
    let (Some(library), folder) = (installed("/libomp.so.5"), tempdir().unwrap()) else {
        return;
    };
    let object = native("parallel.c", folder.path(), "parallel.o", &["-c", "-fopenmp"]);
    let link = format!("-Clink-arg={library}");
    assert_contains(
        check(&with_object(&object, &[&link])),
        &["2 unnamed threads", "libomp.so.5", "RetireIdleThreads"],
    );
    assert_clean(&with_object(&object, &[&link, "--cfg=retiring"]));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn libquadmath_prints_in_every_job_and_unloads() {
    let folder = tempdir().unwrap();
    assert_contains(
        assert_clean(&with_static("wide.c", folder.path(), &["-lquadmath"])),
        &["register_printf_specifier"],
    );
}

#[test]
fn a_library_in_go_is_clean_when_it_is_vouched_for_and_from_a_parent() {
    let folder = tempdir().unwrap();
    let Some(archive) = go_library("c-archive", folder.path().join("libsum.a")) else {
        return;
    };
    assert_contains(
        check(&with_object(&archive, &[])),
        &["Go's runtime", "`-buildmode=c-shared`"],
    );

    go_library("c-shared", folder.path().join("libnative.so"));
    let link = format!("-Clink-args=-L{0} -Wl,-rpath,{0} -lnative", folder.path().display());
    let plain = variant("native", folder.path(), &[&link]);
    assert_contains(
        check(&plain),
        &[
            "pinned",
            "Go's runtime",
            "from a parent",
            r#"`vouch = ["libnative.so"]`"#,
        ],
    );
    assert_clean(&as_parent(&plain));
    assert_clean(&variant("native", folder.path(), &[&link, "--cfg=vouched"]));
}

#[test]
fn what_a_vouched_library_opens_finds_its_symbols() {
    let folder = tempdir().unwrap();
    // As an extension module of Python does, it uses its opener's symbols without linking it.
    let module = native(
        "user.c",
        folder.path(),
        "libmodule.so",
        &["-shared", "-Dcounter_next=opener_next"],
    );
    let connector = with_shared("opener.c", folder.path(), &["--cfg=vouched"]);
    let printed = run(bare_host().arg(connector).arg(format!("now {}", module.display())));
    assert_contains(printed, &["libmodule.so: 7, ", "unloaded"]);
}
