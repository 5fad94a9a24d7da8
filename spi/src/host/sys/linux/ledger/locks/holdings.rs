//! The descriptions through which images hold their locks, and who waits for whom.

use std::ffi::c_int;
use std::io;

use libc::{F_RDLCK, F_UNLCK, F_WRLCK, flock, pid_t};

use super::file::{self, FileId, Request};
use super::parking::{Parking, Spare};
use crate::host::sys::linux::ledger::descriptors::KEEPER;
use crate::host::sys::linux::signal_safe::PageVec;
use crate::host::sys::linux::tasks::{has_ended, this_thread};

/// An image.
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub id: u32,
    /// What others are told when they ask who has a lock.
    pub process: pid_t,
}

pub(crate) enum Attempt {
    Done,
    /// The caller makes the blocking call itself, through this description.
    Wait(c_int),
}

#[derive(Default)]
pub(super) struct Holdings {
    all: PageVec<Holding>,
    waiters: PageVec<Waiter>,
}

#[derive(Clone, Copy)]
struct Holding {
    owner: Owner,
    file: FileId,
    description: Spare,
}

#[derive(Clone, Copy)]
struct Waiter {
    owner: Owner,
    thread: pid_t,
    request: Request,
}

fn error<T>(number: c_int) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(number))
}

impl Holdings {
    pub const fn new() -> Self {
        Self { all: PageVec::new(), waiters: PageVec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn has(&self, file: FileId) -> bool {
        self.all.iter().any(|holding| holding.file == file)
    }

    pub fn find_conflict(&self, owner: Owner, request: &Request) -> io::Result<Option<flock>> {
        let Some(mut lock) = self.conflict(owner, request)? else { return Ok(None) };
        if let Some(holder) = self.holder_of(&lock, owner, request.file) {
            lock.l_pid = holder.process;
        }
        Ok(Some(lock))
    }

    pub fn try_set(
        &mut self,
        owner: Owner,
        request: &Request,
        may_wait: bool,
        parking: &mut Parking,
    ) -> io::Result<Attempt> {
        if !file::allows(request.descriptor, request.kind()) {
            return error(libc::EBADF);
        }
        let description = self.description_for(owner, request, parking)?;
        match file::set(description, &request.lock) {
            Ok(()) => Ok(Attempt::Done),
            Err(refusal) if !may_wait || refusal.kind() != io::ErrorKind::WouldBlock => Err(refusal),
            Err(_) => {
                // A thread that was cancelled while it waited has not said so.
                self.waiters.retain(|waiter| !has_ended(waiter.thread));
                if self.would_deadlock(owner, request) {
                    return error(libc::EDEADLK);
                }
                self.waiters.push(Waiter { owner, thread: this_thread(), request: *request });
                Ok(Attempt::Wait(description))
            }
        }
    }

    pub fn stop_waiting(&mut self) {
        let this = this_thread();
        self.waiters.retain(|waiter| waiter.thread != this);
    }

    /// Ends an image's locks on one file, or on all.
    pub fn release(&mut self, owner: u32, file: Option<FileId>, parking: &mut Parking) {
        let Self { all, waiters } = self;
        waiters.retain(|waiter| waiter.owner.id != owner || file.is_some());
        all.retain(|holding| {
            if holding.owner.id != owner || file.is_some_and(|file| file != holding.file) {
                return true;
            }
            if !KEEPER.is_own(holding.description.descriptor) {
                return false;
            }
            _ = file::set(holding.description.descriptor, &file::whole_file(F_UNLCK));
            // The lock that another thread is waiting for will come through this description.
            let is_awaited =
                waiters.iter().any(|waiter| waiter.owner.id == owner && waiter.request.file == holding.file);
            if !is_awaited {
                parking.give_back(holding.file, holding.description);
            }
            is_awaited
        });
    }

    fn position(&self, owner: Owner, file: FileId) -> Option<usize> {
        self.all.iter().position(|holding| holding.owner.id == owner.id && holding.file == file)
    }

    /// The image's description of the file, which is made, or made anew, to allow the request.
    fn description_for(&mut self, owner: Owner, request: &Request, parking: &mut Parking) -> io::Result<c_int> {
        // `closefrom` may have closed it.
        let at = self.position(owner, request.file);
        let old = at.map(|at| self.all.swap_remove(at).description).filter(|old| KEEPER.is_own(old.descriptor));
        let description = match old {
            Some(old) if file::allows(old.descriptor, request.kind()) => Some(old),
            Some(old) => widen(old, request, parking),
            None => parking.borrow_for_locks(request),
        };
        if let Some(description) = description.or(old) {
            self.all.push(Holding { owner, file: request.file, description });
        }
        description.map_or(error(libc::ENOLCK), |description| Ok(description.descriptor))
    }

    fn conflict(&self, owner: Owner, request: &Request) -> io::Result<Option<flock>> {
        let own = self.position(owner, request.file).map(|at| self.all[at].description.descriptor);
        file::conflict(own.unwrap_or(request.descriptor), request.lock)
    }

    /// The image that has a lock which `asker` has run into. For a description's lock, the kernel says only -1.
    fn holder_of(&self, lock: &flock, asker: Owner, file: FileId) -> Option<Owner> {
        let is_same = |held: &flock| (held.l_type, held.l_start, held.l_len) == (lock.l_type, lock.l_start, lock.l_len);
        let has_it = |holding: &&Holding| {
            file::locks_of(holding.description.descriptor).is_some_and(|locks| locks.iter().any(is_same))
        };
        if lock.l_pid != -1 {
            return None;
        }
        let mut others = self.all.iter().filter(|holding| holding.file == file && holding.owner.id != asker.id);
        others.find(has_it).map(|holding| holding.owner)
    }

    /// Follows who waits for whom, as the kernel does between processes and does not between descriptions.
    fn would_deadlock(&self, owner: Owner, request: &Request) -> bool {
        let (mut asker, mut request) = (owner, *request);
        for _ in 0..self.waiters.len() {
            let Some(holder) = self.blocker(asker, &request) else { return false };
            let Some(waiter) = self.waiters.iter().find(|waiter| waiter.owner.id == holder.id) else { return false };
            (asker, request) = (holder, waiter.request);
            if self.blocker(asker, &request).is_some_and(|holder| holder.id == owner.id) {
                return true;
            }
        }
        false
    }

    fn blocker(&self, asker: Owner, request: &Request) -> Option<Owner> {
        self.holder_of(&self.conflict(asker, request).ok()??, asker, request.file)
    }
}

/// Moves the locks of a description that was opened only to read, or only to write, to one that can do both.
fn widen(old: Spare, request: &Request, parking: &mut Parking) -> Option<Spare> {
    let locks = file::locks_of(old.descriptor)?;
    // Two descriptions cannot have one write lock, even for a moment.
    if locks.iter().any(|lock| c_int::from(lock.l_type) == F_WRLCK) {
        return None;
    }
    let new = parking.borrow(request.file, request.descriptor, libc::O_RDWR)?;
    let has_moved =
        locks.iter().all(|lock| c_int::from(lock.l_type) == F_RDLCK && file::set(new.descriptor, lock).is_ok());
    let unused = if has_moved { old } else { new };
    _ = file::set(unused.descriptor, &file::whole_file(F_UNLCK));
    parking.give_back(request.file, unused);
    has_moved.then_some(new)
}
