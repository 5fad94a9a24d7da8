//! Descriptors that stay open until closing them cannot drop a lock of the host's.

use std::ffi::c_int;

use libc::{F_RDLCK, F_UNLCK, F_WRLCK, O_ACCMODE, O_RDONLY, O_RDWR};

use super::file::{self, FileId, Request, status_flags};
use crate::fork::generation::forks_begun;
use crate::host::sys::linux::ledger::descriptors::{self, KEEPER, disown};
use crate::host::sys::linux::signal_safe::PageVec;

/// What a parked descriptor is still good for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    /// No image has had it, so no mapping or duplicate could keep its locks after it is closed.
    Locking,
    /// An image had it, and nobody else has its description.
    Reopening,
    Nothing,
}

/// A description that is on loan, to hold locks.
#[derive(Clone, Copy)]
pub(super) struct Spare {
    pub descriptor: c_int,
    later_use: Use,
}

#[derive(Clone, Copy)]
struct Parked {
    file: FileId,
    descriptor: c_int,
    next_use: Use,
}

#[derive(Default)]
pub(super) struct Parking(PageVec<Parked>);

impl Parking {
    pub const fn new() -> Self {
        Self(PageVec::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, file: FileId) -> bool {
        self.0.iter().any(|parked| parked.file == file)
    }

    /// # Safety
    ///
    /// Whoever had the descriptor gives it up.
    pub unsafe fn add(&mut self, file: FileId, descriptor: c_int, next_use: Use) {
        // SAFETY: the caller's promise.
        unsafe {
            // The other end of a pipe has to see it close.
            if !file.is_regular {
                return close(descriptor);
            }
            libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            // These belong to the description, and would have ended with it.
            if next_use == Use::Reopening {
                libc::flock(descriptor, libc::LOCK_UN);
                _ = file::set(descriptor, &file::whole_file(F_UNLCK));
            }
        }
        KEEPER.own(descriptor);
        self.0.push(Parked { file, descriptor, next_use });
    }

    /// A description for the locks that come through the request's descriptor.
    pub fn borrow_for_locks(&mut self, request: &Request) -> Option<Spare> {
        // Opening it to write would wake whoever watches it, and keep it from being run.
        let access = if file::allows(request.descriptor, F_WRLCK) { O_RDWR } else { O_RDONLY };
        self.borrow(request.file, request.descriptor, access).or_else(|| {
            // It is a device, or its permissions have changed. The image's own description has to do.
            // SAFETY: this only duplicates.
            let descriptor = unsafe { libc::fcntl(request.descriptor, libc::F_DUPFD_CLOEXEC, 0) };
            KEEPER.own(descriptor);
            (descriptor >= 0).then_some(Spare { descriptor, later_use: Use::Nothing })
        })
    }

    /// A description of `file`, which `model` has open, that nobody else has.
    pub fn borrow(&mut self, file: FileId, model: c_int, access: c_int) -> Option<Spare> {
        let suits = |flags| [access, O_RDWR].contains(&(flags & O_ACCMODE));
        if let Some(descriptor) = self.take(file, Use::Locking, suits) {
            return Some(Spare { descriptor, later_use: Use::Locking });
        }
        let forks = forks_begun();
        let descriptor = file::open_again(file.is_regular.then_some(model)?, access)?;
        KEEPER.own(descriptor);
        // A child that was forked before it was listed does not know to close it.
        let is_inherited = forks.is_none() || forks != forks_begun();
        Some(Spare { descriptor, later_use: if is_inherited { Use::Nothing } else { Use::Locking } })
    }

    /// It has no locks any more.
    pub fn give_back(&mut self, file: FileId, spare: Spare) {
        // SAFETY: it was on loan from here.
        unsafe { self.add(file, spare.descriptor, spare.later_use) };
    }

    pub fn reopen(&mut self, file: FileId, flags: c_int) -> Option<c_int> {
        const FIXED: c_int = O_ACCMODE | libc::O_SYNC | libc::O_DIRECT | libc::O_NOATIME | libc::O_PATH;
        let descriptor = self.take(file, Use::Reopening, |old| old & FIXED == flags & FIXED)?;
        let descriptor_flags = if flags & libc::O_CLOEXEC == 0 { 0 } else { libc::FD_CLOEXEC };
        // SAFETY: it was parked, so nobody else uses it.
        let is_like_new = unsafe {
            libc::fcntl(descriptor, libc::F_SETFL, flags) == 0
                && libc::fcntl(descriptor, libc::F_SETFD, descriptor_flags) == 0
                && libc::lseek(descriptor, 0, libc::SEEK_SET) == 0
                && (flags & libc::O_TRUNC == 0 || libc::ftruncate(descriptor, 0) == 0)
        };
        if is_like_new {
            disown(descriptor);
        } else {
            // SAFETY: as above.
            unsafe { self.add(file, descriptor, Use::Reopening) };
        }
        is_like_new.then_some(descriptor)
    }

    pub fn try_to_close_all(&mut self) {
        let mut files: PageVec<FileId> = PageVec::new();
        for parked in self.0.iter() {
            if !files.contains(&parked.file) {
                files.push(parked.file);
            }
        }
        files.into_iter().for_each(|file| self.try_to_close(file));
    }

    /// Closes all descriptors of `file`, if nobody has a lock on it.
    pub fn try_to_close(&mut self, file: FileId) {
        self.0.retain(|parked| parked.file != file || KEEPER.is_own(parked.descriptor));
        let of_file = || self.0.iter().filter(|parked| parked.file == file).map(|parked| parked.descriptor);
        let Some(model) = of_file().next().filter(|&model| !file::is_locked(model) && forks_begun().is_some()) else {
            return;
        };
        let is_written = of_file().any(|descriptor| file::allows(descriptor, F_WRLCK));
        let guard = is_written.then(|| self.borrow(file, model, O_RDWR)).flatten();
        // If the file cannot be opened any more, the look above has to do.
        let guard = guard.or_else(|| self.borrow(file, model, O_RDONLY));
        if let Some(guard) = guard.filter(|&guard| !shuts_others_out(guard)) {
            return self.give_back(file, guard);
        }
        // SAFETY: they are parked or on loan, so nobody else uses them. The guard's lock ends with the last.
        unsafe {
            self.0.iter().filter(|parked| parked.file == file).for_each(|parked| close(parked.descriptor));
            guard.into_iter().for_each(|guard| close(guard.descriptor));
        }
        self.0.retain(|parked| parked.file != file);
    }

    /// `suits` is given a descriptor's status flags.
    fn take(&mut self, file: FileId, next_use: Use, suits: impl Fn(c_int) -> bool) -> Option<c_int> {
        let is_fit = |parked: &Parked| {
            (parked.file, parked.next_use) == (file, next_use)
                && suits(status_flags(parked.descriptor))
                && KEEPER.is_own(parked.descriptor)
        };
        let at = self.0.iter().position(is_fit)?;
        Some(self.0.swap_remove(at).descriptor)
    }
}

/// Locks the whole file, if nobody else has a lock on it. Without leave to write, that keeps only writers out.
fn shuts_others_out(guard: Spare) -> bool {
    let kind = if file::allows(guard.descriptor, F_WRLCK) { F_WRLCK } else { F_RDLCK };
    if guard.later_use != Use::Locking {
        return false;
    }
    // A file system that refuses locks has given the host none either.
    let is_refused = |error: std::io::Error| error.kind() == std::io::ErrorKind::WouldBlock;
    if file::set(guard.descriptor, &file::whole_file(kind)).is_err_and(is_refused) || file::is_locked(guard.descriptor)
    {
        _ = file::set(guard.descriptor, &file::whole_file(F_UNLCK));
        return false;
    }
    true
}

/// # Safety
///
/// Nobody else will use or close it.
unsafe fn close(descriptor: c_int) {
    disown(descriptor);
    // SAFETY: the caller's promise.
    unsafe { descriptors::close(descriptor) };
}
