//! One attempt to unload a loader whose hooks have run: prove, finalise, audit, close, confirm, sweep.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::hooks::{self, HookThread};
use super::record::{LoaderRecord, State};
use super::resources::Resources;
use crate::host::base::counter::Note;
use crate::host::base::proof::Audited;
use crate::host::base::{Outcome, Report, Root, RootKind, Usage, proof};
use crate::host::instance::Instance;
use crate::host::sys;
use crate::panic::note;

/// A retired thread has only to leave, which it is given time for even when a pinned loader is looked at.
const RETIRED_THREADS_GRACE: Duration = Duration::from_millis(500);

/// Unmaps and sweeps if that is provably safe. Can be tried again after a `Pinned` report.
pub(super) fn unload(loader: &LoaderRecord, resources: &mut Resources, grace: Duration) -> Report {
    let mut deadline = after(grace);
    if !loader.gate.is_shut() {
        if !prove(loader, resources, deadline) {
            return pin(loader, roots(loader, resources));
        }
        // SAFETY: that was the proof.
        unsafe { finalise(loader, resources) };
        deadline = after(grace.max(RETIRED_THREADS_GRACE * u32::from(resources.has_threads())));
    }

    // Finalisers are code like any other, and may have made a root.
    if !resources.mapped.is_empty() {
        // SAFETY: both happened above, in this try or an earlier one.
        if !wait_until(deadline, &|| unsafe { resources.retire_threads() }) || resources.has_passive_root() {
            return pin(loader, roots(loader, resources));
        }
        resources.note_effects();
        // SAFETY: nothing can reach the images, and that was the audit.
        resources.closed = resources.mapped.drain(..).map(|image| unsafe { image.close() }).collect();
    }

    // The kernel has the last word.
    let lingering: Vec<_> = resources.closed.iter().filter_map(sys::Closed::root).collect();
    if !lingering.is_empty() {
        return pin(loader, lingering);
    }

    // SAFETY: the kernel has just confirmed it.
    let swept = unsafe { sweep(loader, resources) };
    *loader.state.locked() = State::Unloaded;
    loader.host.loaders.locked().remove(&loader.id);
    Report { swept, effects: resources.effects.clone(), ..loader.new_report(Outcome::Unloaded) }
}

/// Whether nothing can reach the images. If so the gate is shut, and threads that are left are frozen.
fn prove(loader: &LoaderRecord, resources: &Resources, deadline: Instant) -> bool {
    let (holds, gate) = (&loader.counter.holds, &loader.gate);
    if !resources.may_retire_threads() {
        return proof::is_unreachable(resources, holds, gate, |step| wait_until(deadline, step));
    }
    // Threads are disturbed only when they are all that is left, and are frozen only for one try.
    let try_once = || {
        let is_proved = holds.vacancy().is_some()
            && !resources.has_passive_root()
            && resources.freeze_threads()
            && proof::is_unreachable(resources, holds, gate, |step| step());
        if !is_proved {
            resources.mapped.iter().for_each(sys::Image::thaw_threads);
        }
        is_proved
    };
    !resources.is_pinned_for_good() && wait_until(deadline, &try_once)
}

/// # Safety
///
/// No lease, loan, thread, hook, handler or destructor can reach the images.
unsafe fn finalise(loader: &LoaderRecord, resources: &mut Resources) {
    resources.instances.iter().for_each(|instance| instance.revoke_sibling_handles());
    // SAFETY: the caller's promise, and the thread that runs them is a root until it has.
    let finalisers: Vec<_> = resources.mapped.iter().map(|image| unsafe { image.finaliser() }).collect();
    let run = || finalisers.into_iter().for_each(|finaliser| finaliser());
    if resources.has_threads() {
        hooks::finalise(&loader.connectors.names(), run, loader.host.settings.hook_timeout, &mut resources.hooks);
    } else {
        run();
    }
}

/// The caller has the loader's resources.
pub(super) fn pin(loader: &LoaderRecord, roots: Vec<Root>) -> Report {
    *loader.state.locked() = State::Pinned { roots: roots.clone(), resources: None };
    Report { roots, ..loader.new_report(Outcome::Pinned) }
}

fn roots(loader: &LoaderRecord, resources: &Resources) -> Vec<Root> {
    let names = loader.connectors.names();
    let mut roots = resources.roots();
    roots.extend(loader.counter.holds.loans(|note| loan_root(note, &names)));
    if roots.is_empty() {
        let detail =
            "a destructor, a waker, a signal or fork handler, or a thread was still running when the release looked";
        roots.push(Root::new(RootKind::Callback, &names, detail, "keep those short; the loader unloads when it ends"));
    }
    roots
}

fn loan_root(note: &Note, lenders: &str) -> Root {
    let Note::Object { origin, holder, .. } = note else {
        let detail = format!("{} is pinned", note.status().what);
        return Root::new(RootKind::Child, lenders, detail, "remove that loader's roots");
    };
    let holder = holder
        .as_ref()
        .map_or("the host".to_owned(), |image| format!("`{}` (loader {})", image.connector, image.loader));
    let detail = format!("a `{}`, made at {}, is still held by {holder}", origin.interface, origin.made_at);
    let owner = origin.owner.as_ref().map_or("", |owner| &owner.connector);
    Root::new(RootKind::Loan, owner, detail, "take it back in a release hook")
}

/// # Safety
///
/// Every image of the loader is gone.
unsafe fn sweep(loader: &LoaderRecord, resources: &mut Resources) -> Usage {
    let host = &loader.host;
    loader.meters.locked().clear();
    resources.hooks.drain(..).for_each(HookThread::join);
    let sweep = |(instance, image): (Arc<Instance>, sys::Closed)| {
        let handles = instance.foreign_handles();
        loader.remains.locked().push(image.remains());
        // SAFETY: the caller's promise.
        let (swept, copy) = unsafe {
            instance.sweep_handles();
            image.sweep()
        };
        if let calls @ 1.. = instance.awaited_calls() {
            let connector = &instance.content.manifest.name;
            note!(
                WARN,
                "host::release",
                loader = loader.label,
                "`{connector}` left {calls} awaited calls, whose futures leak: drop its tasks in a release hook"
            );
        }
        instance.logs.close();
        host.files.put(instance.content.clone(), copy);
        Usage { handles, ..swept }
    };
    resources.instances.drain(..).zip(resources.closed.drain(..)).map(sweep).sum()
}

/// Settings may be as long as `Duration::MAX`, which no `Instant` can add.
pub(super) fn after(time: Duration) -> Instant {
    Instant::now() + time.min(Duration::from_secs(u32::MAX.into()))
}

/// Polls, since the kernel tells nobody when a detached thread is gone.
fn wait_until(deadline: Instant, is_done: &dyn Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        let now = Instant::now();
        if now >= deadline {
            return false;
        }
        // A joined thread is gone within microseconds, and a sleep would take a hundred.
        match now - start {
            waited if waited < Duration::from_micros(200) => thread::yield_now(),
            waited => thread::sleep((waited / 4).min(Duration::from_millis(10))),
        }
    }
    true
}
