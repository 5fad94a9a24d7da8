//! What an operator can see.

use serde::{Deserialize, Serialize};

use crate::{HookResult, LoaderStatus, Outcome, Report};

/// A snapshot of an engine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Every loader that is live, being released or pinned, oldest first.
    pub loaders: Vec<LoaderStatus>,
    /// Totals since the engine was made.
    pub counters: Counters,
    /// The memory of the copies and the reset images that are kept for later loads. The process's RSS shows only a part of it.
    pub kept_bytes: u64,
}

/// Totals that only ever rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counters {
    /// Loaders made, parents included.
    pub loads: u64,
    /// Calls of `acquire` that failed.
    pub failed_loads: u64,
    /// Jobs that a cached loader served.
    pub cache_hits: u64,
    /// Times that a shared loader served on because its new file did not load.
    pub fallbacks: u64,
    /// Loaders unloaded, at once or after being pinned.
    pub unloads: u64,
    /// Images of those that were reset in place, and not unmapped.
    #[serde(default)]
    pub resets: u64,
    /// Releases that ended pinned.
    pub pins: u64,
    /// Isolated loaders whose processes crashed, exited, or were ended.
    #[serde(default)]
    pub crashes: u64,
    /// Hooks run.
    pub hooks: u64,
    /// Hooks that failed, panicked or timed out.
    pub failed_hooks: u64,
    /// Descriptors that images left and the sweep closed.
    pub swept_descriptors: u64,
    /// Bytes that images left and the sweep freed.
    pub swept_bytes: u64,
}

impl Counters {
    /// Each counter with a name in the style of Prometheus.
    pub fn metrics(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        [
            ("unmoor_loads_total", self.loads),
            ("unmoor_failed_loads_total", self.failed_loads),
            ("unmoor_cache_hits_total", self.cache_hits),
            ("unmoor_unloads_total", self.unloads),
            ("unmoor_pins_total", self.pins),
            ("unmoor_hooks_total", self.hooks),
            ("unmoor_failed_hooks_total", self.failed_hooks),
            ("unmoor_swept_descriptors_total", self.swept_descriptors),
            ("unmoor_swept_bytes_total", self.swept_bytes),
            ("unmoor_fallbacks_total", self.fallbacks),
            ("unmoor_crashes_total", self.crashes),
            ("unmoor_resets_total", self.resets),
        ]
        .into_iter()
    }

    /// Counts what the report of one release says.
    pub fn add(
        &mut self,
        Report {
            outcome,
            resets,
            hooks,
            swept,
            crash,
            ..
        }: &Report,
    ) {
        self.unloads += u64::from(*outcome == Outcome::Unloaded);
        self.resets += resets.iter().filter(|reset| reset.obstacle.is_none()).count() as u64;
        self.pins += u64::from(*outcome == Outcome::Pinned);
        self.crashes += u64::from(crash.is_some());
        self.hooks += hooks.len() as u64;
        self.failed_hooks += hooks.iter().filter(|hook| hook.result != HookResult::Ok).count() as u64;
        self.swept_descriptors += swept.descriptors;
        self.swept_bytes += swept.heap_bytes + swept.malloc_bytes + swept.mapped_bytes;
    }
}
