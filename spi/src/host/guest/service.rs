//! What a guest does for its host.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::family::Family;
use crate::fork::Mutex;
use crate::host::base::{ConnectorInfo, ConnectorSpec, LoadError, Outcome, Report, Usage};
use crate::host::files::Trusted;
use crate::host::instance::outside;
use crate::host::isolation::program;
use crate::host::isolation::protocol::{Guest, LoadFailure, LoadRequest, Loaded, OpenFile, Predecessor};
use crate::host::loader::{HostState, LoaderRecord, Request};
use crate::interface::bridge::{Bridge, Kind, Peer, Ticket};
use crate::{LoaderId, LookupError, Serde};

pub struct Service {
    peer: Arc<Peer>,
    /// From the end of the load to the release.
    family: Mutex<Option<Family>>,
    is_pinned: Arc<AtomicBool>,
}

impl Service {
    /// The release sets `is_pinned` if an image is still mapped after it.
    pub fn new(peer: Arc<Peer>, is_pinned: Arc<AtomicBool>) -> Self {
        let family = Mutex::default();
        Self {
            peer,
            family,
            is_pinned,
        }
    }

    fn loader(&self) -> Arc<LoaderRecord> {
        let loader = self.family.locked().as_ref().and_then(Family::loader);
        loader.expect("the host has a lease")
    }
}

impl Guest for Service {
    fn load(&self, request: LoadRequest, predecessor: &mut dyn Predecessor) -> Result<Loaded, LoadFailure> {
        outside::connect(request.host);
        let files = request.files.into_iter().map(trusted).collect::<Result<_, _>>()?;
        let ancestors = request.ancestors.into_iter().map(|(id, file)| Ok((id, trusted(file)?)));
        let ancestors = ancestors.collect::<Result<_, LoadError>>()?;

        let mut job = Request::new(request.id, request.label, files);
        job.is_shared = request.is_shared;
        let mut family = Family::new(Arc::new(HostState::new(request.settings.0)), &job);
        let loaded = family.load(job, ancestors, &mut || predecessor.make_way());
        *self.family.locked() = Some(family);
        loaded?;
        let connectors = self.loader().connector_infos();
        Ok(Loaded {
            process: std::process::id(),
            connectors: Serde(connectors.into_iter().map(with_plain_paths).collect()),
        })
    }

    fn make(&self, connector: Option<&str>, bridge: usize) -> Result<Ticket, Serde<LookupError>> {
        // SAFETY: the host is this program, and has a lease. The object has been compared with that interface.
        unsafe {
            let bridge = program::at_offset::<Bridge>(bridge);
            let object = self.loader().connectors.make(connector, bridge.name, bridge.describe)?;
            let exported = self.peer.export(object, Kind::handle(bridge));
            Ok(exported.unwrap_or_else(|message| std::panic::resume_unwind(Box::new(message))))
        }
    }

    fn exercise(&self) -> Result<(), String> {
        // SAFETY: the host has a lease.
        unsafe { self.loader().connectors.exercise() }
    }

    fn usage(&self) -> (Serde<Usage>, u64) {
        let family = self.family.locked();
        let statuses: Vec<_> = family.iter().flat_map(Family::loaders).map(|it| it.status()).collect();
        let usage = statuses.iter().map(|status| status.usage).sum();
        (Serde(usage), statuses.iter().map(|status| status.copy_bytes).sum())
    }

    fn release(&self) -> Serde<Report> {
        let family = self.family.locked().take();
        let mut all = Report::new(LoaderId::HOST, String::new(), Outcome::Unloaded);
        for report in family.map(Family::release).unwrap_or_default() {
            self.is_pinned
                .fetch_or(report.outcome != Outcome::Unloaded, Ordering::SeqCst);
            all.hooks.extend(report.hooks);
            all.retired.extend(report.retired);
            all.swept = [all.swept, report.swept].into_iter().sum();
        }
        Serde(all)
    }
}

fn trusted(open: OpenFile) -> Result<Trusted, LoadError> {
    let spec = ConnectorSpec {
        path: open.path,
        description: open.description.0,
    };
    Trusted::of_hosts(spec, &open.file, open.reading.0, open.lent)
}

/// Only text crosses by serde. The host knows the connector's own path.
fn with_plain_paths(mut info: ConnectorInfo) -> ConnectorInfo {
    info.path = PathBuf::new();
    for library in &mut info.libraries {
        library.path = library.path.to_string_lossy().into_owned().into();
    }
    info
}

impl From<LoadError> for LoadFailure {
    fn from(error: LoadError) -> Self {
        let (path, message) = match error {
            LoadError::Failed { path, message, .. } => (path, message),
            LoadError::Refused { path, reason } => (path, format!("it {reason}")),
            other => (PathBuf::new(), other.to_string()),
        };
        Self { path, message }
    }
}
