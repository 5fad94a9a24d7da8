//! Running cargo, and finding what it built.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

const PRODUCT: [&str; 6] = [
    "unmoor",
    "unmoor-adbc",
    "unmoor-mongo",
    "unmoor-hadoop",
    "unmoor-hadoop-common",
    "unmoor-print",
];
const HARNESS: [&str; 5] = [
    "unmoor-worker",
    "unmoor-busy",
    "unmoor-feed",
    "unmoor-trivial",
    "unmoor-troubles",
];

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("this crate is in the workspace")
}

/// Cargo's build folder, wherever it has been put.
pub fn target() -> anyhow::Result<PathBuf> {
    Ok(env::current_exe()?
        .ancestors()
        .nth(2)
        .context("this program is not in a build folder")?
        .to_owned())
}

pub fn cargo() -> Command {
    cargo_at(env::var_os("CARGO").unwrap_or(env!("CARGO").into()))
}

/// That cargo, without what `cargo run` put in the environment: build scripts watch some of it.
pub fn cargo_at(program: impl AsRef<OsStr>) -> Command {
    let mut cargo = Command::new(program);
    let is_ours = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_ours)) {
        cargo.env_remove(name);
    }
    cargo.current_dir(root());
    cargo
}

pub fn run(command: &mut Command) -> anyhow::Result<()> {
    output(command.stdout(Stdio::inherit())).map(drop)
}

pub fn output(command: &mut Command) -> anyhow::Result<String> {
    // Only the program is named, since an argument may hold a password.
    let program = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// A folder with the product and the worker in it.
pub struct Built(pub PathBuf);

impl Built {
    pub fn new(is_debug: bool) -> anyhow::Result<Self> {
        if !is_debug {
            return Self::release(&[&PRODUCT[..], &HARNESS].concat());
        }
        // The same targets as the tests build, so that the dependencies are built once for both.
        run(cargo().args(["build", "--locked", "--workspace", "--lib", "--bins", "--examples"]))?;
        Ok(Self(target()?.join("debug")))
    }

    pub fn release(packages: &[&str]) -> anyhow::Result<Self> {
        run(cargo()
            .args(["build", "--locked", "--release"])
            .args(packages.iter().map(|name| format!("--package={name}"))))?;
        Ok(Self(target()?.join("release")))
    }

    pub fn program(&self, name: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.0.join(name));
        // A cluster that this machine is set up for is none of our business.
        for name in ["HADOOP_CONF_DIR", "HADOOP_HOME", "HADOOP_USER_NAME"] {
            command.env_remove(name);
        }
        command
    }

    pub fn worker(&self) -> Command {
        self.program("unmoor-worker")
    }

    pub fn measure(&self, arguments: &[&str]) -> Command {
        let mut worker = self.worker();
        worker.arg("measure").args(arguments);
        worker
    }
}
