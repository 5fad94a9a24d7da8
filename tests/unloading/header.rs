//! Connectors in C and C++, through `unmoor.h`.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use tracing_subscriber::filter::LevelFilter;
use unmoor_engine::PlainLibrary;
use unmoor_tests::build::{native, unmoor};
use unmoor_tests::process::scratch;
use unmoor_tests::{assert_contains, in_both_modes, root, run};

use crate::*;

const STRICT: [&str; 3] = ["-Wall", "-Wextra", "-pedantic"];

fn build(source: &str, folder: &Path, output: &str, flags: &[&str]) -> PathBuf {
    let include = format!("-I{}", root().join("spi/include").display());
    native(source, folder, output, &[&STRICT[..], &[&include], flags].concat())
}

fn declared(folder: &Path, flags: &[&str]) -> PathBuf {
    build("declared.c", folder, "libdeclared.so", &[&["-shared"], flags].concat())
}

#[test]
fn the_header_is_clean_as_c_and_cpp_and_survives_the_linkers_pruning() {
    let pruned = [
        "-O2",
        "-fvisibility=hidden",
        "-ffunction-sections",
        "-fdata-sections",
        "-Wl,--gc-sections,--no-undefined",
        "-s",
    ];
    let languages: [&[&str]; 4] = [
        &["-std=c11"],
        &["-std=c11", "-flto"],
        &["-xc++", "-std=c++17", "-Wl,--no-as-needed", "-lstdc++"],
        &["-xc++", "-std=c++11", "-fno-exceptions"],
    ];
    for language in languages {
        let folder = tempfile::tempdir().unwrap();
        let library = declared(folder.path(), &[language, &pruned].concat());
        let (status, findings) = check(&library, &["--strict", "--cycles=20"], "");
        assert_eq!(status, Some(0), "{language:?}: {findings}");
        let hooks: Vec<_> = findings["hooks"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hook| &hook["name"])
            .collect();
        assert_eq!(
            hooks,
            ["withdraw", "flush", "stop", "RetireIdleThreads"],
            "{language:?}"
        );
    }
}

#[test]
fn a_failure_is_told_in_the_authors_words() {
    let folder = tempfile::tempdir().unwrap();
    let library = declared(folder.path(), &[]);
    for (fault, status, words) in [
        ("init", 2, "`start`: no licence"),
        ("work", 1, "`work`: it returned 7"),
        ("hook", 1, "the disk is full"),
    ] {
        let (found, findings) = check(&library, &["--strict", "--cycles=2"], fault);
        assert_eq!(found, Some(status), "{findings}");
        assert_contains(findings, &[words]);
    }
    assert_contains(
        check(&library, &["--no-hooks"], "").1,
        &["pinned", "`UNMOOR_RETIRE_IDLE_THREADS()`"],
    );
}

#[test]
fn a_new_project_passes_its_leak_test_and_is_pinned_without_its_hook() {
    let folder = tempfile::tempdir().unwrap();
    run(unmoor().args(["new", "--c", "my-plugin"]).current_dir(&folder));
    let project = folder.path().join("my-plugin");
    let mut make = Command::new("make");
    make.args(["test", "CPPFLAGS=-Werror"])
        .env("UNMOOR", output().join("unmoor"));
    assert_contains(
        run(make.current_dir(&project)),
        &["clean after 1100 cycles", "`stop_worker`: ok"],
    );
    assert_contains(
        check(project.join("libmy_plugin.so"), &["--no-hooks"], "").1,
        &["pinned", "src/connector.c:"],
    );
}

in_both_modes! {
    fn it_logs_to_the_host_from_its_constructors_on() {
        let path = scratch().join("output");
        let printer = tracing_subscriber::fmt().without_time().with_ansi(false).with_max_level(LevelFilter::INFO);
        printer.with_writer(File::create(&path).unwrap()).init();
        let engine = engine();
        let lease = engine.acquire("nightly", [declared(&scratch(), &[])]).unwrap();
        assert_unloaded(&engine.release(lease));
        let expected = [r#" INFO job{job="nightly"}: declared: loading"#, r#" WARN job{job="nightly"}: declared: 100% done"#];
        assert_eq!(fs::read_to_string(path).unwrap().lines().collect::<Vec<_>>(), expected);
    }

    fn an_exception_fails_its_hook_and_stops_nothing_else() {
        let first = build("declared.c", &scratch(), "declared.o", &["-c"]);
        let library = build("throwing.cpp", &scratch(), "libshop.so", &["-shared", "-std=c++17", first.to_str().unwrap()]);
        let engine = engine();
        // A description adds to what the file declares.
        let lease = engine.acquire("job", [PlainLibrary::new(library).hook("throwing_shutdown")]).unwrap();
        let report = engine.release(lease);
        assert_unloaded(&report);
        let expected = [
            "declared: hook `withdraw`: ok",
            "declared: hook `flush`: ok",
            "declared: hook `lock_up`: failed: it threw an exception",
            "declared: hook `shop::close_all`: failed: it threw an exception: the till is stuck",
            "declared: hook `stop`: ok",
            "declared: hook `RetireIdleThreads`: ok",
            "declared: hook `throwing_shutdown`: failed: it threw an exception",
        ];
        assert_eq!(report.hooks.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);
    }

    fn a_file_that_hides_its_entry_is_refused_with_the_cure() {
        let script = scratch().join("exports");
        fs::write(&script, "{ local: *; };").unwrap();
        let library = declared(&scratch(), &[&format!("-Wl,--version-script={}", script.display())]);
        assert_contains(engine().acquire("job", [library]).unwrap_err(), &["`unmoor_c_connector`", "version script"]);
    }
}
