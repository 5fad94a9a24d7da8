//! `cargo xtask test`, and the tasks that run some of the tests in another way.

use std::process::Command;

use crate::build::{Built, cargo, run};

/// The loader's tests, and all that they load or run. None of these has a driver.
const LOADER_PACKAGES: [&str; 8] = [
    "unmoor-loader-tests",
    "unmoor",
    "unmoor-fixtures",
    "unmoor-busy",
    "unmoor-feed",
    "unmoor-linked",
    "unmoor-trivial",
    "unmoor-troubles",
];

/// The flags of `cargo test` that choose what to build.
const SELECTING_FLAGS: [&str; 10] = [
    "--all-targets",
    "--bin",
    "--bins",
    "--doc",
    "--lib",
    "--package",
    "--test",
    "--tests",
    "--workspace",
    "-p",
];

/// The one unit test that needs a server's files.
const NEEDS_HADOOP: &str = "site_files_read_as_they_do_in_hadoop";

#[derive(clap::Args)]
pub struct Test {
    /// Run only the tests that need no server and no nested build
    #[arg(long, conflicts_with = "arguments")]
    pub quick: bool,
    /// Passed to `cargo test`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<String>,
}

impl Test {
    pub fn of(arguments: &[&str]) -> Self {
        Self {
            quick: false,
            arguments: arguments.iter().map(|&argument| argument.to_owned()).collect(),
        }
    }

    pub fn run(self) -> anyhow::Result<()> {
        if self.quick { quick() } else { self.run_with(cargo()) }
    }

    /// `tests` is cargo, with any more variables that they need. A test starts the servers that it uses.
    pub fn run_with(self, mut tests: Command) -> anyhow::Result<()> {
        tests.args(["test", "--locked", "--no-fail-fast"]);
        if self.is_only_the_loader() {
            let packages = LOADER_PACKAGES.map(|name| format!("--package={name}"));
            tests.args(&packages).env("UNMOOR_TEST_PACKAGES", packages.join(" "));
        } else {
            Built::new(true)?;
            tests.arg("--workspace");
        }
        run(tests.args(self.arguments))
    }

    fn is_only_the_loader(&self) -> bool {
        let own = self.arguments.iter().take_while(|argument| *argument != "--");
        let words: Vec<_> = own.flat_map(|argument| argument.split('=')).collect();
        let selections = words.iter().filter(|word| SELECTING_FLAGS.contains(word)).count();
        selections == 1 && words.array_windows().any(|pair| *pair == ["--test", "unloading"])
    }
}

/// The unit tests, the shapes of interfaces, the model of leases, and the rules about the tree.
fn quick() -> anyhow::Result<()> {
    let test = |arguments: &[&str]| {
        run(cargo()
            .args(["test", "--quiet", "--locked", "--workspace"])
            .args(arguments))
    };
    test(&[
        "--lib",
        "--bins",
        "--test=shapes",
        "--test=model",
        "--",
        "--skip",
        NEEDS_HADOOP,
    ])?;
    test(&["--test=project", "--", "tidy::", "imports::", "manual::"])
}

#[derive(clap::Args)]
pub struct Model {
    /// The first seed. The tests have had those below 4
    #[arg(long, default_value_t = 4)]
    first: u64,
    /// How many seeds, each for 60 steps
    #[arg(long, default_value_t = 100)]
    seeds: u64,
}

impl Model {
    pub fn run(self) -> anyhow::Result<()> {
        let mut tests = cargo();
        tests.env(
            "UNMOOR_TEST_SEEDS",
            format!("{}..{}", self.first, self.first + self.seeds),
        );
        Test::of(&["--test=jobs", "model::"]).run_with(tests)
    }
}

/// In the same build folder, which has all the dependencies.
pub fn portable() -> anyhow::Result<()> {
    let tests = [
        "test",
        "--locked",
        "--workspace",
        "--test=connectors",
        "--",
        "--ignored",
        "portable::",
    ];
    run(cargo().args(tests).env("UNMOOR_PORTABLE", "1"))
}
