//! Builds a crate and finds its libraries. Not part of the public API.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    target: Target,
    filenames: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    crate_types: Vec<String>,
}

/// Runs `cargo build` in `folder`, and returns the `cdylib`s of local crates that it made.
pub fn build_libraries(folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> io::Result<Vec<PathBuf>> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(folder).args(["build", "--message-format=json-render-diagnostics"]).args(arguments);
    let output = cargo
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| io::Error::other(format!("cannot run cargo: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(format!("`cargo build` failed in {}", folder.display())));
    }
    let artifacts =
        output.stdout.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let local = artifacts.filter(|artifact| {
        artifact.package_id.starts_with("path+") && artifact.target.crate_types.iter().any(|kind| kind == "cdylib")
    });
    let is_library =
        |file: &PathBuf| file.extension().is_some_and(|extension| extension == std::env::consts::DLL_EXTENSION);
    Ok(local.flat_map(|artifact| artifact.filenames).filter(is_library).collect())
}
