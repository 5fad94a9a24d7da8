//! Child processes. One that nobody waits for would stay in the process table for good.

use std::sync::Mutex;

use libc::pid_t;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::host::base::sync::Lock;
use crate::host::base::{Root, RootKind};
use crate::host::sys::linux::tasks::{name_in, started_after, ticks};

#[derive(Default)]
pub(crate) struct Children(Mutex<Vec<Child>>);

#[derive(Clone, Copy)]
struct Child {
    id: pid_t,
    /// A time at which it had that id.
    since: u64,
}

#[derive(PartialEq)]
enum State {
    Running,
    Ended,
    /// The image has waited for it.
    Gone,
}

impl Child {
    /// With `NOWAIT`, leaves it to be waited for.
    fn wait(self, options: WaitIdOptions) -> State {
        if started_after(&format!("/proc/{}/stat", self.id), self.since) {
            return State::Gone;
        }
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | options;
        match Pid::from_raw(self.id).map(|id| waitid(WaitId::Pid(id), options)) {
            Some(Ok(None)) => State::Running,
            Some(Ok(Some(_))) => State::Ended,
            _ => State::Gone,
        }
    }
}

impl Children {
    pub fn add(&self, id: pid_t) {
        let mut children = self.0.locked();
        if children.len() == children.capacity() {
            children.retain(|child| child.wait(WaitIdOptions::NOWAIT) != State::Gone);
        }
        children.push(Child { id, since: ticks() });
    }

    /// A root for each that is still running.
    pub fn roots(&self, connector: &str) -> Vec<Root> {
        let root = |Child { id, .. }: &Child| {
            let detail = format!("child process `{}` ({id}) is still running", name_in(&format!("/proc/{id}/comm")));
            Root::new(RootKind::Process, connector, detail, "end it and wait for it in a release hook")
        };
        self.0.locked().iter().filter(|child| child.wait(WaitIdOptions::NOWAIT) == State::Running).map(root).collect()
    }

    pub fn sweep(&self) {
        std::mem::take(&mut *self.0.locked()).into_iter().for_each(|child| _ = child.wait(WaitIdOptions::empty()));
    }
}
