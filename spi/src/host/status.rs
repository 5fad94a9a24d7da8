//! A snapshot of one loader.

use serde::{Deserialize, Serialize};

use super::{ConnectorInfo, Root, Usage};
use crate::LoaderId;

/// What a loader is and holds, at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LoaderStatus {
    /// The loader.
    pub id: LoaderId,
    /// The job or other label that it was loaded under.
    pub label: String,
    /// Where it is in its life.
    pub state: LoaderState,
    /// Its connectors, by name.
    pub connectors: Vec<ConnectorInfo>,
    /// The loaders that it gets shared services from.
    pub parents: Vec<LoaderId>,
    /// What its hooks are waiting for.
    pub leases: Vec<LeaseStatus>,
    /// Why it is pinned, as of the last look.
    pub roots: Vec<Root>,
    /// What its images hold.
    pub usage: Usage,
}

/// Where a loader is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LoaderState {
    /// It has a lease.
    Live,
    /// Its last lease has ended, and its report is not in yet.
    Releasing,
    /// Its hooks ran, and a root keeps it mapped.
    Pinned,
    /// It is gone.
    Unloaded,
}

/// One lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LeaseStatus {
    /// A plain lease, a child loader, or a handle with the place that made its object.
    pub what: String,
    /// The file and line that took it.
    pub taken_at: String,
}
