//! What the host asks of a guest, and what it hears from a warden.

use std::fs::File;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::host::base::{ConnectorInfo, Description, Report, Settings, Usage};
use crate::host::files::Reading;
use crate::host::instance::outside::HostServices;
use crate::interface::bridge::Ticket;
use crate::{Handle, LoaderId, LookupError, Serde, Value, interface};

/// The guest's first export.
#[interface(name = "unmoor.Guest")]
pub(crate) trait Guest {
    fn load(&self, request: LoadRequest, predecessor: &mut dyn Predecessor) -> Result<Loaded, LoadFailure>;
    /// A new object of the interface whose bridge is at this [offset](super::program::offset_of).
    fn make(&self, connector: Option<&str>, bridge: usize) -> Result<Ticket, Serde<LookupError>>;
    fn exercise(&self) -> Result<(), String>;
    /// What its images hold, and the memory of their copies.
    fn usage(&self) -> (Serde<Usage>, u64);
    /// The guest exits when the host closes the bridge after this.
    fn release(&self) -> Serde<Report>;
}

/// The loader that the new one replaces.
#[interface(name = "unmoor.Predecessor")]
pub(crate) trait Predecessor {
    fn make_way(&mut self);
}

#[derive(Value)]
pub(crate) struct LoadRequest {
    pub id: LoaderId,
    pub label: String,
    pub is_shared: bool,
    pub files: Vec<OpenFile>,
    /// Each gets a loader with that id.
    pub ancestors: Vec<(LoaderId, OpenFile)>,
    pub settings: Serde<Settings>,
    pub host: Handle<dyn HostServices>,
}

/// A connector that the host has trusted.
#[derive(Value)]
pub(crate) struct OpenFile {
    pub file: File,
    pub path: PathBuf,
    pub description: Serde<Option<Description>>,
    pub reading: Serde<Reading>,
    /// The [`GuestCopy`](crate::host::sys::GuestCopy) to load it from.
    pub lent: Option<File>,
}

#[derive(Value)]
pub(crate) struct Loaded {
    pub process: u32,
    /// Without their paths, which need not be text.
    pub connectors: Serde<Vec<ConnectorInfo>>,
}

#[derive(Value)]
pub(crate) struct LoadFailure {
    pub path: PathBuf,
    pub message: String,
}

/// The host's one message on the leash. It comes with the guest's control, and the host's standard input.
#[derive(Serialize, Deserialize)]
pub(crate) struct Briefing {
    pub host: u32,
    pub memory_limit: Option<u64>,
}

/// The warden's one message, when no process below it is left.
#[derive(Serialize, Deserialize)]
pub(crate) struct Obituary {
    /// The guest's, as `wait` gives it.
    pub status: i32,
    pub has_passed_limit: bool,
    pub peak_bytes: u64,
    pub cpu_seconds: f64,
}
