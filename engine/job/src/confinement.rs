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
    pub(crate) fn check_library(&self, library: &Path) -> Result<(), Error> {
        let mut allowed = self.libraries.iter().flat_map(|path| path.canonicalize());
        if library.is_absolute()
            && library
                .canonicalize()
                .is_ok_and(|real| allowed.any(|other| other == real))
        {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the worker does not load the library {}: install it and give its name, or have the worker's operator \
             add `--allow-library` for it",
            library.display()
        )))
    }
}

/// Refuses a path such as `/dev/stdin`. The job would read the worker's, find nothing, and might replace a table with that.
pub(crate) fn check_paths(options: &Options) -> Result<(), Error> {
    let is_own = |value: &Setting| matches!(value, Setting::Text(path) if is_of_this_process(&options.resolve(path)));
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

fn is_of_this_process(path: &Path) -> bool {
    const OWN: [&str; 5] = ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    OWN.iter().any(|own| plain.starts_with(own))
}
