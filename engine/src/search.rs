//! From a connector's name to its file.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};

use crate::{ConnectorSpec, Error};

/// `connector` itself if it is a path, and otherwise the first file for that name in `folders`.
pub(crate) fn locate<'a>(
    connector: &Path,
    folders: impl IntoIterator<Item = &'a Path>,
    needed_by: Option<&str>,
) -> Result<PathBuf, Error> {
    let is_name = |text: &&str| {
        !text.is_empty()
            && text
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
    };
    let Some(name) = connector.to_str().filter(is_name) else {
        return Ok(connector.to_owned());
    };

    // These are the names that cargo gives to crates `unmoor-NAME` and `NAME`.
    let files = ["unmoor_", ""].map(|prefix| format!("{DLL_PREFIX}{prefix}{}{DLL_SUFFIX}", name.replace('-', "_")));
    let mut tried = Vec::new();
    for candidate in folders
        .into_iter()
        .flat_map(|folder| files.iter().map(|file| folder.join(file)))
    {
        if candidate.exists() {
            return Ok(candidate);
        }
        if !tried.contains(&candidate) {
            tried.push(candidate);
        }
    }
    Err(Error::NotFound {
        name: name.to_owned(),
        needed_by: needed_by.map(str::to_owned),
        tried,
    })
}

/// The names that lead to a library in `folders`, in their order. Not every library is a connector.
pub(crate) fn names_in(folders: &[PathBuf]) -> Vec<String> {
    let name_of = |file: fs::DirEntry| {
        let file = file.file_name().into_string().ok()?;
        let name = file.strip_prefix(DLL_PREFIX)?.strip_suffix(DLL_SUFFIX)?;
        Some(name.strip_prefix("unmoor_").unwrap_or(name).replace('_', "-"))
    };
    let mut names = Vec::new();
    for files in folders.iter().flat_map(fs::read_dir) {
        let mut here: Vec<_> = files.flatten().filter_map(name_of).collect();
        here.sort();
        here.dedup();
        here.retain(|name| !names.contains(name));
        names.extend(here);
    }
    names
}

pub(crate) fn resolved(located: &ConnectorSpec) -> ConnectorSpec {
    located.at(canonical(located.path()))
}

/// Works for a file that has been deleted too, whose loader someone may well want to evict.
pub(crate) fn canonical(path: &Path) -> PathBuf {
    let in_folder = || {
        Some(
            std::path::absolute(path)
                .ok()?
                .parent()?
                .canonicalize()
                .ok()?
                .join(path.file_name()?),
        )
    };
    path.canonicalize()
        .ok()
        .or_else(in_folder)
        .unwrap_or_else(|| path.to_owned())
}
