//! Finding a library's file as the linker would, had it loaded the file that asks from its own place.

use std::cell::OnceCell;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::ld_cache;
use crate::host::sys::linux::elf::{Facts, is_native};
use crate::host::sys::linux::linker::libraries::{glibc, loaded_file, search_path_of_host};
use crate::host::sys::linux::linker::objects::LinkMap;

/// Where one file looks for libraries, before the process's own places.
#[derive(Clone, Default)]
pub(crate) struct SearchPath {
    origin: PathBuf,
    /// Its `DT_RPATH`, and those of the files that led to it.
    rpath: Vec<PathBuf>,
    runpath: Option<Vec<PathBuf>>,
}

/// Reads the linker's cache at most once.
#[derive(Default)]
pub(super) struct Search(OnceCell<Vec<u8>>);

impl SearchPath {
    /// That of the file at `path`, which the owner of this one asked for.
    pub fn passed_to(&self, path: &Path, facts: &Facts) -> Self {
        let mut own = Self {
            origin: path.parent().unwrap_or(path).to_owned(),
            ..Self::default()
        };
        let folders = facts
            .search_path
            .iter()
            .map(|folder| own.expand(folder.as_ref()))
            .collect();
        if facts.has_runpath {
            own.runpath = Some(folders);
        } else {
            own.rpath = folders;
        }
        own.rpath.extend_from_slice(&self.rpath);
        own
    }

    pub fn expand(&self, path: &Path) -> PathBuf {
        let rest = path.strip_prefix("$ORIGIN").or_else(|_| path.strip_prefix("${ORIGIN}"));
        rest.map_or_else(|_| path.to_owned(), |rest| self.origin.join(rest))
    }
}

impl Search {
    /// `name` has been expanded. Running out of descriptors is an error, and no reason to look elsewhere.
    pub fn open(&self, name: &Path, own: &SearchPath) -> std::io::Result<Option<(PathBuf, File)>> {
        if name.as_os_str().as_bytes().contains(&b'/') {
            return first_fit([name.to_owned()]);
        }
        let within = |folders: &[PathBuf]| folders.iter().map(|folder| folder.join(name)).collect::<Vec<_>>();
        let variable = std::env::var_os("LD_LIBRARY_PATH").filter(|value| !value.is_empty());
        let environment: Vec<_> = variable.iter().flat_map(std::env::split_paths).collect();
        let own = match &own.runpath {
            Some(runpath) => [within(&environment), within(runpath)].concat(),
            None => within(&own.rpath),
        };

        // The linker lists the host's own folders and then the system's, which start with glibc's.
        let folders = search_path_of_host();
        let system = folder_of_glibc();
        let boundary = folders.iter().rposition(|folder| Some(folder) == system.as_ref());
        let (hosts, systems) = folders.split_at(boundary.unwrap_or(folders.len()));
        let cache = self
            .0
            .get_or_init(|| std::fs::read("/etc/ld.so.cache").unwrap_or_default());
        let cached = ld_cache::files(cache, name).map(Path::to_owned);
        let loaded = std::iter::once_with(|| loaded_file(name)).flatten();
        first_fit(
            own.into_iter()
                .chain(loaded)
                .chain(within(hosts))
                .chain(cached)
                .chain(within(systems)),
        )
    }
}

fn folder_of_glibc() -> Option<PathBuf> {
    // SAFETY: glibc's handles stay open.
    unsafe { LinkMap::of(*glibc().first()?) }
        .path()
        .parent()
        .map(Path::to_owned)
}

fn first_fit(paths: impl IntoIterator<Item = PathBuf>) -> std::io::Result<Option<(PathBuf, File)>> {
    // Opening a FIFO would block.
    for path in paths.into_iter().filter(|path| path.is_file()) {
        match File::open(&path) {
            Ok(file) if is_native(&file) => return Ok(Some((std::path::absolute(path)?, file))),
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}
