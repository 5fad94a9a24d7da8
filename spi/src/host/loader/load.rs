//! Making a loader.

use std::panic::Location;
use std::sync::Arc;

use super::record::{HostState, LoaderRecord, State};
use super::resources::Resources;
use super::{hooks, pinned, release};
use crate::host::base::counter::{Counter, Hold, Note};
use crate::host::base::{LoadError, Outcome};
use crate::host::files::Trusted;
use crate::host::instance::{self, Connector, Instance, LogSink};
use crate::host::sys;

pub(crate) struct Request {
    pub label: String,
    pub is_shared: bool,
    pub files: Vec<Trusted>,
    /// The caller has a lease on each.
    pub parents: Vec<Arc<LoaderRecord>>,
}

/// A new loader, and its first lease.
#[track_caller]
pub(crate) fn load(host: &Arc<HostState>, request: Request) -> Result<(Arc<LoaderRecord>, Hold), LoadError> {
    let Request { label, is_shared, files, parents } = request;
    let files = plugin_set(files)?;
    files.iter().try_for_each(|file| pinned::admit(host, &file.content))?;
    // Everything that can be refused is, before any code runs.
    let copies = files.iter().map(|file| file.copy(&host.files)).collect::<Result<Vec<_>, _>>()?;

    let taken_at = Location::caller();
    let child = |parent: &Arc<LoaderRecord>| parent.counter.lease(Note::Child { label: label.clone(), taken_at }).ok();
    let mut resources = Resources::under(parents.iter().filter_map(child).collect(), taken_at);
    let logs = LogSink::new(&label, is_shared);
    let (counter, lease) = Counter::new(Note::Lease(taken_at));
    let loader = LoaderRecord::new(host, label, parents, counter.clone());

    let mut connectors = Vec::new();
    let opened = files.iter().zip(copies).try_for_each(|(file, copy)| {
        let (gate, ancestors) = (loader.gate.clone(), loader.ancestors.clone());
        let instance =
            Instance::new(file.content.clone(), loader.id, counter.clone(), gate, ancestors, logs.for_image());
        open(&loader, instance, copy, &mut resources, &mut connectors).map_err(|message| (file, message))
    });
    loader.connectors.set(connectors);
    *loader.state.locked() = State::Live(resources);
    let released = loader.clone();
    counter.on_last_lease(move |last, manner| release::start(released, last, manner));

    match opened {
        Ok(()) => Ok((loader, lease)),
        Err((file, message)) => {
            let (connector, path) = (file.manifest().name.clone(), file.path().to_owned());
            let report = Box::new(lease.release().unwrap_or_else(|| loader.new_report(Outcome::InUse)));
            Err(LoadError::Failed { connector, path, message, report })
        }
    }
}

/// Sorts by name, so that nothing depends on the order in which they were given.
fn plugin_set(mut files: Vec<Trusted>) -> Result<Vec<Trusted>, LoadError> {
    files.sort_by(|a, b| a.manifest().name.cmp(&b.manifest().name));
    files.dedup_by(|a, b| a.path() == b.path() || a.revision() == b.revision() && cfg!(unix));
    match files.array_windows().find(|[a, b]| a.manifest().name == b.manifest().name) {
        Some(pair) => Err(LoadError::Duplicate {
            connector: pair[0].manifest().name.clone(),
            paths: pair.each_ref().map(|file| file.path().to_owned()),
        }),
        None => Ok(files),
    }
}

/// Records each step as it succeeds, so that the release after a failure undoes just those.
fn open(
    loader: &LoaderRecord,
    instance: Arc<Instance>,
    copy: sys::PrivateCopy,
    resources: &mut Resources,
    connectors: &mut Vec<Connector>,
) -> Result<(), String> {
    let image = copy.open(instance::link(&instance), loader.gate.clone())?;
    loader.meters.locked().push((instance.clone(), image.meter()));
    let connector = Connector::discover(&image, instance.content.clone(), &instance::ADDITIONS)
        .inspect(|connector| instance.set_base(connector.address));
    resources.add(instance, image);
    connectors.push(connector?);
    hooks::init(&connectors[connectors.len() - 1], loader.host.settings.init_timeout, &mut resources.hooks)
}
