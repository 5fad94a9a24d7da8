//! The calls that lock a part of a file, and what opening and closing a locked file has to mind.

use std::ffi::{CStr, c_int, c_short};
use std::io;

use libc::{F_GETLK, F_SETLK, F_SETLKW, flock};

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::ledger::Ledger;
use crate::host::sys::linux::ledger::locks::{self, Attempt, FileId, Owner, Request};
use crate::host::sys::linux::os::thread_state::{keeping_errno, set_errno};

pub(super) fn functions() -> Functions {
    wrap! { "lockf lockf64" => lockf }
}

unsafe extern "C-unwind" {
    /// A thread can be cancelled within it, which the `libc` crate's declaration does not allow for.
    fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
}

/// `None` if the image has a process to itself, or is gone.
fn owner(call: Call) -> Option<Owner> {
    call.note(Ledger::lock_owner).flatten()
}

pub(super) fn status(result: io::Result<()>) -> c_int {
    result.map_or_else(
        |error| (set_errno(error.raw_os_error().unwrap_or(libc::ENOLCK)), -1).1,
        |()| 0,
    )
}

/// Does the work of `fcntl`, if the command is about a lock that would be the process's.
///
/// # Safety
///
/// These are the arguments of a call of `fcntl`.
pub(super) unsafe fn control(call: Call, descriptor: Word, command: Word, lock: Word) -> Option<c_int> {
    if ![F_GETLK, F_SETLK, F_SETLKW].contains(&int(command)) {
        return None;
    }
    // SAFETY: those commands take a `flock`, and the first writes to it.
    unsafe {
        let asked = *pointer::<flock>(lock).as_ref()?;
        let owner = owner(call)?;
        let request = Request::new(int(descriptor), asked);
        Some(status(request.and_then(|request| match int(command) {
            F_GETLK => find_conflict(owner, &request).map(|found| {
                pointer::<flock>(lock).write(found.unwrap_or(flock {
                    l_type: libc::F_UNLCK as c_short,
                    ..asked
                }));
            }),
            command => set(owner, &request, command == F_SETLKW),
        })))
    }
}

fn find_conflict(owner: Owner, request: &Request) -> io::Result<Option<flock>> {
    // Newer kernels give this a meaning for descriptions, and none for processes.
    if request.kind() == libc::F_UNLCK {
        return Err(io::Error::from_raw_os_error(libc::EINVAL));
    }
    keeping_errno(|| locks::find_conflict(owner, request))
}

fn set(owner: Owner, request: &Request, may_wait: bool) -> io::Result<()> {
    while let Attempt::Wait(description) = keeping_errno(|| locks::try_set(owner, request, may_wait))? {
        // SAFETY: the command takes a `flock`, and the description stays open while a thread waits with it.
        let has_lock = unsafe { fcntl(description, libc::F_OFD_SETLKW, &raw const request.lock) } == 0;
        let has_kept_it = keeping_errno(locks::stop_waiting);
        if !has_lock {
            return Err(io::Error::last_os_error());
        }
        if has_kept_it {
            break;
        }
        // Another thread has closed the descriptor, which the kernel too would report now.
        if FileId::of(request.descriptor) != Some(request.file) || locks::is_parked(request.descriptor) {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
    }
    Ok(())
}

unsafe extern "C-unwind" fn lockf(call: Call, descriptor: Word, command: Word, length: Word) -> c_int {
    let kind = match int(command) {
        libc::F_LOCK | libc::F_TLOCK => Some(libc::F_WRLCK),
        libc::F_TEST => Some(libc::F_RDLCK),
        libc::F_ULOCK => Some(libc::F_UNLCK),
        _ => None,
    };
    let Some((kind, owner)) = kind.zip(owner(call)) else {
        // SAFETY: these are the image's arguments.
        return int(unsafe { call.forward([descriptor, command, length]) });
    };
    let l_type = kind as c_short;
    let l_whence = libc::SEEK_CUR as c_short;
    let request = Request::new(
        int(descriptor),
        flock {
            l_type,
            l_whence,
            l_start: 0,
            l_len: length as i64,
            l_pid: 0,
        },
    );
    status(request.and_then(|request| match int(command) {
        libc::F_TEST if find_conflict(owner, &request)?.is_some() => Err(io::Error::from_raw_os_error(libc::EACCES)),
        libc::F_TEST => Ok(()),
        command => set(owner, &request, command == libc::F_LOCK),
    }))
}

impl Call {
    /// Whether the ledger has to close this descriptor, by [`Ledger::close_locked`].
    pub(super) fn is_lock_at_stake(self, descriptor: c_int) -> bool {
        // Whoever closes a standard stream means the next `open` to get its number.
        descriptor > libc::STDERR_FILENO
            && self.note(|ledger| ledger.lock_owner().is_some() && locks::is_at_stake(descriptor)) == Some(true)
    }

    /// Ends the image's locks on a file, one of whose descriptors the real function is about to close.
    pub(super) fn release_locks(self, descriptor: c_int) {
        self.note(|ledger| locks::release(ledger.descriptors.id, descriptor));
    }

    /// A parked descriptor that can stand for the one which `openat` would make.
    ///
    /// # Safety
    ///
    /// `path` is null or a C string.
    pub(super) unsafe fn reopen_parked(self, folder: c_int, path: Word, flags: c_int) -> Option<c_int> {
        if !locks::is_in_use() || path == 0 || flags & (libc::O_EXCL | libc::O_DIRECTORY) != 0 {
            return None;
        }
        let access = match flags & libc::O_ACCMODE {
            libc::O_RDONLY => libc::R_OK,
            libc::O_WRONLY => libc::W_OK,
            _ => libc::R_OK | libc::W_OK,
        };
        let links = if flags & libc::O_NOFOLLOW == 0 {
            0
        } else {
            libc::AT_SYMLINK_NOFOLLOW
        };
        // SAFETY: the caller's promise.
        let path = unsafe { CStr::from_ptr(pointer(path)) };
        // SAFETY: this only asks.
        let is_allowed = || unsafe { libc::faccessat(folder, path.as_ptr(), access, libc::AT_EACCESS) } == 0;
        keeping_errno(|| {
            let file = FileId::at(folder, path, links)?;
            if is_allowed() { locks::reopen(file, flags) } else { None }
        })
    }
}
