//! The release of a loader, from its last lease to its report.

use std::sync::Arc;
use std::time::Duration;

use super::pinned;
use super::record::{LoaderRecord, State};
use super::resources::Resources;
use super::unload::{Patience, pin, unload};
use crate::host::base::counter::{Hold, Manner, Note};
use crate::host::base::holds::LastLease;
use crate::host::base::isolation::is_guest;
use crate::host::base::{Outcome, Report, Root, RootKind};
use crate::host::instance::Connector;
use crate::host::sys;
use crate::panic::note;

/// Has the loader released, and returns its report if that was on this thread.
pub(super) fn start(loader: Arc<LoaderRecord>, last: LastLease, manner: Manner) -> Option<Report> {
    let host = loader.host.clone();
    let contents: Vec<_> = loader
        .connectors
        .all()
        .iter()
        .map(|connector| connector.content.id)
        .collect();
    host.ending.add(loader.id, contents.clone());
    if manner == Manner::OnThisThread {
        return Some(release(&loader, last));
    }
    host.ending
        .run_in_background(contents, host.settings.max_release_threads, move || {
            drop(release(&loader, last))
        });
    None
}

/// Runs the hooks, and unloads the images or leaves them pinned.
fn release(loader: &Arc<LoaderRecord>, _: LastLease) -> Report {
    let before = std::mem::replace(&mut *loader.state.locked(), State::Releasing);
    let State::Live(mut resources) = before else {
        return abandon(loader);
    };
    let host = &loader.host;
    let settings = &loader.host.settings;
    if settings.run_hooks {
        resources.hooks.run_all(&loader.hook_subject());
    }

    let stays = match sys::CANNOT_UNLOAD {
        None if settings.keep_mapped => Some((
            "the host's settings keep images mapped",
            "turn `keep_mapped` off to unload them",
        )),
        reason => reason,
    };
    let mut patience = Patience::of(settings);
    // A guest is about to exit, so it does not wait for what nobody expects to end.
    if is_guest() && is_hopeless(loader, &resources) {
        patience.grace = Duration::ZERO;
    }
    let report = match stays {
        Some((why, advice)) => pin(
            loader,
            vec![Root::new(RootKind::Policy, &loader.connectors.names(), why, advice)],
        ),
        None => unload(loader, &mut resources, patience),
    };
    if report.outcome == Outcome::Pinned && !loader.gate.is_shut() {
        flush(loader, &mut resources);
    }
    resources.note_effects();
    let report = Report {
        hooks: resources.hooks.take_reports(),
        effects: resources.effects.clone(),
        needs_isolation: cfg!(unmoor_isolates) && resources.is_pinned_for_good(),
        ..report
    };

    // Observers hear of a child before its parent's release can start, and by the time a waiter
    // wakes, the child's lease on that parent is gone.
    let leases = swap_parent_leases_for_loans(loader, &mut resources, report.outcome);
    if stays.is_some() {
        // The images' code may run for ever, so all that it refers to has to stay.
        host.loaders.locked().remove(&loader.id);
        std::mem::forget((resources, loader.clone()));
        host.ending.remove(loader.id);
        host.announce(&report);
    } else if report.outcome == Outcome::Pinned {
        note!(WARN, "host::release", loader = loader.label, "{report}");
        pinned::list(loader);
        host.ending.remove(loader.id);
        host.announce(&report);
        pinned::watch_over(loader, resources);
    } else {
        host.ending.remove(loader.id);
        host.announce(&report);
    }
    drop(leases);
    loader.report.publish(report.clone());
    report
}

fn is_hopeless(loader: &LoaderRecord, resources: &Resources) -> bool {
    let needs_process = |connector: &Connector| connector.content.manifest.needs_process;
    let are_pinned_children = loader.counter.holds.loans(|note| matches!(note, Note::Child { .. }));
    resources.is_pinned_for_good()
        || are_pinned_children.contains(&true)
        || loader.connectors.all().iter().any(needs_process)
}

/// A pinned loader may never be finalised, and what it has printed should not wait for that.
fn flush(loader: &LoaderRecord, resources: &mut Resources) {
    let detail = "what it has printed could not be written yet";
    let root = Root::new(
        RootKind::Hook,
        &loader.connectors.names(),
        detail,
        "have its standard output read",
    );
    // SAFETY: the thread that runs it is a root until it has.
    let work = unsafe { resources.flusher() };
    resources
        .hooks
        .within(Patience::BRIEF.finalisers, "unmoor-flush", work, root);
}

/// For a loader whose resources a fork has lost.
fn abandon(loader: &LoaderRecord) -> Report {
    let report = pin(loader, vec![Root::lost_in_fork(&loader.connectors.names())]);
    loader.host.ending.remove(loader.id);
    loader.host.announce(&report);
    loader.report.publish(report.clone());
    report
}

/// A pinned child must keep its parents mapped, but need not hold up their hooks.
fn swap_parent_leases_for_loans(loader: &LoaderRecord, resources: &mut Resources, outcome: Outcome) -> Vec<Hold> {
    let note = || Note::Child {
        label: loader.label.clone(),
        taken_at: resources.loaded_at,
    };
    let loans = match outcome {
        Outcome::Pinned => loader
            .parents
            .iter()
            .filter_map(|parent| parent.counter.lend(note()).ok())
            .collect(),
        _ => Vec::new(),
    };
    std::mem::replace(&mut resources.parents, loans)
}
