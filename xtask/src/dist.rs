//! `cargo xtask dist`.

use std::env::consts::{ARCH, DLL_PREFIX, DLL_SUFFIX, OS};
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::build::{Built, root, run};

#[derive(clap::Args)]
pub struct Dist {
    /// Package an unoptimised build
    #[arg(long)]
    debug: bool,
}

impl Dist {
    pub fn run(self) -> anyhow::Result<()> {
        let built = Built::new(self.debug)?;
        let dist = root().join("target/dist");
        let folder = dist.join("unmoor");
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        copy(&built.0.join("unmoor"), &folder.join("bin/unmoor"))?;
        for connector in ["adbc", "mongo", "hadoop", "hadoop_common", "print"]
            .map(|name| format!("{DLL_PREFIX}unmoor_{name}{DLL_SUFFIX}"))
        {
            copy(&built.0.join(&connector), &folder.join("lib/unmoor").join(&connector))?;
        }
        for name in ["README.md", "CHANGELOG.md", "LICENSE", "docs"] {
            copy(&root().join(name), &folder.join(name))?;
        }

        copy(&root().join("spi/include"), &folder.join("include"))?;

        // The library crates, for the connectors that `unmoor new` writes.
        let sources = folder.join("share/unmoor");
        for name in ["spi", "engine/src", "engine/Cargo.toml", "engine/job", "LICENSE"] {
            copy(&root().join(name), &sources.join(name))?;
        }
        let manifest = fs::read_to_string(root().join("Cargo.toml"))?;
        let shared = &manifest[manifest.find("[workspace.package]").unwrap_or_default()..];
        fs::write(
            sources.join("Cargo.toml"),
            format!(
                "[workspace]\nresolver = \"3\"\nmembers = [\"spi\", \"spi/macros\", \"spi/records\", \"engine\", \"engine/job\"]\n\n{shared}"
            ),
        )?;

        // The host refuses a connector that belongs to another user, or that others can write to.
        run(Command::new("chmod").args(["-R", "go-w"]).arg(&folder))?;
        let archive = dist.join(format!("unmoor-{}-{ARCH}-{OS}.tar.gz", env!("CARGO_PKG_VERSION")));
        run(Command::new("tar")
            .args(["--owner=0", "--group=0", "--numeric-owner", "-czf"])
            .arg(&archive)
            .arg("-C")
            .arg(&dist)
            .arg("unmoor"))?;
        println!("{}", archive.display());
        Ok(())
    }
}

fn copy(from: &Path, to: &Path) -> std::io::Result<()> {
    if from.is_dir() {
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            copy(&entry.path(), &to.join(entry.file_name()))?;
        }
        return Ok(());
    }
    if let Some(folder) = to.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::copy(from, to)?;
    Ok(())
}
