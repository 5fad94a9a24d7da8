//! Child processes. One that nobody waits for would stay in the process table for good.

use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use libc::pid_t;

use super::tasks::{name_in, started_after, ticks};
use super::{Call, Functions, Word, int, pointer, wrap};
use crate::host::sync::Lock;
use crate::host::{Root, RootKind};

pub(super) fn functions() -> Functions {
    wrap! {
        "posix_spawn posix_spawnp" => spawn,
        "fork __fork _Fork" => fork,
        "vfork __vfork" => vfork,
    }
}

#[derive(Default)]
pub(in super::super) struct Children(Mutex<Vec<Child>>);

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
    /// With `WNOWAIT`, leaves it to be waited for.
    fn wait(self, flags: c_int) -> State {
        if started_after(&format!("/proc/{}/stat", self.id), self.since) {
            return State::Gone;
        }
        // SAFETY: zero is a valid `siginfo_t`, in which `waitid` leaves no id if there is no news.
        unsafe {
            let mut news: libc::siginfo_t = std::mem::zeroed();
            match libc::waitid(libc::P_PID, self.id.cast_unsigned(), &mut news, libc::WEXITED | libc::WNOHANG | flags) {
                0 if news.si_pid() == 0 => State::Running,
                0 => State::Ended,
                _ => State::Gone,
            }
        }
    }
}

impl Children {
    /// A root for each that is still running.
    pub fn roots(&self, connector: &str) -> Vec<Root> {
        let root = |Child { id, .. }: &Child| {
            let detail = format!("child process `{}` ({id}) is still running", name_in(&format!("/proc/{id}/comm")));
            Root::new(RootKind::Process, connector, detail, "end it and wait for it in a release hook")
        };
        self.0.locked().iter().filter(|child| child.wait(libc::WNOWAIT) == State::Running).map(root).collect()
    }

    pub fn sweep(&self) {
        std::mem::take(&mut *self.0.locked()).into_iter().for_each(|child| _ = child.wait(0));
    }
}

/// Takes what `fork` returns, in the parent or in the child.
fn note(call: Call, id: pid_t) -> pid_t {
    call.ledger().is_forked.fetch_or(id == 0, Ordering::Relaxed);
    if let Some(ledger) = call.books().filter(|_| id > 0) {
        let mut children = ledger.children.0.locked();
        if children.len() == children.capacity() {
            children.retain(|child| child.wait(libc::WNOWAIT) != State::Gone);
        }
        children.push(Child { id, since: ticks() });
    }
    id
}

unsafe extern "C" fn spawn(call: Call, place: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> c_int {
    let mut id: pid_t = -1;
    // SAFETY: these are the image's arguments, but for a place for the id, which it need not give.
    let (error, place) = unsafe {
        (int(call.forward([(&raw mut id).expose_provenance(), b, c, d, e, f])), pointer::<pid_t>(place).as_mut())
    };
    if error == 0 {
        let id = note(call, id);
        place.into_iter().for_each(|place| *place = id);
    }
    error
}

unsafe extern "C" fn fork(call: Call) -> pid_t {
    // SAFETY: it takes no arguments.
    note(call, int(unsafe { call.forward([]) }))
}

/// A real `vfork` child would share the ledger, and could not return through this function.
unsafe extern "C" fn vfork(call: Call) -> pid_t {
    // SAFETY: POSIX allows `vfork` to be `fork`.
    note(call, unsafe { libc::fork() })
}
