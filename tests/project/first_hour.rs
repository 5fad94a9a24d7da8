//! Installing, and writing a first connector, in empty folders.

use std::fs;

use unmoor_tests::{assert_contains, root, run};

use crate::*;

/// Makes `folder` a repository of what is in `tree`, and returns its URL.
fn repository(tree: &Path, folder: &Path) -> String {
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.args([
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "commit.gpgsign=false",
        ]);
        run(git
            .env("GIT_DIR", folder.join(".git"))
            .env("GIT_WORK_TREE", tree)
            .current_dir(tree)
            .args(arguments))
    };
    run(Command::new("git").args(["init", "--quiet"]).arg(folder));
    git(&["add", "--all"]);
    git(&["commit", "--quiet", "--message=Everything"]);
    format!("file://{}", folder.display())
}

#[test]
fn from_a_git_url_to_an_installed_connector_of_ones_own() {
    let home = tempfile::tempdir().unwrap();
    let (home, url) = (home.path(), repository(root(), &home.path().join("unmoor")));
    // Cargo would take what it installed from an earlier repository to be fresh, unless a setting differs.
    let anew = ["", "-engine", "-job", "-macros", "-records", "-spi"].map(|part| {
        format!(
            "--config=profile.dev.package.unmoor{part}.codegen-units={}",
            256 + std::process::id()
        )
    });
    run(cargo(home)
        .args(anew)
        .args(["install", "--locked", "--debug", "--git", &url, "unmoor", "--root"])
        .arg(home.join("cargo")));
    let unmoor = |arguments: &[&str]| {
        let mut unmoor = Command::new(home.join("cargo/bin/unmoor"));
        unmoor
            .args(arguments)
            .current_dir(home)
            .env("XDG_DATA_HOME", home.join("data"))
            .envs(shared_build());
        unmoor
    };
    assert_eq!(
        run(&mut unmoor(&["--version"])),
        format!("unmoor {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert_contains(run(&mut unmoor(&["completions", "bash"])), &["--no-hooks"]);
    let missing = unmoor(&["inspect", "my-source"]).output().unwrap();
    assert_contains(
        String::from_utf8_lossy(&missing.stderr),
        &[&home
            .join("data/unmoor/connectors/libunmoor_my_source.so")
            .to_string_lossy()],
    );

    run(&mut unmoor(&["new", "my-source"]));
    let connector = home.join("my-source");
    assert_contains(
        fs::read_to_string(connector.join("Cargo.toml")).unwrap(),
        &[&format!("unmoor-spi = {{ git = \"{url}\"")],
    );
    assert_eq!(unmoor(&["new", "my-source"]).output().unwrap().status.code(), Some(2));
    assert_contains(
        run(cargo(&connector).arg("test")),
        &["leaves_nothing_behind ... ok", "2 passed"],
    );
    run(cargo(&connector).args(["fmt", "--check"]));

    for source in [repository(&connector, &home.join("published")), "my-source".to_owned()] {
        _ = fs::remove_dir_all(home.join("data"));
        assert_contains(
            run(&mut unmoor(&["install", "--debug", &source])),
            &["installed my-source 0.1.0"],
        );
        assert_contains(
            run(&mut unmoor(&["check", "my-source"])),
            &["clean after 1100 cycles", "`REQUESTS`: ok"],
        );
    }
    for (name, flag) in [("squares", "--source"), ("census", "--sink")] {
        run(&mut unmoor(&["new", name, flag]));
        assert_contains(
            run(cargo(&home.join(name)).arg("test")),
            &["leaves_nothing_behind ... ok"],
        );
        run(cargo(&home.join(name)).args(["fmt", "--check"]));
        run(&mut unmoor(&["install", "--debug", name]));
    }
    // The job that comes with a source expects the library where a plain `cargo build` puts it.
    std::os::unix::fs::symlink(outside(), home.join("squares/target")).unwrap();
    let printed = run(unmoor(&["run", "squares/job.toml", "--connectors"]).arg(build::output()));
    assert!(
        printed.ends_with("{\"number\":3,\"square\":9}\njob 1: 3 rows, unloaded\n"),
        "{printed}"
    );
    fs::write(
        home.join("own.toml"),
        "[source]\nconnector = 'squares'\n[sink]\nconnector = 'census'\npath = 'counts'",
    )
    .unwrap();
    assert_contains(
        run(&mut unmoor(&["check", "own.toml", "--cycles=40", "--commit"])),
        &["clean"],
    );
    assert_eq!(
        fs::read_to_string(home.join("counts")).unwrap(),
        "number: 10\nsquare: 10\n"
    );

    let pinned = unmoor(&["check", "my-source", "--no-hooks"]).output().unwrap();
    assert_contains(
        String::from_utf8_lossy(&pinned.stdout),
        &["thread `worker`, started at", "src/lib.rs:"],
    );
}

#[test]
fn the_archive_runs_the_main_job_and_makes_a_connector_wherever_it_is_unpacked() {
    let archive = run(xtask().args(["dist", "--debug"]));
    let home = tempfile::Builder::new().prefix("a space ").tempdir().unwrap();
    let home = home.path();
    run(Command::new("tar").args(["-xzf", archive.trim_end()]).current_dir(home));
    fs::write(home.join("orders.json"), "{\"n\": 1}").unwrap();
    fs::write(
        home.join("job.toml"),
        "[source]\nconnector = 'mongo'\npath = 'orders.json'\n[sink]\nconnector = 'hadoop'\npath = 'out'",
    )
    .unwrap();
    let unmoor = |arguments: [&str; 2]| {
        run(Command::new(home.join("unmoor/bin/unmoor"))
            .env_clear()
            .current_dir(home)
            .args(arguments))
    };
    assert_eq!(unmoor(["run", "job.toml"]), "job 1: 1 row, unloaded\n");
    unmoor(["new", "fresh"]);
    assert_contains(
        run(cargo(&home.join("fresh")).args(["tree", "--depth=1"])),
        &["unmoor/share/unmoor/spi)", "unmoor/share/unmoor/engine)"],
    );
}
