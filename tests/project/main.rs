//! The project as others meet it: its examples, its installation, its own rules.

mod examples;
mod first_hour;
mod imports;
mod released;
mod soak;
mod tidy;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use unmoor_tests::build::{self, output};

/// Where crates outside the workspace are built, so that they share their dependencies.
fn outside() -> PathBuf {
    output().with_file_name("outside")
}

/// Today's examples and the released ones build to the same files there.
fn example_outputs() -> MutexGuard<'static, ()> {
    static OUTPUTS: Mutex<()> = Mutex::new(());
    OUTPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn cargo(folder: &Path) -> Command {
    let mut cargo = build::cargo(folder);
    cargo.env("CARGO_TARGET_DIR", outside());
    cargo
}

fn xtask() -> Command {
    Command::new(output().join("xtask"))
}
