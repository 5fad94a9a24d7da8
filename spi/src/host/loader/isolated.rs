//! The load and the release of a loader whose images are in a process of their own.

use std::panic::Location;
use std::sync::Arc;

use super::load::{Request, plugin_set};
use super::record::{HostState, LoaderRecord, State};
use crate::host::base::counter::{Counter, Hold, Manner, Note};
use crate::host::base::isolation::CANNOT_START;
use crate::host::base::{Crash, HookResult, Limits, LoadError, Outcome, Report, Root, RootKind};
use crate::host::files::Trusted;
use crate::host::instance::LogSink;
use crate::host::isolation::{Isolated, Order};
use crate::panic::note;

/// A new loader, and its first lease. `make_way` is called before any of its code runs.
///
/// The process loads `ancestors` for itself, and also the files of the request's parents.
#[track_caller]
pub(crate) fn load_isolated(
    host: &Arc<HostState>,
    request: Request,
    mut ancestors: Vec<Trusted>,
    limits: Limits,
    make_way: Option<impl FnOnce()>,
) -> Result<(Arc<LoaderRecord>, Hold), LoadError> {
    let files = plugin_set(request.files)?;
    for parent in &request.parents {
        ancestors.extend(files_of(host, parent)?);
    }
    let ancestors = plugin_set(ancestors)?;

    let logs = LogSink::new(&request.label, request.is_shared);
    let (counter, lease) = Counter::new(Note::Lease(Location::caller()));
    let loader = LoaderRecord::new(
        host,
        request.id,
        request.label,
        Vec::new(),
        counter.clone(),
        request.from_predecessor,
    );
    let order = Order {
        label: &loader.label,
        is_shared: request.is_shared,
        loader: &loader.common,
        files: &files,
        ancestors: &ancestors,
        cache: &host.files,
        logs,
        settings: &host.settings,
        limits,
    };
    let isolated = Isolated::start(&order).map_err(|error| {
        host.loaders.locked().remove(&loader.id);
        LoadError::Process(error)
    })?;
    let isolated = loader.isolated.get_or_init(|| isolated);
    let released = loader.clone();
    counter.on_last_lease(move |_, manner| start_release(released, manner));

    let loaded = isolated.load(order, make_way);
    let all = || files.iter().chain(&ancestors);
    // The guest has read each file by itself.
    let unchanged = all().try_for_each(Trusted::check_unchanged);
    let Err((path, message)) = loaded else {
        unchanged?;
        return Ok((loader, lease));
    };
    let report = Box::new(lease.release().unwrap_or_else(|| loader.new_report(Outcome::InUse)));
    unchanged?;
    if report.crash == Some(Crash::Exit(CANNOT_START)) {
        let why = "the system has refused it something, which it names on standard error";
        return Err(LoadError::Process(std::io::Error::other(why)));
    }
    let culprit = all().find(|file| file.path() == path);
    Err(LoadError::Failed {
        connector: culprit
            .map_or(isolated.names(), |file| &file.manifest().name)
            .to_owned(),
        path: culprit.unwrap_or(&files[0]).path().to_owned(),
        message,
        report,
    })
}

/// Those of a loader and of its ancestors, as their paths have them now.
fn files_of(host: &HostState, loader: &LoaderRecord) -> Result<Vec<Trusted>, LoadError> {
    if loader.isolated.get().is_some() {
        let why = "an isolated loader cannot be a parent: give its files to `Plan::with_ancestor`";
        return Err(LoadError::Process(std::io::Error::other(why)));
    }
    let loaders = std::iter::once(&loader.connectors).chain(&loader.ancestors);
    let connectors = loaders.flat_map(|connectors| connectors.all());
    connectors
        .map(|connector| Trusted::open(&connector.content.spec, &host.files, &host.settings))
        .collect()
}

fn start_release(loader: Arc<LoaderRecord>, manner: Manner) -> Option<Report> {
    if manner == Manner::OnThisThread {
        return Some(release(&loader));
    }
    // Each has threads already, and none should wait behind one that hangs.
    let host = loader.host.clone();
    host.ending
        .run_in_background(Vec::new(), usize::MAX, move || drop(release(&loader)));
    None
}

fn release(loader: &LoaderRecord) -> Report {
    *loader.state.locked() = State::Releasing;
    let isolated = loader.isolated.get().expect("its load has started a process");
    let had_ended = isolated.has_ended();
    let report = if isolated.is_inherited() {
        let detail = "its process belongs to the one that this was forked from";
        let roots = vec![Root::new(
            RootKind::Policy,
            isolated.names(),
            detail,
            "release it there",
        )];
        Report {
            roots,
            ..loader.new_report(Outcome::Pinned)
        }
    } else {
        let host = &loader.host;
        isolated.release(&host.settings, &host.files, loader.new_report(Outcome::Unloaded))
    };
    for hook in report.hooks.iter().filter(|hook| hook.result != HookResult::Ok) {
        note!(WARN, "host::hooks", loader = loader.label, "{hook}");
    }
    // No call has failed for it, so nobody may have heard.
    if !had_ended && let Some(crash) = &report.crash {
        note!(
            WARN,
            "host::release",
            loader = loader.label,
            "in its release, `{}` {crash}",
            isolated.names()
        );
    }
    *loader.state.locked() = State::Unloaded;
    loader.host.loaders.locked().remove(&loader.id);
    loader.host.announce(&report);
    loader.report.publish(report.clone());
    report
}
