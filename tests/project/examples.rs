//! The examples, each built as a crate of its own.

use unmoor_tests::{assert_contains, root, run};

use crate::*;

/// One test, since the builds write to the same files.
#[test]
fn the_smallest_host_runs_its_plugin_in_every_kind_of_build() {
    let folder = root().join("tests/examples/host");
    let builds = tempfile::tempdir().unwrap();
    // Each product is copied, since the next build with other settings takes its place.
    let build = |package: &str, profile: &str, flags: &[&str], variable: Option<(&str, &str)>| {
        run(cargo(&folder)
            .args(["rustc", "--locked", "--package", package, "--profile", profile, "--"])
            .args(flags)
            .envs(variable));
        let file = if package == "english" { "libenglish.so" } else { package };
        let product = outside().join(profile.replace("dev", "debug")).join(file);
        let copy = tempfile::tempdir_in(&builds).unwrap().keep().join(file);
        std::fs::copy(product, &copy).unwrap();
        copy
    };
    let host = build("greeter-host", "dev", &[], None);
    // The hook is in another crate, which the plugin only names.
    for profile in ["dev", "release", "lto"] {
        let printed = run(Command::new(&host)
            .arg(build("english", profile, &[], None))
            .args(["you", ""]));
        assert_eq!(
            printed, "Hello, you\nGoodbye\nunloaded\nno greeting: Stranger\nGoodbye\nunloaded\n",
            "{profile}"
        );
    }
    assert_contains(
        run(cargo(&folder).args(["test", "--locked", "--package=english"])),
        &["1 passed"],
    );

    let aborting = Command::new(&host)
        .arg(build("english", "dev", &["-Cpanic=abort"], None))
        .arg("you")
        .output()
        .unwrap();
    assert_contains(
        String::from_utf8_lossy(&aborting.stderr),
        &["libenglish.so: is built with `panic = \"abort\"`"],
    );

    // What every other platform compiles to.
    let portable = build("greeter-host", "dev", &[], Some(("UNMOOR_PORTABLE", "1")));
    let printed = run(Command::new(portable)
        .arg(build("english", "dev", &[], None))
        .args(["you", "me"]));
    assert_contains(
        printed,
        &[
            "Hello, you\nGoodbye\npinned\n  english: this platform cannot prove",
            "Hello, me\nGoodbye\npinned",
        ],
    );
}

#[test]
fn the_axum_server_is_upgraded_a_thousand_times_under_load() {
    let printed = run(cargo(&root().join("tests/examples/axum")).args(["test", "--locked", "--test=upgrade"]));
    assert_contains(printed, &["no_message_is_lost_and_nothing_grows ... ok"]);
}
