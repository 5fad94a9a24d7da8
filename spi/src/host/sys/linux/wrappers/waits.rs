//! The calls that wait for a child. Where they mean any child, they mean any of the image's own.

use std::ffi::c_int;
use std::time::Duration;

use libc::{WNOHANG, pid_t};
use rustix::fd::{FromRawFd, IntoRawFd, OwnedFd};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::ledger::descriptors::disown;
use crate::host::sys::linux::os::thread_state::{errno, keeping_errno, set_errno, uncancelled};

pub(super) fn functions() -> Functions {
    wrap! {
        "wait=wait4 __wait=wait4" => wait,
        "wait3=wait4" => wait3,
        "waitpid __waitpid wait4" => wait4,
        "waitid" => waitid,
    }
}

/// The kernel cannot wait for one of several children, so each is looked at this often.
const PAUSE: Duration = Duration::from_millis(2);

unsafe extern "C-unwind" {
    /// A thread can be cancelled within it, which the `libc` crate's declaration does not allow for.
    fn read(descriptor: c_int, buffer: *mut u64, size: usize) -> isize;
}

/// Children in this process group, or in any.
type Group = Option<pid_t>;

fn group(id: pid_t) -> Group {
    // SAFETY: this only asks.
    Some(if id == 0 { unsafe { libc::getpgrp() } } else { id })
}

unsafe extern "C-unwind" fn wait(call: Call, status: Word) -> pid_t {
    // SAFETY: it is the image's argument, for a call that is this one.
    unsafe { wait4(call, -1, status, 0, 0) }
}

unsafe extern "C-unwind" fn wait3(call: Call, status: Word, options: c_int, usage: Word) -> pid_t {
    // SAFETY: these are the image's arguments, for a call that is this one.
    unsafe { wait4(call, -1, status, options, usage) }
}

unsafe extern "C-unwind" fn wait4(call: Call, id: pid_t, status: Word, options: c_int, usage: Word) -> pid_t {
    wait_by_id(call, id, options, |id, options| {
        // SAFETY: these are the image's arguments.
        int(unsafe { call.forward([id as Word, status, options as Word, usage]) })
    })
}

/// `wait_for` calls the real `wait4` with another id and other options.
pub(super) fn wait_by_id(call: Call, id: pid_t, options: c_int, wait_for: impl Fn(pid_t, c_int) -> pid_t) -> pid_t {
    let found = match id {
        _ if id > 0 || !has_rivals(call) => wait_for(id, options),
        -1 => wait_for_any(call, None, options, |id| wait_for(id, options | WNOHANG)),
        _ => wait_for_any(call, group(id.wrapping_neg()), options, |id| {
            wait_for(id, options | WNOHANG)
        }),
    };
    call.note(|ledger| ledger.children.forget_if_gone(found));
    found
}

unsafe extern "C-unwind" fn waitid(call: Call, kind: libc::idtype_t, id: pid_t, info: Word, options: c_int) -> c_int {
    // SAFETY: these are the image's arguments.
    unsafe { wait_by_kind(call, kind, id, info, options, |arguments| int(call.forward(arguments))) }
}

/// `make` calls the real `waitid`.
///
/// # Safety
///
/// These are the arguments of such a call.
pub(super) unsafe fn wait_by_kind(
    call: Call,
    kind: libc::idtype_t,
    id: pid_t,
    info: Word,
    options: c_int,
    make: impl Fn([Word; 4]) -> c_int,
) -> c_int {
    // SAFETY: zero is a valid `siginfo_t`, the call fills in that of a child, and `info` is null or writable.
    unsafe {
        let mut own: libc::siginfo_t = std::mem::zeroed();
        let info = if info == 0 { &raw mut own } else { pointer(info) };
        let wait_for = |kind: libc::idtype_t, id: pid_t, options: c_int| {
            let result = make([kind as Word, id as Word, info.expose_provenance(), options as Word]);
            if result == 0 { (*info).si_pid() } else { -1 }
        };
        let look_at = |id| wait_for(libc::P_PID, id, options | WNOHANG);
        let found = match kind {
            libc::P_ALL if has_rivals(call) => wait_for_any(call, None, options, look_at),
            libc::P_PGID if has_rivals(call) => wait_for_any(call, group(id), options, look_at),
            _ => wait_for(kind, id, options),
        };
        call.note(|ledger| ledger.children.forget_if_gone(found));
        found.min(0)
    }
}

/// Whether the process may have children that are not the image's.
fn has_rivals(call: Call) -> bool {
    call.note(|ledger| !ledger.identity.is_alone()) == Some(true)
}

/// `look_at` waits for one child without blocking, and returns what `waitpid` would.
fn wait_for_any(call: Call, group: Group, options: c_int, look_at: impl Fn(pid_t) -> pid_t) -> pid_t {
    loop {
        let found = uncancelled(|| look_at_all(call, group, &look_at));
        if found != 0 || options & WNOHANG != 0 {
            return found;
        }
        if !pause(call) {
            // The signal may be the child's own, and the kernel would then report the child.
            let found = uncancelled(|| look_at_all(call, group, &look_at));
            return if found == 0 { -1 } else { found };
        }
    }
}

fn look_at_all(call: Call, group: Group, look_at: impl Fn(pid_t) -> pid_t) -> pid_t {
    let before = errno();
    let mut has_any = false;
    // SAFETY: this only asks.
    let is_meant = |&id: &pid_t| group.is_none_or(|group| unsafe { libc::getpgid(id) } == group);
    for id in call
        .note(|ledger| ledger.children.ids())
        .into_iter()
        .flatten()
        .filter(is_meant)
    {
        match look_at(id) {
            0 => has_any = true,
            -1 if errno() == libc::ECHILD => set_errno(before),
            found => return found,
        }
    }
    set_errno(if has_any { before } else { libc::ECHILD });
    if has_any { 0 } else { -1 }
}

/// Returns false if a signal has cut it short. Unlike a sleep, a `read` goes on after the same handlers as a `wait`.
fn pause(call: Call) -> bool {
    let start_timer = || {
        let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC).ok()?;
        let once = Itimerspec {
            it_interval: Timespec::default(),
            it_value: PAUSE.try_into().ok()?,
        };
        rustix::time::timerfd_settime(&timer, TimerfdTimerFlags::empty(), &once).ok()?;
        Some(timer.into_raw_fd())
    };
    let Some(timer) = keeping_errno(|| uncancelled(start_timer)) else {
        uncancelled(|| std::thread::sleep(PAUSE));
        return true;
    };
    // If the thread is cancelled, the sweep closes it.
    call.note(|ledger| ledger.descriptors.own(timer));
    // SAFETY: the timer gives one number, and was made above.
    unsafe {
        let has_passed = read(timer, &mut 0, size_of::<u64>()) >= 0;
        disown(timer);
        keeping_errno(|| uncancelled(|| drop(OwnedFd::from_raw_fd(timer))));
        has_passed
    }
}
