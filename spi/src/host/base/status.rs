//! A snapshot of one loader.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{LeaseStatus, Manifest, Root, Usage};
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
    /// The id of the process that its connectors are in, if it is isolated and that is running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<u32>,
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
    /// The memory of its files' private copies, which the process's RSS shows only in part.
    pub copy_bytes: u64,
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

/// What a loaded connector is and offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConnectorInfo {
    /// Its name, versions and parents.
    #[serde(flatten)]
    pub manifest: Manifest,
    /// The file that it was loaded from.
    pub path: PathBuf,
    /// Its hooks, in the order in which they run.
    pub hooks: Vec<String>,
    /// The interfaces that it exports.
    pub interfaces: Vec<String>,
    /// How many `exercise!` functions it has.
    pub exercises: usize,
    /// The libraries that it links, and those that they link.
    pub libraries: Vec<LibraryInfo>,
    /// Why only a few images of it can be loaded at once, and the cure, if that is so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub static_tls: Option<String>,
}

/// A shared library that a connector needs, beyond glibc and libgcc.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LibraryInfo {
    /// What it is linked as, such as `libssl.so.3`.
    pub name: String,
    /// Where it was found.
    pub path: PathBuf,
    /// Whether each image has a copy of its own.
    pub private: bool,
}
