//! `cargo xtask test`, and the tasks that run some of the tests in another way.

use std::process::Command;

use anyhow::bail;

use crate::build::{Built, cargo, run};
use crate::servers::Servers;

#[derive(clap::Args)]
pub struct Test {
    /// Passed to `cargo test`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<String>,
}

impl Test {
    pub fn run(self) -> anyhow::Result<()> {
        self.run_with(cargo())
    }

    /// `tests` is cargo, with any more variables that they need.
    pub fn run_with(self, mut tests: Command) -> anyhow::Result<()> {
        Built::new(true)?;
        let mut servers = Servers::default();
        let mut missing = Vec::new();
        for (variable, uri) in servers.all() {
            match uri {
                Ok(uri) => _ = tests.env(variable, uri),
                Err(error) => missing.push(format!("{variable}: {error}")),
            }
        }
        missing.extend(
            unmoor_servers::install("readers")
                .err()
                .map(|error| format!("the Parquet readers: {error}")),
        );
        if !missing.is_empty() && std::env::var_os("CI").is_some() {
            bail!("CI skips no test, and these are missing:\n{}", missing.join("\n"));
        }
        let result = run(tests
            .args(["test", "--locked", "--workspace", "--no-fail-fast"])
            .args(self.arguments));
        if !missing.is_empty() {
            eprintln!(
                "The tests marked SKIPPED above did not run. Install what is missing, or set the variable to a server of your own:"
            );
            for line in missing.iter() {
                eprintln!("  {line}");
            }
        }
        result
    }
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
        Test {
            arguments: ["--test=jobs", "model::"].map(str::to_owned).into(),
        }
        .run_with(tests)
    }
}

/// In the same build folder, which has all the dependencies.
pub fn portable() -> anyhow::Result<()> {
    let tests = [
        "test",
        "--locked",
        "--workspace",
        "--test=unloading",
        "--",
        "--ignored",
        "portable::",
    ];
    run(cargo().args(tests).env("UNMOOR_PORTABLE", "1"))
}
