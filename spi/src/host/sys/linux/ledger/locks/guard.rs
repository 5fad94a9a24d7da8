//! A lock on a whole file, under which closing that file's descriptors can drop no lock of the host's.
//!
//! The guard's lock has to last through the closing of its own descriptor, so it is never unlocked. It ends with its
//! description, which therefore must not reach an image's mapping or a forked child.

use std::ffi::c_int;
use std::io::ErrorKind;

use libc::{F_RDLCK, F_UNLCK, F_WRLCK, O_RDONLY, O_RDWR};

use super::file;
use crate::fork::generation::without_forks;

pub(super) enum Closing {
    Done,
    /// Somebody has a lock, so this descriptor of the guard cannot be closed either.
    Locked(c_int),
    /// Another thread is forking.
    Untried,
}

/// Calls `close_all` if still nobody has a lock on the file that `model` has open. The caller has just found none.
///
/// A guard that may not write keeps out only writers. One that may would wake whoever watches the file, and
/// have an overlay copy it.
pub(super) fn closing(model: c_int, may_write: bool, close_all: impl FnOnce()) -> Closing {
    let guarded = || {
        let writable = may_write.then(|| file::open_again(model, O_RDWR)).flatten();
        let kind = if writable.is_some() { F_WRLCK } else { F_RDLCK };
        // If the file cannot be opened any more, the caller's look has to do.
        let guard = writable.or_else(|| file::open_again(model, O_RDONLY));
        if let Some(guard) = guard.filter(|&guard| !shuts_others_out(guard, kind)) {
            return Closing::Locked(guard);
        }
        close_all();
        if let Some(guard) = guard {
            // SAFETY: it was opened above.
            unsafe { file::close(guard) };
        }
        Closing::Done
    };
    without_forks(guarded).unwrap_or(Closing::Untried)
}

fn shuts_others_out(guard: c_int, kind: c_int) -> bool {
    // A file system that has no locks has given the host none either.
    let is_refused =
        file::set(guard, &file::whole_file(kind)).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    let has_readers = || kind == F_RDLCK && file::any_lock(guard).is_some();
    if is_refused || has_readers() {
        _ = file::set(guard, &file::whole_file(F_UNLCK));
        return false;
    }
    true
}
