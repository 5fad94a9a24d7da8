//! The project as others meet it: its examples, its installation, its own rules.

mod examples;
mod first_hour;
mod imports;
mod manual;
mod soak;
mod tidy;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use unmoor_tests::build::{self, output};

/// Where crates outside the workspace are built, so that they share their dependencies.
fn outside() -> PathBuf {
    output().with_file_name("outside")
}

fn cargo(folder: &Path) -> Command {
    let mut cargo = build::cargo(folder);
    cargo.envs(shared_build());
    cargo
}

/// The variables that make a build use that folder, with the one profile that all builds there have.
fn shared_build() -> [(&'static str, OsString); 2] {
    [
        ("CARGO_TARGET_DIR", outside().into()),
        ("CARGO_PROFILE_DEV_DEBUG", "line-tables-only".into()),
    ]
}

fn xtask() -> Command {
    Command::new(output().join("xtask"))
}
