//! The examples, each built as a crate of its own.

use unmoor_tests::{assert_contains, root, run};

use crate::*;

/// One test, since the builds write to the same files.
#[test]
fn the_smallest_host_runs_its_plugin_in_every_kind_of_build() {
    let folder = root().join("tests/examples/host");
    let build = |package: &str, profile: &str, setting: Option<(&str, &str)>| {
        // A changed setting gets a folder of its own, so that the next run rebuilds nothing.
        let target = setting.map_or(outside(), |(name, _)| outside().join(name.to_lowercase()));
        run(cargo(&folder)
            .args(["build", "--locked", "--package", package, "--profile", profile])
            .envs(setting)
            .env("CARGO_TARGET_DIR", &target));
        target
            .join(profile.replace("dev", "debug"))
            .join(if package == "english" { "libenglish.so" } else { package })
    };
    let host = build("greeter-host", "dev", None);
    // The hook is in another crate, which the plugin only names.
    for profile in ["dev", "release", "lto"] {
        let printed = run(Command::new(&host)
            .arg(build("english", profile, None))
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
        .arg(build("english", "dev", Some(("CARGO_PROFILE_DEV_PANIC", "abort"))))
        .arg("you")
        .output()
        .unwrap();
    assert_contains(
        String::from_utf8_lossy(&aborting.stderr),
        &["libenglish.so: is built with `panic = \"abort\"`"],
    );

    // What every other platform compiles to.
    let portable = build("greeter-host", "dev", Some(("UNMOOR_PORTABLE", "1")));
    let printed = run(Command::new(portable)
        .arg(build("english", "dev", None))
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
