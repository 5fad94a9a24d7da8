//! The calls that start a process.

use std::ffi::c_int;

use libc::pid_t;

use super::call::{Call, Functions, wrap};
use crate::fork::generation;
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::ledger::{Ledger, locks};
use crate::host::sys::linux::os::tasks::process_of;
use crate::host::sys::linux::os::thread_state::keeping_errno;

pub(super) fn functions() -> Functions {
    wrap! {
        "posix_spawn posix_spawnp" => spawn,
        "pidfd_spawn@39 pidfd_spawnp@39" => spawn_with_descriptor,
        "fork __fork" => fork,
        "_Fork@34" => bare_fork,
        "vfork __vfork" => vfork,
    }
}

/// `fork` makes the child, and returns twice.
fn forking(call: Call, fork: impl Fn() -> pid_t) -> pid_t {
    call.note(|ledger| ledger.children.begin_start());
    let id = call
        .ledger()
        .map_or_else(&fork, |ledger| ledger.identity.forking(&fork));
    if id != 0 {
        call.note(|ledger| ledger.children.end_start((id > 0).then_some(id)));
    }
    id
}

/// Calls a function that writes a number to its first argument, where the image need give no place.
///
/// `child_of` says which process that number stands for.
unsafe fn spawn_into(
    call: Call,
    [place, b, c, d, e, f]: [Word; 6],
    child_of: fn(&Ledger, c_int) -> Option<pid_t>,
) -> c_int {
    let mut written = -1;
    call.note(|ledger| ledger.children.begin_start());
    // SAFETY: these are the image's arguments, and `place` is null or writable.
    unsafe {
        let error = int(call.forward([(&raw mut written).expose_provenance(), b, c, d, e, f]));
        if error == 0
            && let Some(place) = pointer::<c_int>(place).as_mut()
        {
            *place = written;
        }
        call.note(|ledger| {
            ledger
                .children
                .end_start((error == 0).then(|| child_of(ledger, written)).flatten())
        });
        error
    }
}

unsafe extern "C" fn spawn(call: Call, a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    unsafe { spawn_into(call, [a, b, c, d, e, f], |_, id| Some(id)) }
}

unsafe extern "C" fn spawn_with_descriptor(call: Call, a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> c_int {
    let child_of = |ledger: &Ledger, descriptor| {
        ledger.descriptors.own(descriptor);
        process_of(descriptor)
    };
    // SAFETY: these are the image's arguments.
    unsafe { spawn_into(call, [a, b, c, d, e, f], child_of) }
}

unsafe extern "C-unwind" fn fork(call: Call) -> pid_t {
    // SAFETY: it takes no arguments.
    forking(call, || int(unsafe { call.forward([]) }))
}

unsafe extern "C" fn bare_fork(call: Call) -> pid_t {
    // SAFETY: it takes no arguments.
    without_handlers(call, || int(unsafe { call.forward([]) }))
}

/// A fork that runs no handlers, not even those by which the child would know what it is.
pub(super) fn without_handlers(call: Call, fork: impl Fn() -> pid_t) -> pid_t {
    forking(call, || {
        generation::before_fork();
        let id = fork();
        if id == 0 {
            generation::in_child();
            keeping_errno(locks::forget_the_parents);
            call.note(|ledger| ledger.identity.note_child());
        } else {
            generation::in_parent();
        }
        id
    })
}

/// A real `vfork` child would share the ledger, and could not return through this function.
unsafe extern "C-unwind" fn vfork(call: Call) -> pid_t {
    // SAFETY: POSIX allows `vfork` to be `fork`.
    forking(call, || unsafe { libc::fork() })
}
