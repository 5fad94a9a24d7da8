//! Where a connector's parents are, and the search for their files.

use std::path::{Path, PathBuf};

use unmoor_spi::LoaderId;
use unmoor_spi::host::{Host, Trusted};

use crate::search::{canonical, locate};
use crate::{Error, Lease};

/// Where a loader's parents are.
pub(crate) enum Ancestry {
    /// In this process, as the loader is.
    Shared(Vec<Lease>),
    /// In the loader's own process, which loads these files.
    Own(Vec<Trusted>),
}

impl Ancestry {
    pub fn loaders(&self) -> Vec<LoaderId> {
        match self {
            Self::Shared(parents) => parents.iter().map(|parent| parent.loader().id()).collect(),
            Self::Own(_) => Vec::new(),
        }
    }

    pub fn files(&self) -> &[Trusted] {
        match self {
            Self::Shared(_) => &[],
            Self::Own(files) => files,
        }
    }
}

/// Also says whether that path will lead to the parent after the next deploy, which it will
/// not if `child_path` is itself a symlink into a folder of one version.
pub(crate) fn locate_parent(
    search_path: &[PathBuf],
    child: &Trusted,
    child_path: &Path,
    name: &str,
) -> Result<(PathBuf, bool), Error> {
    // Beside its child first, since the two were most likely built together.
    let folders = child
        .path()
        .parent()
        .into_iter()
        .chain(search_path.iter().map(PathBuf::as_path));
    let found = locate(Path::new(name), folders, Some(&child.manifest().name))?;
    let beside = child_path.with_file_name(found.file_name().unwrap_or_default());
    Ok(match found.parent() == child.path().parent() {
        true if canonical(&beside) == canonical(&found) => (beside, true),
        is_beside => (found, !is_beside),
    })
}

/// The parents of `files` and all of theirs, each once. None of them is loaded.
pub(crate) fn ancestors(host: &Host, search_path: &[PathBuf], files: &[Trusted]) -> Result<Vec<Trusted>, Error> {
    let mut search = Search {
        host,
        search_path,
        chain: Vec::new(),
        found: Vec::new(),
    };
    for file in files {
        search.above(file)?;
    }
    Ok(search.found)
}

struct Search<'a> {
    host: &'a Host,
    search_path: &'a [PathBuf],
    /// The connectors that have led to the one that is being looked at.
    chain: Vec<String>,
    found: Vec<Trusted>,
}

impl Search<'_> {
    fn above(&mut self, child: &Trusted) -> Result<(), Error> {
        let manifest = child.manifest();
        let is_own_ancestor = self.chain.contains(&manifest.name);
        self.chain.push(manifest.name.clone());
        if is_own_ancestor {
            let chain = self.chain.clone();
            return Err(Error::Cycle { chain });
        }
        for name in &manifest.parents {
            let (path, _) = locate_parent(self.search_path, child, child.path(), name)?;
            let parent = self.host.trust(path)?;
            if self.found.iter().all(|known| known.path() != parent.path()) {
                self.above(&parent)?;
                self.found.push(parent);
            }
        }
        self.chain.pop();
        Ok(())
    }
}
