//! `unmoor check` and `unmoor inspect`.

use serde_json::json;
use unmoor_engine::check::{Check, Findings, Verdict};
use unmoor_tests::assert_contains;
use unmoor_tests::build::{fixture, native, unmoor, with_object, with_shared, with_static};

use crate::*;

#[test]
fn without_hooks_the_root_is_named() {
    let (status, found) = check(fixture("pruner"), &["--no-hooks"], "");
    assert_eq!(
        (status, &found["verdict"], &found["hooks"], &found["roots"][0]["kind"]),
        (Some(1), &json!("pinned"), &json!([]), &json!("thread"))
    );
    assert_contains(&found["roots"][0]["detail"], &["pool-pruner"]);
}

#[test]
fn a_crash_an_exit_or_a_hang_is_survived_and_reported() {
    let folder = tempfile::tempdir().unwrap();
    let library = with_static("faults.c", folder.path(), &[]);
    for (fault, cause) in [
        ("crash", "SIGKILL"),
        ("exit", "exit status: 0"),
        ("hang", "hung for 5s"),
    ] {
        let (status, found) = check(&library, &["--timeout", "5"], fault);
        assert_eq!((status, &found["verdict"]), (Some(1), &json!("crashed")), "{found}");
        assert_contains(&found["failure"], &[cause, "while exercising"]);
    }
}

#[test]
fn exercises_run_at_the_same_time_unless_jobs_never_overlap() {
    let folder = tempfile::tempdir().unwrap();
    let connector = with_static("faults.c", folder.path(), &[]);
    let fault = format!("{}/turn", folder.path().display());
    assert_eq!(
        check(&connector, &["--cycles", "30", "--overlap", "1"], &fault).1["verdict"],
        "clean"
    );
    assert_contains(
        &check(&connector, &["--cycles", "100"], &fault).1["failure"],
        &["SIGABRT", "while exercising"],
    );
}

#[test]
fn what_the_ledger_cannot_see_is_measured() {
    let folder = tempfile::tempdir().unwrap();
    let (status, found) = check(with_static("faults.c", folder.path(), &[]), &["--cycles", "30"], "raw");
    assert_eq!(
        (status, &found["verdict"], &found["leaks"]),
        (
            Some(1),
            &json!("leaks"),
            &json!([{ "resource": "descriptors", "per_cycle": 1.0 }])
        )
    );
    assert_eq!(found["causes"], json!(["what stays is a descriptor of /dev/null"]));

    let (_, found) = check(
        with_static("faults.c", folder.path(), &[]),
        &["--cycles", "300"],
        "sscanf",
    );
    assert_contains(
        &found["causes"],
        &[
            "[\"9001 bytes a cycle were allocated at",
            "faults.c:",
            "of native.so\"]",
        ],
    );

    let (_, found) = check(
        with_shared("spawner.c", folder.path(), &["--cfg=vouched"]),
        &["--cycles", "300"],
        "",
    );
    assert_eq!(
        (&found["verdict"], &found["leaks"][0]["resource"]),
        (&json!("leaks"), &json!("resident bytes")),
        "{found}"
    );
    assert!(
        (18_000.0..23_000.0).contains(&found["leaks"][0]["per_cycle"].as_f64().unwrap()),
        "{found}"
    );
    assert_contains(
        &found["causes"],
        &[
            "20000 bytes a cycle",
            "spawner.c:",
            "of libnative.so, called at",
            "native.rs:",
        ],
    );
}

#[test]
fn a_check_that_is_too_short_to_judge_memory_says_so() {
    let warnings = |cycles| check(fixture("plain"), &["--cycles", cycles], "").1["warnings"].to_string();
    assert_eq!(
        ["10", "40"].map(|cycles| warnings(cycles).contains("too short to judge memory")),
        [true, false]
    );
}

#[test]
fn a_callback_that_a_vouched_library_keeps_fails_the_check() {
    let folder = tempfile::tempdir().unwrap();
    native("keeper.c", folder.path(), "libnative.so", &["-shared"]);
    let library = with_static(
        "giver.c",
        folder.path(),
        &["--cfg=vouched", "-Clink-arg=-Wl,-rpath,$ORIGIN"],
    );
    assert_eq!(check(&library, &["--cycles", "40"], "").1["verdict"], "clean");

    let (status, found) = check(&library, &[], "static");
    let pointer = &found["dangling"][0];
    assert_eq!(
        (status, &found["verdict"], &pointer["holder"], &pointer["target"]),
        (Some(1), &json!("failed"), &json!("kept_callback"), &json!("on_event"))
    );
    assert_contains(&pointer["library"], &["libnative.so"]);

    let (_, found) = check(&library, &["--cycles", "8"], "hidden");
    assert_eq!(found["verdict"], "crashed", "{found}");
    assert_contains(&found["failure"], &["SIGSEGV", "while exercising"]);
}

#[test]
fn static_tls_fails_the_check_and_inspect_names_the_cure() {
    let folder = tempfile::tempdir().unwrap();
    for (size, status) in [("-DSIZE=8", 1), ("-DSIZE=8192", 2)] {
        let library = with_object(&native("static_tls.c", folder.path(), "native.o", &["-c", size]), &[]);
        let found = check(&library, &[], "");
        let inspected = unmoor().arg("inspect").arg(&library).output().unwrap();
        assert_eq!(found.0, Some(status));
        for text in [
            found.1.to_string(),
            String::from_utf8([inspected.stdout, inspected.stderr].concat()).unwrap(),
        ] {
            assert_contains(text, &["static TLS", "local_dynamic_tls", "disable_initial_exec_tls"]);
        }
    }
}

#[test]
fn no_exercise_or_a_failed_hook_is_a_warning_that_fails_a_strict_check() {
    for (connector, fault, warning) in [("records", "", "no `exercise!`"), ("bad-hooks", "fail", "`Misbehave`")] {
        let (status, found) = check(fixture(connector), &["--cycles", "9"], fault);
        assert_eq!((status, &found["verdict"]), (Some(0), &json!("clean")));
        assert_contains(&found["warnings"], &[warning]);
        let (status, found) = check(fixture(connector), &["--cycles", "9", "--strict"], fault);
        assert_eq!((status, &found["verdict"]), (Some(1), &json!("failed")));
        assert_contains(&found["failure"], &["strict", warning]);
    }
    assert_eq!(
        check("troubles", &["--cycles", "200", "--strict"], "").1["verdict"],
        "clean"
    );
}

#[test]
fn a_short_check_does_not_take_its_own_overlap_for_a_leak() {
    for cycles in ["2", "7", "12", "19", "33", "50"] {
        let (_, found) = check("busy", &["--cycles", cycles], "");
        assert_eq!(found["verdict"], "clean", "{found}");
    }
}

#[test]
fn retired_pools_are_clean_and_effects_are_listed() {
    assert_eq!(
        check(fixture("idle-pools"), &["--cycles", "300", "--strict"], "").1["verdict"],
        "clean"
    );
    let folder = tempfile::tempdir().unwrap();
    let (_, found) = check(
        with_static("faults.c", folder.path(), &[]),
        &["--cycles", "5"],
        "setenv",
    );
    assert_eq!(
        (&found["verdict"], &found["effects"]),
        (&json!("clean"), &json!([{ "call": "setenv", "connector": "native" }]))
    );
}

#[test]
fn a_failed_exercise_is_no_crash() {
    let (status, found) = check(fixture("failing-exercise"), &[], "");
    assert_eq!((status, &found["verdict"]), (Some(1), &json!("failed")));
    assert_contains(&found["failure"], &["the exercise failed: the server is away"]);
    let findings: Findings = serde_json::from_value(found).unwrap();
    assert_eq!(findings.verdict, Verdict::Failed);
}

#[test]
fn a_file_that_is_no_connector_is_bad_usage() {
    let (status, message) = check(unmoor_tests::root().join("README.md"), &[], "");
    assert_eq!(status, Some(2));
    assert_contains(message, &["README.md", "not a connector"]);
}

#[test]
fn the_same_check_runs_from_a_test() {
    let mut check = Check::new(fixture("rayon-pool")).cycles(3);
    check.timeout = PATIENCE;
    assert_eq!(
        check.run_in_test(the_same_check_runs_from_a_test).unwrap().verdict,
        Verdict::Pinned
    );
}
