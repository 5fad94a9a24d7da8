//! The descriptions through which images hold their locks, and who waits for whom.

use std::ffi::c_int;
use std::io;

use libc::{F_RDLCK, F_UNLCK, F_WRLCK, O_RDONLY, O_RDWR, flock, pid_t};

use super::file::{self, FileId, Request};
use super::parking::Parking;
use crate::host::sys::linux::ledger::descriptors::KEEPER;
use crate::host::sys::linux::os::signal_safe::PageVec;
use crate::host::sys::linux::os::tasks::{has_ended, this_thread};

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
    description: c_int,
    /// Whether the file could not be opened again, so that this is a duplicate of the image's own descriptor.
    is_duplicate: bool,
}

#[derive(Clone, Copy)]
struct Waiter {
    thread: pid_t,
    request: Request,
    /// Its description stays open until the wait ends, even if the image has given it up.
    holding: Holding,
}

fn error<T>(number: c_int) -> io::Result<T> {
    Err(io::Error::from_raw_os_error(number))
}

impl Holdings {
    pub const fn new() -> Self {
        Self {
            all: PageVec::new(),
            waiters: PageVec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn has(&self, file: FileId) -> bool {
        self.all.iter().any(|holding| holding.file == file)
    }

    pub fn find_conflict(&self, owner: Owner, request: &Request) -> io::Result<Option<flock>> {
        let Some(mut lock) = self.conflict(owner, request)? else {
            return Ok(None);
        };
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
        let holding = self
            .holding_for(owner, request, parking)
            .map_or(error(libc::ENOLCK), Ok)?;
        match file::set(holding.description, &request.lock) {
            Ok(()) => Ok(Attempt::Done),
            Err(refusal) if !may_wait || refusal.kind() != io::ErrorKind::WouldBlock => Err(refusal),
            Err(_) => {
                self.forget_cancelled_waiters(parking);
                if self.would_deadlock(owner, request) {
                    return error(libc::EDEADLK);
                }
                self.waiters.push(Waiter {
                    thread: this_thread(),
                    request: *request,
                    holding,
                });
                Ok(Attempt::Wait(holding.description))
            }
        }
    }

    pub fn stop_waiting(&mut self, parking: &mut Parking) -> bool {
        let this = this_thread();
        let Some(at) = self.waiters.iter().position(|waiter| waiter.thread == this) else {
            return false;
        };
        self.remove_waiter(at, parking)
    }

    /// Ends an image's locks on one file, or on all.
    pub fn release(&mut self, owner: u32, file: Option<FileId>, parking: &mut Parking) {
        self.forget_cancelled_waiters(parking);
        // At the sweep none of its threads is waiting, however they have left.
        while let Some(at) = self
            .waiters
            .iter()
            .position(|waiter| waiter.holding.owner.id == owner && file.is_none())
        {
            self.remove_waiter(at, parking);
        }
        let is_meant = |holding: &Holding| holding.owner.id == owner && file.is_none_or(|file| file == holding.file);
        while let Some(at) = self.all.iter().position(is_meant) {
            let holding = self.all.swap_remove(at);
            self.give_up(holding, parking);
        }
    }

    fn forget_cancelled_waiters(&mut self, parking: &mut Parking) {
        while let Some(at) = self.waiters.iter().position(|waiter| has_ended(waiter.thread)) {
            self.remove_waiter(at, parking);
        }
    }

    /// Returns whether the image still has the holding that it has waited with.
    fn remove_waiter(&mut self, at: usize, parking: &mut Parking) -> bool {
        let Waiter { holding, .. } = self.waiters.swap_remove(at);
        let is_current = self
            .all
            .iter()
            .any(|current| current.description == holding.description);
        if !is_current {
            self.give_up(holding, parking);
        }
        is_current
    }

    /// It is in the list no longer.
    fn give_up(&self, holding: Holding, parking: &mut Parking) {
        if self
            .waiters
            .iter()
            .any(|waiter| waiter.holding.description == holding.description)
        {
            _ = file::set(holding.description, &file::whole_file(F_UNLCK));
        } else {
            parking.give_back(holding.file, holding.description, holding.is_duplicate);
        }
    }

    fn position(&self, owner: Owner, file: FileId) -> Option<usize> {
        self.all
            .iter()
            .position(|holding| holding.owner.id == owner.id && holding.file == file)
    }

    /// The image's holding of the file, which is made, or made anew, to allow the request.
    fn holding_for(&mut self, owner: Owner, request: &Request, parking: &mut Parking) -> Option<Holding> {
        // The host may have closed one, as daemons close everything.
        self.all
            .retain(|holding| holding.file != request.file || KEEPER.is_own(holding.description));
        let Some(at) = self.position(owner, request.file) else {
            self.all.push(Holding::new(owner, request, parking)?);
            return self.all.last().copied();
        };
        let old = self.all[at];
        self.all[at].owner = owner;
        if !file::allows(old.description, request.kind()) {
            self.all[at] = self.all[at].widened(request, parking)?;
            self.give_up(old, parking);
        }
        Some(self.all[at])
    }

    fn conflict(&self, owner: Owner, request: &Request) -> io::Result<Option<flock>> {
        let own = self.position(owner, request.file).map(|at| self.all[at].description);
        file::conflict(own.unwrap_or(request.descriptor), request.lock)
    }

    /// The image that has a lock which `asker` has run into. For a description's lock, the kernel says only -1.
    fn holder_of(&self, lock: &flock, asker: Owner, file: FileId) -> Option<Owner> {
        let is_same = |held: &flock| (held.l_type, held.l_start, held.l_len) == (lock.l_type, lock.l_start, lock.l_len);
        let has_it =
            |holding: &&Holding| file::locks_of(holding.description).is_some_and(|locks| locks.iter().any(is_same));
        if lock.l_pid != -1 {
            return None;
        }
        let mut others = self
            .all
            .iter()
            .filter(|holding| holding.file == file && holding.owner.id != asker.id);
        others.find(has_it).map(|holding| holding.owner)
    }

    /// Follows who waits for whom, as the kernel does between processes and does not between descriptions.
    fn would_deadlock(&self, owner: Owner, request: &Request) -> bool {
        let mut asker = owner;
        let mut request = *request;
        for _ in 0..self.waiters.len() {
            let Some(holder) = self.blocker(asker, &request) else {
                return false;
            };
            let Some(waiter) = self.waiters.iter().find(|waiter| waiter.holding.owner.id == holder.id) else {
                return false;
            };
            asker = holder;
            request = waiter.request;
            if self
                .blocker(asker, &request)
                .is_some_and(|holder| holder.id == owner.id)
            {
                return true;
            }
        }
        false
    }

    fn blocker(&self, asker: Owner, request: &Request) -> Option<Owner> {
        self.holder_of(&self.conflict(asker, request).ok()??, asker, request.file)
    }
}

impl Holding {
    fn new(owner: Owner, request: &Request, parking: &mut Parking) -> Option<Self> {
        let file = request.file;
        // Opening it to write would wake whoever watches it, and keep it from being run.
        let access = if file::allows(request.descriptor, F_WRLCK) {
            O_RDWR
        } else {
            O_RDONLY
        };
        if let Some(description) = parking.borrow(file, request.descriptor, access) {
            return Some(Self {
                owner,
                file,
                description,
                is_duplicate: false,
            });
        }
        // It is a device, or its permissions have changed.
        // SAFETY: this only duplicates.
        let description = unsafe { libc::fcntl(request.descriptor, libc::F_DUPFD_CLOEXEC, 0) };
        KEEPER.own(description);
        (description >= 0).then_some(Self {
            owner,
            file,
            description,
            is_duplicate: true,
        })
    }

    /// A holding that can both read and write, and has this one's locks too.
    fn widened(self, request: &Request, parking: &mut Parking) -> Option<Self> {
        // Two descriptions cannot have one write lock, even for a moment.
        let locks = file::locks_of(self.description)?;
        if locks.iter().any(|lock| c_int::from(lock.l_type) != F_RDLCK) {
            return None;
        }
        let description = parking.borrow(self.file, request.descriptor, O_RDWR)?;
        if locks.iter().any(|lock| file::set(description, lock).is_err()) {
            parking.give_back(self.file, description, false);
            return None;
        }
        Some(Self {
            description,
            is_duplicate: false,
            ..self
        })
    }
}
