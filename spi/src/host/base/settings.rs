//! What an embedder may choose.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How a [`Host`](crate::host::Host) loads and releases. Start from the default and change fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settings {
    /// How long each hook may take. Default: 10 s.
    pub hook_timeout: Duration,
    /// How long a connector's `init` may take before its load fails. Default: 15 s.
    pub init_timeout: Duration,
    /// How long a release waits, after the hooks, for threads and loans to go before it reports
    /// them as roots. Default: 500 ms.
    pub grace: Duration,
    /// Whether hooks run. Turn it off only to see what they are for. Default: true.
    pub run_hooks: bool,
    /// Runs hooks but never unmaps, as on platforms that cannot. Default: false.
    pub keep_mapped: bool,
    /// A connector file that has roots in this many pinned loaders is not loaded again. A load
    /// first waits for releases under way that could bring it there. Default: 64.
    pub max_pinned: usize,
    /// How many threads release one plugin set's loaders when their last leases are dropped. Others
    /// wait their turn. Default: 16.
    pub max_release_threads: usize,
    /// Leaves the code of a job's released images mapped, and puts their data back as it was before they ran. The next
    /// job still gets fresh statics, and sooner. Default: false.
    pub reset: bool,
    /// The memory for the copies of connectors that no loader has, and for their images that were reset. They are kept
    /// so that a load need not copy or map the file. Default: 512 MiB.
    pub max_kept_bytes: u64,
    /// Accepts connector files that other users can write to. Default: false.
    pub allow_writable: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            hook_timeout: Duration::from_secs(10),
            init_timeout: Duration::from_secs(15),
            grace: Duration::from_millis(500),
            run_hooks: true,
            keep_mapped: false,
            max_pinned: 64,
            max_release_threads: 16,
            reset: false,
            max_kept_bytes: 512 << 20,
            allow_writable: false,
        }
    }
}
