//! `cargo xtask arm`.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use clap::ValueEnum;

use crate::build::{cargo_at, output, root, run, target};

/// In the build folder.
const XTASK: &str = "aarch64-unknown-linux-gnu/debug/xtask";

#[derive(clap::Args)]
pub struct Arm {
    /// What to run there [default: all]
    #[arg(value_enum)]
    steps: Vec<Step>,
    /// The size of the kernel's pages, in KiB
    #[arg(long, default_value = "4", value_parser = ["4", "16", "64"])]
    pages: String,
    /// Run only the tests that have one of these in their names
    #[arg(last = true)]
    tests: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Step {
    /// Clippy, on the crates that others depend on. It needs no emulator
    Lint,
    /// The SPI's own tests, and the unloading tests
    Test,
    /// The soak of fixtures: 10,000 cycles, after as many to warm up
    Soak,
    /// The demo, with fewer jobs
    Demo,
}

impl Arm {
    pub fn run(self) -> anyhow::Result<()> {
        let rust = PathBuf::from(output(machine().arg("rust"))?.trim_end());
        let cross = Cross {
            rust,
            folder: target()?.join("arm"),
            pages: &self.pages,
        };
        for step in if self.steps.is_empty() {
            Step::value_variants()
        } else {
            &self.steps
        } {
            match step {
                Step::Lint => run(cross
                    .cargo("clippy")?
                    .args([
                        "--package=unmoor-engine",
                        "--package=unmoor-records",
                        "--package=unmoor-gssapi",
                    ])
                    .args(["--", "--deny=warnings"]))?,
                Step::Test => {
                    cross.prepare()?;
                    for glibc in ["2.28", "2.39"] {
                        output(unmoor_servers::script().args(["glibc", glibc, "aarch64"]))?;
                    }
                    let own = ["--package=unmoor-spi", "--features=host", "--lib"];
                    for tests in [&own[..], &["--workspace", "--test=unloading", "--test=connectors"]] {
                        run(cross.cargo("test")?.args(tests).arg("--").args(&self.tests))?;
                    }
                }
                Step::Soak => cross.xtask(&[
                    "soak",
                    "--debug",
                    "--jobs=20000",
                    "--bytes-per-job=128",
                    "--output=/tmp",
                ])?,
                Step::Demo => cross.xtask(&["demo", "--jobs=30"])?,
            }
        }
        Ok(())
    }
}

fn machine() -> Command {
    Command::new(root().join("tests/arm/machine"))
}

/// Builds for Arm here, and runs the result in the emulated machine.
struct Cross<'a> {
    rust: PathBuf,
    folder: PathBuf,
    pages: &'a str,
}

impl Cross<'_> {
    fn prepare(&self) -> anyhow::Result<()> {
        run(self.for_arm(machine().arg("install"))?)?;
        run(self
            .cargo("build")?
            .args(["--workspace", "--lib", "--bins", "--examples"]))
    }

    fn xtask(&self, arguments: &[&str]) -> anyhow::Result<()> {
        self.prepare()?;
        run(self.for_arm(machine().arg("run").arg(self.folder.join(XTASK)).args(arguments))?)
    }

    fn cargo(&self, command: &str) -> anyhow::Result<Command> {
        let mut cargo = cargo_at(self.rust.join("bin/cargo"));
        // MongoDB's driver asks for a later patch of this Rust than conda-forge has.
        self.for_arm(cargo.args([
            command,
            "--locked",
            "--config=tests/arm/cargo.toml",
            "--ignore-rust-version",
        ]))?;
        Ok(cargo)
    }

    /// By variables, so that it holds for the builds that the machine asks for too.
    fn for_arm<'c>(&self, command: &'c mut Command) -> anyhow::Result<&'c mut Command> {
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([self.rust.join("bin")].into_iter().chain(env::split_paths(&path)))?;
        Ok(command
            .env("PATH", path)
            .env("CARGO_TARGET_DIR", &self.folder)
            .env("UNMOOR_ARM_PAGES", self.pages))
    }
}
