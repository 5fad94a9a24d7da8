//! The release of a loader, from its last lease to the sweep.

use std::panic::Location;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::hooks::{self, HookThread};
use super::loader::{Core, Hold, Note};
use super::party::Party;
use super::sync::{Lock, Mutex};
use super::tenancy::LastLease;
use super::{Outcome, Report, Root, RootKind, Usage, sys};
use crate::panic::note;

/// What a loader has in the process.
pub(super) struct Remains {
    parties: Vec<Arc<Party>>,
    /// All images are in `mapped` until the proof, and all in `closed` after it.
    mapped: Vec<sys::Image>,
    closed: Vec<sys::Closed>,
    hooks: Vec<HookThread>,
    /// Leases until the hooks have run, and loans from then on.
    parents: Vec<Hold>,
    loaded_at: &'static Location<'static>,
}

/// Runs the hooks, and unloads the images or leaves them pinned.
pub(super) fn release(core: &Arc<Core>, _: LastLease) -> Report {
    let (host, settings) = (&core.host, &core.host.0.settings);
    let mut remains = core.remains.locked().take().expect("the first lease lasts until loading ends");
    let hooks = if settings.run_hooks { hooks::run(core, &mut remains.hooks) } else { Vec::new() };

    let stays = match sys::CANNOT_UNLOAD {
        None if settings.keep_mapped => {
            Some(("the host's settings keep images mapped", "turn `keep_mapped` off to unload them"))
        }
        reason => reason,
    };
    let report = match stays {
        Some((why, advice)) => pinned(core, vec![Root::new(RootKind::Policy, &core.names(), why, advice)]),
        None => remains.unload(core, settings.grace),
    };
    let report = Report { hooks, ..report };

    // Observers hear of a child before its parent's release can start, and by the time a waiter
    // wakes, the child's lease on that parent is gone.
    let leases = remains.swap_parent_leases_for_loans(core, report.outcome);
    if stays.is_some() {
        // The images' code may run for ever, so all that it refers to has to stay.
        host.0.loaders.locked().remove(&core.id);
        std::mem::forget((remains, core.clone()));
        host.announce(&report);
    } else if report.outcome == Outcome::Pinned {
        note!(WARN, loader = core.label, "{report}");
        host.announce(&report);
        host.0.pinned.add(core.clone(), remains);
    } else {
        host.announce(&report);
    }
    drop(leases);
    core.outbox.publish(report.clone());
    report
}

impl Remains {
    pub fn under(parents: Vec<Hold>, loaded_at: &'static Location<'static>) -> Self {
        Self { parties: Vec::new(), mapped: Vec::new(), closed: Vec::new(), hooks: Vec::new(), parents, loaded_at }
    }

    pub fn add(&mut self, party: Arc<Party>, image: sys::Image) {
        self.parties.push(party);
        self.mapped.push(image);
    }

    /// Unmaps and sweeps if that is provably safe. Can be tried again after a `Pinned` report.
    pub fn unload(&mut self, core: &Core, grace: Duration) -> Report {
        if !core.gate.is_shut() {
            // Audit. A pinned image stays whole, so nothing is disarmed before this passes.
            let deadline = Instant::now() + grace.min(Duration::from_secs(u32::MAX.into()));
            if !wait_until(deadline, || core.tenancy.vacancy().is_some() && self.is_still()) || self.is_tied() {
                return pinned(core, self.roots(core));
            }

            // Disarm what the process could still call, and audit again with nothing in flight.
            if !wait_until(deadline, || self.disarm(core)) {
                return pinned(core, self.roots(core));
            }

            self.parties.iter().for_each(|party| party.revoke_sibling_handles());
            // SAFETY: no lease, loan, thread, hook, handler or destructor can reach the images.
            self.closed = self.mapped.drain(..).map(|image| unsafe { image.close() }).collect();
        }

        // The kernel has the last word.
        let lingering: Vec<_> = self.closed.iter().filter_map(sys::Closed::root).collect();
        if !lingering.is_empty() {
            return pinned(core, lingering);
        }

        let swept = self.sweep(core);
        core.outbox.set_standing(Vec::new());
        core.host.0.loaders.locked().remove(&core.id);
        Report { swept, ..core.report(Outcome::Unloaded) }
    }

    /// Whether no later look could ever find it free.
    pub fn is_hopeless(&self) -> bool {
        self.mapped.iter().any(sys::Image::is_pinned_for_good)
    }

    /// Whether none of the images' own code is running.
    fn is_still(&self) -> bool {
        self.hooks.iter().all(|hook| hook.root().is_none()) && self.mapped.iter().all(sys::Image::is_still)
    }

    /// Whether something in the process depends on the images without running them.
    fn is_tied(&self) -> bool {
        self.mapped.iter().any(|image| !image.ties().is_empty())
    }

    fn disarm(&self, core: &Core) -> bool {
        let Some(vacancy) = core.tenancy.vacancy() else { return false };
        let is_free = || self.is_still() && !self.is_tied();
        // Handlers go last, so that an image that turns out to be pinned keeps them. One that
        // was running as it went may have done anything, hence the look after.
        let audit = || is_free() && self.mapped.iter().all(sys::Image::disarm) && is_free();
        core.gate.shut_if(audit, || core.tenancy.close(vacancy))
    }

    fn roots(&self, core: &Core) -> Vec<Root> {
        let mut roots: Vec<_> = self.hooks.iter().filter_map(HookThread::root).collect();
        roots.extend(self.mapped.iter().flat_map(|image| image.running().into_iter().chain(image.ties())));
        roots.extend(core.loan_roots());
        if roots.is_empty() {
            let detail = "a destructor, signal handler or thread was still running when the release looked";
            roots.push(Root::new(
                RootKind::Callback,
                &core.names(),
                detail,
                "keep those short; the loader unloads when it ends",
            ));
        }
        roots
    }

    fn sweep(&mut self, core: &Core) -> Usage {
        let shared = &core.host.0;
        core.meters.locked().clear();
        self.hooks.drain(..).for_each(HookThread::join);
        let sweep = |(party, image): (Arc<Party>, sys::Closed)| {
            let handles = party.foreign_handles();
            // SAFETY: the kernel has confirmed that every image of the loader is gone.
            let (swept, copy) = unsafe {
                party.sweep_handles();
                image.sweep()
            };
            party.journal.close();
            shared.shelf.put(party.content.clone(), copy, shared.settings.max_kept_bytes);
            Usage { handles, ..swept }
        };
        self.parties.drain(..).zip(self.closed.drain(..)).map(sweep).sum()
    }

    /// A pinned child must keep its parents mapped, but need not hold up their hooks.
    fn swap_parent_leases_for_loans(&mut self, core: &Core, outcome: Outcome) -> Vec<Hold> {
        let loan =
            |parent: &Arc<Core>| parent.lend(Note::Child { label: core.label.clone(), taken_at: self.loaded_at }).ok();
        let loans =
            if outcome == Outcome::Pinned { core.parents.iter().filter_map(loan).collect() } else { Vec::new() };
        std::mem::replace(&mut self.parents, loans)
    }
}

fn pinned(core: &Core, roots: Vec<Root>) -> Report {
    core.outbox.set_standing(roots.clone());
    Report { roots, ..core.report(Outcome::Pinned) }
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

/// Runs `work` on a new thread, or on this one if the process can have no more: hooks must run.
pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    let work = Arc::new(Mutex::new(Some(work)));
    let run = move || {
        let taken = work.locked().take();
        taken.into_iter().for_each(|work| work());
    };
    thread::Builder::new().name(name.to_owned()).spawn(run.clone()).inspect_err(|_| run()).ok()
}
