//! What a job that somebody else has sent may take from the process that runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use unmoor_records::{Error, Options, Setting};

/// For [`Job::parse_confined`](crate::Job::parse_confined). It is not `Debug`, since it has secrets.
///
/// A confined job's output is in its result, and not on this process's standard output. This is no sandbox: the job
/// can still read and write the files that this process can.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Confinement {
    /// All that the job sees of an environment.
    pub environment: BTreeMap<String, String>,
    /// The only libraries that it may name by their paths. Each stands for the file that it leads to at the time.
    pub libraries: BTreeSet<PathBuf>,
}

impl Confinement {
    /// The operator's own path of `library`. The job's might lead elsewhere by the time that it is loaded.
    pub(crate) fn allowed_library(&self, library: &Path) -> Result<PathBuf, Error> {
        if library.is_absolute()
            && let Ok(real) = library.canonicalize()
        {
            let is_it = |allowed: &&PathBuf| allowed.canonicalize().is_ok_and(|other| other == real);
            if let Some(allowed) = self.libraries.iter().find(is_it) {
                return Ok(allowed.clone());
            }
        }
        Err(Error::Invalid(format!(
            "the worker does not load the library {}: put it where the worker finds it by its name, or have the worker's operator \
             add `--allow-library` for it",
            library.display()
        )))
    }
}

/// Refuses a path such as `/dev/stdin`. The job would read the worker's, find nothing, and might replace a table with that.
///
/// Only a connector knows which of its options are paths, so every text is tried as one.
pub(crate) fn check_paths(options: &Options) -> Result<(), Error> {
    // A job file that came through `<(command)` has no real folder, and every word would seem to be a path in it.
    let has_folder = !is_of_this_process(&options.resolve("file"));
    let is_own = |value: &Setting| match value {
        Setting::Text(text) => {
            let path = options.resolve(text);
            let may_be_a_path = has_folder || text.starts_with('/') || (!text.is_empty() && path.exists());
            may_be_a_path && is_of_this_process(&path)
        }
        _ => false,
    };
    for entry in options.entries() {
        let has_own = match &entry.value {
            Setting::List(items) => items.iter().any(is_own),
            one => is_own(one),
        };
        if has_own {
            let problem = "would name a stream or a file of the worker's own process: use a file or a named pipe";
            return Err(options.invalid(&entry.key, problem));
        }
    }
    Ok(())
}

/// Whether the way to it leads through a folder that differs for each process. `canonicalize` would show only where the way ends.
fn is_of_this_process(path: &Path) -> bool {
    const OWN: [&str; 2] = ["/proc", "/dev/fd"];
    const MAX_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let mut reached = PathBuf::new();
        let mut parts = path.components();
        let target = loop {
            match parts.next() {
                None => return false,
                Some(Component::ParentDir) => _ = reached.pop(),
                Some(_) if OWN.iter().any(|own| reached == Path::new(own)) => return true,
                Some(part) => reached.push(part),
            }
            if let Ok(target) = reached.read_link() {
                break target;
            }
        };
        path = reached.with_file_name("").join(target).join(parts);
    }
    false
}
