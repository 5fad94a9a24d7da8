//! What to check, and how.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ConnectorSpec;

/// One check, to configure and run. Start from [`Check::new`] or [`Check::this_crate`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// `None` for the crate under test.
    pub(super) library: Option<ConnectorSpec>,
    /// More connectors for the same loader.
    #[doc(hidden)]
    pub companions: Vec<ConnectorSpec>,
    /// How many times to load it. The default of 1,100 is past the 1,024 at which a process that
    /// loses a pthread key or a descriptor in each cycle runs out.
    pub cycles: u64,
    /// The most loaders that are alive at once, of which up to 4 are exercised at the same time.
    /// Use 1 only for a connector whose jobs never overlap. Default: 16.
    pub overlap: u64,
    /// Fails a connector that has no exercise, or a hook that does not end well.
    pub strict: bool,
    /// Whether hooks run. Turn it off to see the roots that they remove.
    pub run_hooks: bool,
    /// How long one cycle may take before it counts as a hang. Default: 60 s.
    pub timeout: Duration,
    /// Where its parents are looked for, after its own folder.
    pub search_path: Vec<PathBuf>,
    /// Accepts a file that other users can write to.
    pub allow_writable: bool,
    /// Gives each loader a process of its own. The check then shows that those leave nothing in the host.
    pub isolate: bool,
    /// Resets images in place between the cycles, in place of unmapping them.
    pub reset: bool,
}

/// Why a check reached no verdict.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// The file is no connector, or does not load.
    #[error("{0}")]
    NotLoaded(String),
    /// The child process could not be built, started or followed.
    #[error("cannot run the check: {0}")]
    Io(#[from] io::Error),
}

impl Check {
    /// A check of the connector at a path, or of a [`PlainLibrary`](crate::PlainLibrary).
    pub fn new(library: impl Into<ConnectorSpec>) -> Self {
        Self {
            library: Some(library.into()),
            ..Self::this_crate()
        }
    }

    /// A check of the crate whose tests are running, which it builds with `cargo build`.
    pub fn this_crate() -> Self {
        Self {
            library: None,
            companions: Vec::new(),
            cycles: 1100,
            overlap: 16,
            strict: false,
            run_hooks: true,
            timeout: Duration::from_secs(60),
            search_path: Vec::new(),
            allow_writable: false,
            isolate: false,
            reset: false,
        }
    }

    /// Sets the number of cycles.
    pub fn cycles(self, cycles: u64) -> Self {
        Self { cycles, ..self }
    }
}
