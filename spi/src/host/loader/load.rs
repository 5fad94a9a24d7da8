//! Making a loader.

use std::collections::VecDeque;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::record::{HostState, LoaderRecord, State};
use super::resources::Resources;
use super::{pinned, release};
use crate::LoaderId;
use crate::host::base::counter::{Counter, Hold, Note};
use crate::host::base::{LoadError, Outcome};
use crate::host::files::Trusted;
use crate::host::instance::{self, Connector, HandOver, Instance, Linked, LogSink};
use crate::host::sys;

pub(crate) struct Request {
    pub id: LoaderId,
    pub label: String,
    pub is_shared: bool,
    pub files: Vec<Trusted>,
    /// The caller has a lease on each.
    pub parents: Vec<Arc<LoaderRecord>>,
    pub from_predecessor: HandOver,
}

impl Request {
    /// For a job's loader, with no parent and no predecessor.
    pub fn new(id: LoaderId, label: String, files: Vec<Trusted>) -> Self {
        Self {
            id,
            label,
            is_shared: false,
            files,
            parents: Vec::new(),
            from_predecessor: HandOver::default(),
        }
    }
}

/// A new loader in this process, and its first lease. `make_way` is called before any of its code runs.
#[track_caller]
pub(crate) fn load_here(
    host: &Arc<HostState>,
    request: Request,
    make_way: Option<impl FnOnce()>,
) -> Result<(Arc<LoaderRecord>, Hold), LoadError> {
    let Request {
        id,
        label,
        is_shared,
        files,
        parents,
        from_predecessor,
    } = request;
    let files = plugin_set(files)?;
    for file in files.iter() {
        pinned::admit(host, &file.content)?;
    }
    // Everything that can be refused is, before any code runs.
    let copies = files
        .iter()
        .map(|file| file.copy(&host.files))
        .collect::<Result<Vec<_>, _>>()?;

    let taken_at = Location::caller();
    let child = |parent: &Arc<LoaderRecord>| {
        parent
            .counter
            .lease(Note::Child {
                label: label.clone(),
                taken_at,
            })
            .ok()
    };
    let mut resources = Resources::under(parents.iter().filter_map(child).collect(), taken_at);
    // A shared loader is released so that its memory comes back, or because its file has been replaced.
    let wants_reset = !is_shared;
    let logs = LogSink::new(&label, is_shared);
    let user = format!("{} `{label}`", if is_shared { "loader" } else { "job" });
    let (counter, lease) = Counter::new(Note::Lease(taken_at));
    let loader = LoaderRecord::new(host, id, label, parents, counter.clone(), from_predecessor);

    let mut connectors = Vec::new();
    // A predecessor makes way only for files that all link.
    let ahead = if make_way.is_some() { files.len() } else { 0 };
    let mut unmapped = files.iter().zip(copies);
    let mut map_next = |count, resources: &mut Resources| -> Result<Vec<Linked>, (_, String)> {
        let mut linked = Vec::new();
        for (file, copy) in unmapped.by_ref().take(count) {
            let instance = Instance::new(file.content.clone(), loader.common.clone(), logs.for_image());
            let opened = copy.open(instance::link(&instance), loader.gate.clone(), wants_reset);
            let entered = opened.and_then(|image| enter(&loader, &user, &instance, image, resources));
            linked.push(entered.map_err(|message| (file, message))?);
        }
        Ok(linked)
    };
    let open_all = || {
        let mut linked = VecDeque::from(map_next(ahead, &mut resources)?);
        if let Some(make_way) = make_way {
            make_way();
        }
        for file in files.iter() {
            linked.extend(map_next(1, &mut resources)?);
            let next = linked.pop_front().expect("each file has been linked by its turn");
            start(next, &mut resources, &mut connectors, host.settings.init_timeout)
                .map_err(|message| (file, message))?;
        }
        Ok(())
    };
    let opened = open_all();
    loader.connectors.set(connectors);
    *loader.state.locked() = State::Live(resources);
    let released = loader.clone();
    counter.on_last_lease(move |last, manner| release::start(released, last, manner));

    match opened {
        Ok(()) => Ok((loader, lease)),
        Err((file, message)) => {
            let connector = file.manifest().name.clone();
            let path = file.path().to_owned();
            let report = Box::new(lease.release().unwrap_or_else(|| loader.new_report(Outcome::InUse)));
            Err(LoadError::Failed {
                connector,
                path,
                message,
                report,
            })
        }
    }
}

/// Sorts by name, so that nothing depends on the order in which they were given. The connectors in Rust come last, since
/// they may use the others' symbols.
pub(super) fn plugin_set(mut files: Vec<Trusted>) -> Result<Vec<Trusted>, LoadError> {
    files.sort_by(|a, b| a.manifest().name.cmp(&b.manifest().name));
    files.dedup_by(|a, b| {
        let is_same_file = a.path() == b.path() || a.revision() == b.revision() && cfg!(unix);
        is_same_file && a.spec().description == b.spec().description
    });
    let namesakes = files
        .array_windows()
        .find(|[a, b]| a.manifest().name == b.manifest().name);
    if let Some(pair) = namesakes {
        return Err(LoadError::Duplicate {
            connector: pair[0].manifest().name.clone(),
            paths: pair.each_ref().map(|file| file.path().to_owned()),
        });
    }
    files.sort_by_key(|file| file.manifest().is_rust());
    Ok(files)
}

/// Makes an image one of the loader's, which runs none of its code. A crash in it is put down to `user`.
fn enter(
    loader: &LoaderRecord,
    user: &str,
    instance: &Arc<Instance>,
    image: sys::Image,
    resources: &mut Resources,
) -> Result<Linked, String> {
    image.set_user(user);
    let linked = Linked::new(&image, instance);
    loader.meters.locked().push((instance.clone(), image.meter()));
    resources.add(instance.clone(), image);
    linked
}

/// Starts the first image that is not a connector yet. It records each step, so that the release after a failure undoes just those.
fn start(
    linked: Linked,
    resources: &mut Resources,
    connectors: &mut Vec<Connector>,
    timeout: Duration,
) -> Result<(), String> {
    let instance = &resources.instances[connectors.len()];
    let image = &resources.mapped[connectors.len()];
    resources
        .hooks
        .construct(&instance.content.manifest.name, image, timeout)?;
    let connector = linked.discover(image, instance)?;
    let started = resources.hooks.init(&connector, timeout);
    connectors.push(connector);
    started
}
