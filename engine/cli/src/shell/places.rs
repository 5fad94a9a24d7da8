//! Where things are on this machine.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Context;

/// Where connectors are looked for by name, in order.
pub fn search_path() -> Vec<PathBuf> {
    let listed = env::var_os("UNMOOR_PATH").unwrap_or_default();
    let listed = env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty());
    // An unpacked archive has `lib/unmoor`, and cargo puts libraries beside the program.
    let bundled = [prefix().map(|prefix| prefix.join("lib/unmoor")), program_folder()];
    listed.chain(bundled.into_iter().flatten()).chain(installed()).collect()
}

/// Where `unmoor install` puts connectors.
pub fn installed() -> Option<PathBuf> {
    let data = env::var_os("XDG_DATA_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    Some(
        data.or_else(|| Some(env::home_dir()?.join(".local/share")))?
            .join("unmoor/connectors"),
    )
}

/// The worker's socket, unless a flag has `given` another. Unlike `XDG_RUNTIME_DIR`, the home folder is the same under cron.
pub fn socket(given: Option<&Path>) -> anyhow::Result<PathBuf> {
    let named = env::var_os("UNMOOR_SOCKET").filter(|path| !path.is_empty());
    if let Some(path) = given.or(named.as_deref().map(Path::new)) {
        return Ok(path.to_owned());
    }
    let home = env::home_dir().context("there is no home folder: give `--socket`")?;
    Ok(home.join(".local/state/unmoor/worker.sock"))
}

/// The folder above this program's `bin`.
pub fn prefix() -> Option<PathBuf> {
    program_folder()?.parent().map(Path::to_owned)
}

fn program_folder() -> Option<PathBuf> {
    env::current_exe().ok()?.parent().map(Path::to_owned)
}

/// A library named on the command line. A bare word is a connector's name unless such a file is here.
pub fn library(argument: &Path) -> PathBuf {
    if argument.is_file() {
        Path::new(".").join(argument).components().collect()
    } else {
        argument.to_owned()
    }
}
