//! The release of a loader, from its last lease to its report.

use std::sync::Arc;

use super::record::{LoaderRecord, State};
use super::resources::Resources;
use super::unload::{pin, unload};
use super::{hooks, pinned};
use crate::host::base::counter::{Hold, Manner, Note};
use crate::host::base::holds::LastLease;
use crate::host::base::{Outcome, Report, Root, RootKind};
use crate::host::sys;
use crate::panic::note;

/// Has the loader released, and returns its report if that was on this thread.
pub(super) fn start(loader: Arc<LoaderRecord>, last: LastLease, manner: Manner) -> Option<Report> {
    let host = loader.host.clone();
    let contents: Vec<_> = loader.connectors.all().iter().map(|connector| connector.content.id).collect();
    host.ending.add(loader.id, contents.clone());
    if manner == Manner::OnThisThread {
        return Some(release(&loader, last));
    }
    host.ending.run_in_background(contents, host.settings.max_release_threads, move || drop(release(&loader, last)));
    None
}

/// Runs the hooks, and unloads the images or leaves them pinned.
fn release(loader: &Arc<LoaderRecord>, _: LastLease) -> Report {
    let before = std::mem::replace(&mut *loader.state.locked(), State::Releasing);
    let State::Live(mut resources) = before else { return abandon(loader) };
    let (host, settings) = (&loader.host, &loader.host.settings);
    let hooks = if settings.run_hooks {
        hooks::run(&loader.label, &loader.connectors, settings.hook_timeout, &mut resources.hooks)
    } else {
        Vec::new()
    };

    let stays = match sys::CANNOT_UNLOAD {
        None if settings.keep_mapped => {
            Some(("the host's settings keep images mapped", "turn `keep_mapped` off to unload them"))
        }
        reason => reason,
    };
    let report = match stays {
        Some((why, advice)) => pin(loader, vec![Root::new(RootKind::Policy, &loader.connectors.names(), why, advice)]),
        None => unload(loader, &mut resources, settings.grace),
    };
    resources.note_effects();
    let report = Report { hooks, effects: resources.effects.clone(), ..report };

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
    let note = || Note::Child { label: loader.label.clone(), taken_at: resources.loaded_at };
    let loans = match outcome {
        Outcome::Pinned => loader.parents.iter().filter_map(|parent| parent.counter.lend(note()).ok()).collect(),
        _ => Vec::new(),
    };
    std::mem::replace(&mut resources.parents, loans)
}
