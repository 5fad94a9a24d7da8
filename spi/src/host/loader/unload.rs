//! One attempt to unload a loader whose hooks have run: prove, finalise, audit, close, confirm, sweep.

use std::thread;
use std::time::{Duration, Instant};

use super::record::{LoaderRecord, State};
use super::resources::Resources;
use crate::host::base::counter::Note;
use crate::host::base::proof::Audited;
use crate::host::base::{Outcome, Report, Reset, Root, RootKind, Settings, Usage, proof};
use crate::host::instance::Instance;
use crate::host::sys;
use crate::panic::note;

/// A retired thread has only to leave, which it is given time for even when a pinned loader is looked at.
const RETIRED_THREADS_GRACE: Duration = Duration::from_millis(500);

/// How long one attempt waits.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    /// For threads and loans to go.
    pub grace: Duration,
    pub finalisers: Duration,
}

impl Patience {
    /// For another look at a pinned loader, while other loaders wait for theirs.
    pub const BRIEF: Self = Self {
        grace: Duration::ZERO,
        finalisers: Duration::from_millis(500),
    };

    pub fn of(settings: &Settings) -> Self {
        Self {
            grace: settings.grace,
            finalisers: settings.hook_timeout,
        }
    }
}

/// Unmaps and sweeps if that is provably safe. Can be tried again after a `Pinned` report.
pub(super) fn unload(loader: &LoaderRecord, resources: &mut Resources, patience: Patience) -> Report {
    let mut grace = patience.grace;
    if !loader.gate.is_shut() {
        // A thread that outlives the hooks may yet be the first to use a static.
        while !prove(loader, resources, after(grace)) {
            if !loader.has_scheduled_hooks() {
                return pin(loader, roots(loader, resources));
            }
            resources.hooks.run_scheduled(&loader.hook_subject());
        }
        // SAFETY: that was the proof.
        unsafe { finalise(loader, resources, patience.finalisers) };
        if resources.has_threads() {
            grace = grace.max(RETIRED_THREADS_GRACE);
        }
    }

    // Finalisers are code like any other, and may have made a static or a root.
    if !resources.mapped.is_empty() {
        let has_settled = wait_until(after(grace), || {
            if loader.has_scheduled_hooks() && resources.is_idle() {
                resources.hooks.run_scheduled(&loader.hook_subject());
            }
            // SAFETY: the proof and the finalisers came above, in this try or an earlier one.
            unsafe { resources.retire_threads() && !loader.has_scheduled_hooks() }
        });
        if !has_settled || resources.has_passive_root() {
            return pin(loader, roots(loader, resources));
        }
        // A ring that is really another job's may well close within the grace.
        let mut rings = Vec::new();
        let has_no_ring = wait_until(after(grace), || {
            rings = resources.open_rings();
            rings.is_empty()
        });
        if !has_no_ring {
            return pin(loader, rings);
        }
        resources.note_effects();
        // SAFETY: nothing can reach the images, and that was the audit.
        resources.closed = resources
            .mapped
            .drain(..)
            .map(|image| unsafe { image.close() })
            .collect();
    }

    // The kernel has the last word.
    let lingering: Vec<_> = resources.closed.iter().filter_map(sys::Closed::root).collect();
    if !lingering.is_empty() {
        return pin(loader, lingering);
    }

    let unswept_bytes = resources.closed.iter().map(sys::Closed::unswept_bytes).sum();
    let needs_sweep_all = resources.closed.iter().any(sys::Closed::needs_sweep_all);
    let report = loader.new_report(Outcome::Unloaded);
    // SAFETY: the kernel has just confirmed it.
    let (swept, resets) = unsafe { sweep(loader, resources) };
    *loader.state.locked() = State::Unloaded;
    loader.host.loaders.locked().remove(&loader.id);
    let retired = std::mem::take(&mut resources.retired);
    Report {
        swept,
        resets,
        unswept_bytes,
        needs_sweep_all,
        retired,
        effects: resources.effects.clone(),
        ..report
    }
}

/// A loader's images, which are not idle while a static has yet to be dropped.
struct Images<'a>(&'a LoaderRecord, &'a Resources);

impl Audited for Images<'_> {
    fn is_idle(&self) -> bool {
        self.1.is_idle() && !self.0.has_scheduled_hooks()
    }

    fn has_passive_root(&self) -> bool {
        self.1.has_passive_root()
    }

    fn disarm(&self) -> bool {
        self.1.mapped.iter().all(sys::Image::disarm)
    }
}

/// Whether nothing can reach the images. If so the gate is shut, and threads that are left are frozen.
///
/// It gives up as soon as a hook is scheduled.
fn prove(loader: &LoaderRecord, resources: &Resources, deadline: Instant) -> bool {
    let images = &Images(loader, resources);
    let holds = &loader.counter.holds;
    let gate = &loader.gate;
    let wait = |step: &dyn Fn() -> bool| {
        let mut has_passed = false;
        wait_until(deadline, || {
            has_passed = step();
            has_passed || loader.has_scheduled_hooks()
        });
        has_passed
    };
    if !resources.may_retire_threads() {
        return proof::is_unreachable(images, holds, gate, wait);
    }
    // Threads are disturbed only when they are all that is left, and are frozen only for one try.
    let try_once = || {
        let is_proved = holds.vacancy().is_some()
            && !resources.has_passive_root()
            && resources.freeze_threads()
            && proof::is_unreachable(images, holds, gate, |step| step());
        if !is_proved {
            for image in &resources.mapped {
                image.thaw_threads();
            }
        }
        is_proved
    };
    !resources.is_pinned_for_good() && wait(&try_once)
}

/// # Safety
///
/// No lease, loan, thread, hook, handler or destructor can reach the images.
unsafe fn finalise(loader: &LoaderRecord, resources: &mut Resources, timeout: Duration) {
    for instance in resources.instances.iter() {
        instance.revoke_sibling_handles();
    }
    // SAFETY: the caller's promise, and the thread that runs them is a root until it has.
    let (finalisers, flush) = unsafe {
        (
            resources
                .mapped
                .iter()
                .map(|image| image.finaliser())
                .collect::<Vec<_>>(),
            resources.flusher(),
        )
    };
    let run = || {
        // A connector may use a library that was loaded before it.
        for finaliser in finalisers.into_iter().rev() {
            finaliser();
        }
        flush();
    };
    let (detail, advice) = if resources.has_threads() {
        let detail = "a finaliser has not returned, and may be waiting for an idle thread that was to be retired";
        (detail, "stop that thread in a release hook")
    } else if resources.mapped.iter().all(sys::Image::ends_at_once) {
        return run();
    } else {
        (
            "a finaliser, an `atexit` function or the last write to standard output has not returned",
            "bound its waits",
        )
    };
    let root = Root::new(RootKind::Hook, &loader.connectors.names(), detail, advice);
    resources.hooks.within(timeout, "unmoor-finalise", run, root);
}

/// The caller has the loader's resources.
pub(super) fn pin(loader: &LoaderRecord, roots: Vec<Root>) -> Report {
    *loader.state.locked() = State::Pinned {
        roots: roots.clone(),
        resources: None,
    };
    Report {
        roots,
        ..loader.new_report(Outcome::Pinned)
    }
}

fn roots(loader: &LoaderRecord, resources: &Resources) -> Vec<Root> {
    let names = loader.connectors.names();
    let mut roots = resources.roots();
    roots.extend(loader.counter.holds.loans(|note| loan_root(note, &names)));
    if roots.is_empty() {
        let detail =
            "a destructor, a waker, a signal or fork handler, or a thread was still running when the release looked";
        roots.push(Root::new(
            RootKind::Callback,
            &names,
            detail,
            "keep those short; the loader unloads when it ends",
        ));
    }
    roots
}

fn loan_root(note: &Note, lenders: &str) -> Root {
    let Note::Object { origin, holder, .. } = note else {
        let detail = format!("{} is pinned", note.status().what);
        return Root::new(RootKind::Child, lenders, detail, "remove that loader's roots");
    };
    let holder = holder.as_ref().map_or("the host".to_owned(), |image| {
        format!("`{}` (loader {})", image.connector, image.loader)
    });
    let detail = format!(
        "a `{}`, made at {}, is still held by {holder}",
        origin.interface, origin.made_at
    );
    let owner = origin.owner.as_ref().map_or("", |owner| &owner.connector);
    Root::new(RootKind::Loan, owner, detail, "take it back in a release hook")
}

/// # Safety
///
/// Every image of the loader is closed, and has no root.
unsafe fn sweep(loader: &LoaderRecord, resources: &mut Resources) -> (Usage, Vec<Reset>) {
    loader.meters.locked().clear();
    resources.hooks.join();
    let mut usages = Vec::new();
    let mut copies = Vec::new();
    for (instance, image) in resources.instances.drain(..).zip(resources.closed.drain(..)) {
        let will_reset = image.will_reset();
        // SAFETY: the caller's promise.
        let (usage, copy) = unsafe { sweep_image(loader, &instance, image) };
        usages.push(usage);
        copies.push((instance.content.clone(), copy, will_reset));
    }

    // Only now may another job have one, since each sweep may still have used the others.
    let mut resets = Vec::new();
    for (content, copy, will_reset) in copies {
        let is_kept = loader.host.files.put(content.clone(), copy);
        let obstacle = match will_reset {
            None => continue,
            Some(Ok(())) if is_kept => None,
            Some(Ok(())) => Some("its file has been replaced, or there is no room to keep it".to_owned()),
            Some(Err(obstacle)) => Some(obstacle),
        };
        resets.push(Reset {
            connector: content.manifest.name.clone(),
            obstacle,
        });
    }
    (usages.into_iter().sum(), resets)
}

/// # Safety
///
/// As for [`sweep`].
unsafe fn sweep_image(loader: &LoaderRecord, instance: &Instance, image: sys::Closed) -> (Usage, sys::PrivateCopy) {
    let handles = instance.foreign_handles();
    loader.unmapped.locked().push(image.unmapped_ranges());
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
    (Usage { handles, ..swept }, copy)
}

/// Settings may be as long as `Duration::MAX`, which no `Instant` can add.
pub(super) fn after(time: Duration) -> Instant {
    Instant::now() + time.min(Duration::from_secs(u32::MAX.into()))
}

/// Polls, since the kernel tells nobody when a detached thread is gone.
fn wait_until(deadline: Instant, mut is_done: impl FnMut() -> bool) -> bool {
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
