//! What an embedder may choose.

use std::path::PathBuf;
use std::time::Duration;

use crate::Settings;

/// How an [`Engine`](crate::Engine) finds and keeps connectors. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Config {
    /// Deadlines, limits and safety checks.
    pub settings: Settings,
    /// Where connectors are looked for by name, in order. Listing a folder is trusting its files.
    pub search_path: Vec<PathBuf>,
    /// Cache mode: jobs with the same plugin set share a loader, and no job's end releases it.
    pub cache: bool,
    /// Gives each job's loader a process of its own, so that a crash or a hang ends only that job. In cache mode the
    /// jobs that share a loader share its process.
    pub isolate: bool,
    /// Evicts a cached or parent loader that nothing has used for this long.
    pub evict_after: Option<Duration>,
    /// Starts the new version of a cached or parent loader before an idle old one is released, and not after.
    ///
    /// It is for a connector that ends pinned with something that its next version needs, such as a lock.
    /// The old version then serves on, where otherwise neither would load.
    pub overlap_upgrades: bool,
}

impl Config {
    /// Adds `folder` to the end of the search path.
    pub fn search_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.search_path.push(folder.into());
        self
    }

    /// Turns cache mode on or off.
    pub fn cache(self, cache: bool) -> Self {
        Self { cache, ..self }
    }

    /// Turns [`Settings::reset`] on or off.
    pub fn reset(mut self, reset: bool) -> Self {
        self.settings.reset = reset;
        self
    }

    /// Turns isolation on or off for every job. [`Engine::isolated`](crate::Engine::isolated) does it for some.
    pub fn isolate(self, isolate: bool) -> Self {
        Self { isolate, ..self }
    }
}
