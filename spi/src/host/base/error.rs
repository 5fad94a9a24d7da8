//! Why a connector was not loaded.

use std::io;
use std::path::PathBuf;

use super::Report;

/// Why a loader was not made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum LoadError {
    /// The file was refused before any of its code ran.
    #[error("{}: {reason}", path.display())]
    Refused { path: PathBuf, reason: Unfit },
    /// Two different files of one plugin set have the same connector name.
    #[error("{} and {} are both connector `{connector}`", paths[0].display(), paths[1].display())]
    Duplicate { connector: String, paths: [PathBuf; 2] },
    /// The connector has reached [`Settings::max_pinned`](super::Settings::max_pinned).
    #[error(
        "connector `{connector}` is not loaded again while {count} of its loaders are pinned, which is the limit; one root: {root}; \
         an isolated loader is never pinned: use `Config::isolate` or `--isolate`"
    )]
    TooManyPinned {
        connector: String,
        count: usize,
        root: String,
    },
    /// The linker or the connector's `init` failed. `report` tells how the loader was released.
    #[error("connector `{connector}` ({}) failed to load: {message}", path.display())]
    Failed {
        connector: String,
        path: PathBuf,
        message: String,
        report: Box<Report>,
    },
    /// The loader was to be isolated, and its process could not be started.
    #[error("a process for the job's connectors cannot be started: {0}")]
    Process(io::Error),
    /// The host is itself within a connector.
    #[error("a connector cannot load connectors: name the other one in its `parents`, or have the host load both")]
    Nested,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Unfit {
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("is not a connector: {0}")]
    NotAConnector(String),
    #[error("can never be unloaded: {0}")]
    Permanent(String),
    #[error("is built for {found}, and this process is {expected}")]
    Architecture { found: String, expected: String },
    #[error(
        "is built with unmoor-spi {spi} (ABI {found}), and this host has ABI {expected}: rebuild it against the host's version"
    )]
    Abi {
        spi: String,
        found: String,
        expected: String,
    },
    #[error(
        "is built with `panic = \"abort\"`, so a panic in it would end this process: build it with `panic = \"unwind\"`"
    )]
    PanicAborts,
    #[error("other users can write to it ({0}): fix its owner or mode, or allow writable connectors")]
    Writable(String),
    #[error("changed while it was being read: replace a connector by renaming a finished file over it")]
    Changed,
    #[error(
        "requires the service `{service}`, which this host does not have: use a host with unmoor-spi {spi} or later"
    )]
    Requires { spi: String, service: String },
    #[error("cannot be loaded within this process's limits: {0}")]
    Limit(io::Error),
}

impl From<io::Error> for Unfit {
    fn from(error: io::Error) -> Self {
        // ENFILE and EMFILE, which have no stable kind, are the same on every Unix.
        const OUT_OF_DESCRIPTORS: [Option<i32>; 2] = [Some(23), Some(24)];
        let is_limit = matches!(error.kind(), io::ErrorKind::OutOfMemory | io::ErrorKind::FileTooLarge)
            || (cfg!(unix) && OUT_OF_DESCRIPTORS.contains(&error.raw_os_error()));
        if is_limit {
            Self::Limit(error)
        } else {
            Self::Unreadable(error)
        }
    }
}

impl Unfit {
    pub(crate) fn not_a_connector(why: &str) -> Self {
        Self::NotAConnector(why.to_owned())
    }

    pub(crate) fn damaged(error: object::Error) -> Self {
        Self::NotAConnector(format!("it is truncated or damaged ({error})"))
    }
}
