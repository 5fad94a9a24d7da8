//! The calls that start a process.

use std::ffi::c_int;
use std::sync::atomic::Ordering;

use libc::pid_t;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::imports::{Word, int, pointer};

pub(super) fn functions() -> Functions {
    wrap! {
        "posix_spawn posix_spawnp" => spawn,
        "fork __fork _Fork" => fork,
        "vfork __vfork" => vfork,
    }
}

/// Takes what `fork` returns, in the parent or in the child.
fn note(call: Call, id: pid_t) -> pid_t {
    call.ledger().is_forked.fetch_or(id == 0, Ordering::Relaxed);
    if let Some(ledger) = call.lockable_ledger().filter(|_| id > 0) {
        ledger.children.add(id);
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
