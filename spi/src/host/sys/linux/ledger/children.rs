//! Child processes. One that nobody waits for would stay in the process table for good.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use libc::pid_t;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, waitid};

use super::locks;
use crate::host::base::{Root, RootKind};
use crate::host::sys::linux::os::signal_safe::{PageVec, SignalSafe};
use crate::host::sys::linux::os::tasks::{name_in, started_after, ticks};
use crate::host::sys::linux::os::thread_state::uncancelled;

#[derive(Default)]
pub(crate) struct Children {
    listed: SignalSafe<PageVec<Child>>,
    /// How many calls may have made a child that is not listed yet.
    starting: AtomicU32,
    /// Whether a wait has looked at the list meanwhile.
    may_have_missed: AtomicBool,
}

#[derive(Clone, Copy)]
pub(crate) struct Child {
    id: pid_t,
    /// A time at which it had that id.
    since: u64,
}

#[derive(PartialEq)]
enum State {
    Running,
    Ended,
    /// Someone has waited for it.
    Gone,
}

impl Child {
    /// What has become of the child that has this id now. With `NOWAIT`, leaves it to be waited for.
    fn wait(self, options: WaitIdOptions) -> State {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | options;
        match Pid::from_raw(self.id).map(|id| uncancelled(|| waitid(WaitId::Pid(id), options))) {
            Some(Ok(None)) => State::Running,
            Some(Ok(Some(_))) => State::Ended,
            Some(Err(Errno::CHILD)) | None => State::Gone,
            // A filter on system calls has refused the question.
            Some(Err(_)) if std::fs::exists(format!("/proc/{}", self.id)).is_ok_and(|exists| !exists) => State::Gone,
            Some(Err(_)) => State::Running,
        }
    }

    /// Whether its id has gone to another process, if that can be told.
    fn is_replaced(self) -> Option<bool> {
        started_after(&format!("/proc/{}/stat", self.id), self.since)
    }
}

fn has_exited(id: pid_t) -> bool {
    Child { id, since: 0 }.wait(WaitIdOptions::NOWAIT) == State::Ended
}

impl Children {
    /// They have all ended, or this is the child of a `fork`, whose siblings they are.
    pub fn forget_all(&self) {
        self.starting.store(0, SeqCst);
        if let Some(mut children) = self.listed.locked_if_used() {
            children.clear();
        }
    }

    /// Call it before a child may be made, and [`Self::end_start`] afterwards.
    pub fn begin_start(&self) {
        self.starting.fetch_add(1, SeqCst);
    }

    /// Lists the child, if there is one.
    pub fn end_start(&self, id: Option<pid_t>) {
        if let Some(id) = id {
            self.add(id);
        }
        let is_last = self.starting.fetch_sub(1, SeqCst) == 1;
        // A handler of its `SIGCHLD` has come too early to find it.
        if self.may_have_missed.fetch_and(!is_last, SeqCst) && id.is_some_and(has_exited) {
            _ = rustix::process::kill_process(rustix::process::getpid(), Signal::CHILD);
        }
    }

    fn add(&self, id: pid_t) {
        let mut children = self.listed.locked();
        if children.len() == children.capacity() {
            children.retain(|child| child.id != id && child.wait(WaitIdOptions::NOWAIT) != State::Gone);
        }
        children.push(Child { id, since: ticks() });
    }

    /// After a call that may have waited for it. From then on, its id can go to somebody else's child.
    pub fn forget_if_gone(&self, id: pid_t) {
        if id <= 0 {
            return;
        }
        if let Some(mut children) = self.listed.locked_if_used() {
            children.retain(|child| child.id != id || child.wait(WaitIdOptions::NOWAIT) != State::Gone);
        }
        locks::note_child_gone();
    }

    /// Those that it has not waited for, oldest first.
    pub fn ids(&self) -> impl Iterator<Item = pid_t> + use<> {
        self.may_have_missed.fetch_or(self.starting.load(SeqCst) > 0, SeqCst);
        self.all().into_iter().map(|child| child.id)
    }

    pub fn are_gone(&self) -> bool {
        self.running().next().is_none()
    }

    /// A root for each that is still running.
    pub fn roots(&self, connector: &str) -> Vec<Root> {
        let root = |Child { id, .. }| {
            let name = name_in(&format!("/proc/{id}/comm")).unwrap_or_default();
            let detail = format!("child process `{name}` ({id}) is still running");
            Root::new(
                RootKind::Process,
                connector,
                detail,
                "end it and wait for it in a release hook",
            )
        };
        self.running().map(root).collect()
    }

    /// In doubt it leaves a zombie, rather than take the status of a child of the host's.
    pub fn sweep(&self) {
        for child in self
            .all()
            .into_iter()
            .filter(|child| child.is_replaced() == Some(false))
        {
            child.wait(WaitIdOptions::empty());
        }
        self.forget_all();
    }

    fn running(&self) -> impl Iterator<Item = Child> {
        let is_running =
            |child: &Child| child.wait(WaitIdOptions::NOWAIT) == State::Running && child.is_replaced() != Some(true);
        self.all().into_iter().filter(is_running)
    }

    fn all(&self) -> PageVec<Child> {
        self.listed
            .locked_if_used()
            .map(|children| children.clone())
            .unwrap_or_default()
    }
}
