//! Builds a crate and finds its libraries. Not part of the public API.

use std::env::consts::DLL_EXTENSION;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cargo_metadata::Message;

/// Runs `cargo build` in `folder`, and returns the `cdylib`s of local crates that it made.
pub fn build_libraries(folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> io::Result<Vec<PathBuf>> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo
        .current_dir(folder)
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(arguments);
    let output = cargo
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| io::Error::other(format!("cannot run cargo: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(format!(
            "`cargo build` failed in {}",
            folder.display()
        )));
    }
    let mut libraries = Vec::new();
    for message in Message::parse_stream(&*output.stdout) {
        let Message::CompilerArtifact(artifact) = message? else {
            continue;
        };
        if artifact.package_id.repr.starts_with("path+") && artifact.target.is_cdylib() {
            let files = artifact.filenames.into_iter();
            libraries.extend(
                files
                    .filter(|file| file.extension() == Some(DLL_EXTENSION))
                    .map(PathBuf::from),
            );
        }
    }
    Ok(libraries)
}
