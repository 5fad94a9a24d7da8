//! `unmoor install`: git, then cargo, then a copy.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use unmoor_engine::cargo::build_libraries;
use unmoor_engine::{LoadError, Manifest, Settings, Unfit};
use unmoor_spi::host::Host;

use unmoor::shell::{Exit, places, terminal};

#[derive(clap::Args)]
pub struct Install {
    /// A git URL, or the folder of a crate or workspace
    #[arg(value_name = "URL|FOLDER")]
    source: String,
    /// The branch, tag or commit to build from a git URL
    #[arg(long, value_name = "REVISION")]
    rev: Option<String>,
    /// Build only this package (may be repeated)
    #[arg(short, long, value_name = "NAME")]
    package: Vec<String>,
    /// Build without optimisation
    #[arg(long)]
    debug: bool,
    /// Install here instead of in the user's data folder
    #[arg(long, value_name = "FOLDER")]
    into: Option<PathBuf>,
}

impl Install {
    pub fn run(self) -> anyhow::Result<Exit> {
        let folder = self
            .into
            .clone()
            .or_else(places::installed)
            .context("there is no home folder: pass --into")?;
        let checkout = tempfile::Builder::new().prefix("unmoor-install-").tempdir()?;
        let is_local = Path::new(&self.source).join("Cargo.toml").exists();
        ensure!(
            !is_local || self.rev.is_none(),
            "--rev needs a git URL; for a folder's repository, use file://"
        );
        ensure!(
            is_local || self.source.contains(':') || self.source.ends_with(".git"),
            "{} is neither a git URL nor a folder with a Cargo.toml",
            self.source
        );

        let installed = (|| {
            if !is_local {
                self.fetch(checkout.path())?;
            }
            self.install(
                if is_local {
                    Path::new(&self.source)
                } else {
                    checkout.path()
                },
                &folder,
            )
        })();
        Ok(installed.map_or_else(
            |error| {
                terminal::note(format!("error: {error:#}"));
                Exit::Failure
            },
            |()| Exit::Success,
        ))
    }

    fn fetch(&self, into: &Path) -> anyhow::Result<()> {
        // The URL is in no message, since it may hold a token.
        let run = |git: &mut Command, what: &str| {
            ensure!(
                git.status().context("cannot run git")?.success(),
                "git could not {what}"
            );
            Ok(())
        };
        run(
            Command::new("git")
                .args(["clone", "--quiet", "--", &self.source])
                .arg(into),
            "clone the repository",
        )?;
        if let Some(revision) = &self.rev {
            ensure!(!revision.starts_with('-'), "`{revision}` is not a revision");
            run(
                Command::new("git")
                    .current_dir(into)
                    .args(["checkout", "--quiet", revision, "--"]),
                "find that revision",
            )?;
        }
        run(
            Command::new("git")
                .current_dir(into)
                .args(["submodule", "update", "--quiet", "--init", "--recursive"]),
            "fetch its submodules",
        )
    }

    fn install(&self, source: &Path, folder: &Path) -> anyhow::Result<()> {
        let packages = self.package.iter().map(|name| format!("--package={name}"));
        let libraries = build_libraries(source, packages.chain((!self.debug).then(|| "--release".to_owned())))?;
        let mut count = 0;
        for library in libraries {
            let Some(Manifest { name, version, .. }) = manifest(&library)? else {
                continue;
            };
            let file = format!(
                "{}unmoor_{}{}",
                std::env::consts::DLL_PREFIX,
                name.replace('-', "_"),
                std::env::consts::DLL_SUFFIX
            );
            let path = folder.join(file);
            replace(&library, &path).with_context(|| format!("cannot write {}", path.display()))?;
            terminal::result(format!("installed {name} {version} as {}", path.display()));
            count += 1;
        }
        ensure!(
            count > 0,
            "it built no connector: one is a `cdylib` that calls `unmoor_spi::connector!`"
        );
        Ok(())
    }
}

/// `None` for a library that is no connector.
fn manifest(library: &Path) -> Result<Option<Manifest>, LoadError> {
    let mut settings = Settings::default();
    // It is only read, and the installed copy gets a mode of its own.
    settings.allow_writable = true;
    match Host::new(settings).trust(library) {
        Err(LoadError::Refused {
            reason: Unfit::NotAConnector(_),
            ..
        }) => Ok(None),
        trusted => Ok(Some(trusted?.manifest().clone())),
    }
}

/// By a rename, so that a running engine sees the old file or the new, never a part.
fn replace(library: &Path, path: &Path) -> anyhow::Result<()> {
    let folder = path.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    let mut staged = tempfile::NamedTempFile::new_in(folder)?;
    std::io::copy(&mut fs::File::open(library)?, &mut staged)?;
    #[cfg(unix)]
    staged
        .as_file()
        .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    staged.persist(path)?;
    Ok(())
}
