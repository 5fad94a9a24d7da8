//! Descriptors that stay open until closing them cannot drop a lock of the host's.

use std::ffi::c_int;

use libc::{F_UNLCK, F_WRLCK, O_ACCMODE, O_RDWR, pid_t};

use super::file::{self, FileId, status_flags};
use super::guard::{self, Closing};
use super::sharing::{are_duplicates, has_inherited, has_live_duplicate, is_open_in_host};
use crate::host::sys::linux::ledger::descriptors::{KEEPER, disown};
use crate::host::sys::linux::os::signal_safe::PageVec;
use crate::host::sys::linux::os::tasks::this_process;

#[derive(Default)]
pub(super) struct Parking {
    parked: PageVec<Parked>,
    /// The last files on which a lock of the host's was found, the latest first.
    locked_by_host: [Option<FileId>; 32],
    /// How many were left after the last try to close them all.
    stubborn: usize,
}

#[derive(Clone, Copy)]
struct Parked {
    file: FileId,
    descriptor: c_int,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// It was opened to hold locks.
    Holding,
    /// An image has closed it. That child of the image's had inherited it.
    Image { heir: Option<pid_t> },
}

impl Parked {
    /// Whether it would be the last of its description, if it were really closed.
    fn is_last(&self) -> bool {
        let Origin::Image { heir } = self.origin else {
            return false;
        };
        heir.is_none_or(|child| !has_inherited(child, self.descriptor, self.file))
            && !has_live_duplicate(self.descriptor, self.file)
    }

    /// Ends the locks that belong to its description.
    fn unlock(&self) {
        // SAFETY: it takes no pointer.
        unsafe { libc::flock(self.descriptor, libc::LOCK_UN) };
        _ = file::set(self.descriptor, &file::whole_file(F_UNLCK));
    }
}

impl Parking {
    pub const fn new() -> Self {
        Self {
            parked: PageVec::new(),
            locked_by_host: [None; 32],
            stubborn: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.parked.is_empty()
    }

    pub fn has(&self, file: FileId) -> bool {
        self.of(file).next().is_some()
    }

    /// Closes an image's descriptor now, or else parks it.
    ///
    /// # Safety
    ///
    /// The image gives it up.
    pub unsafe fn close(&mut self, file: FileId, descriptor: c_int, mut children: impl Iterator<Item = pid_t>) {
        // SAFETY: the caller's promise. The other end of a pipe has to see it close.
        unsafe {
            if !file.is_regular {
                return file::close(descriptor);
            }
            if self.try_to_close(file, Some(descriptor)) {
                return;
            }
        }
        let parked = self.add(
            file,
            descriptor,
            Origin::Image {
                heir: children.find(|&child| has_inherited(child, descriptor, file)),
            },
        );
        if parked.is_last() {
            parked.unlock();
            // That may have been the only lock.
            // SAFETY: it is given no descriptor.
            unsafe { self.try_to_close(file, None) };
        }
        // A job may go through any number of files that are each locked for a moment.
        if self.parked.len() >= 2 * self.stubborn.max(16) {
            self.try_to_close_all();
        }
    }

    /// A description of the file that `model` has open, which nobody else has, to hold locks.
    pub fn borrow(&mut self, file: FileId, model: c_int, access: c_int) -> Option<c_int> {
        let suits = |parked: &Parked| {
            parked.origin == Origin::Holding
                && [access, O_RDWR].contains(&(status_flags(parked.descriptor) & O_ACCMODE))
        };
        let descriptor = self.take(file, suits).map(|parked| parked.descriptor);
        let descriptor = descriptor.or_else(|| file::open_again(file.is_regular.then_some(model)?, access))?;
        KEEPER.own(descriptor);
        Some(descriptor)
    }

    /// Takes back a description that has held locks, and ends those. `is_duplicate` says that it was not borrowed.
    pub fn give_back(&mut self, file: FileId, descriptor: c_int, is_duplicate: bool) {
        if !KEEPER.is_own(descriptor) {
            return;
        }
        _ = file::set(descriptor, &file::whole_file(F_UNLCK));
        if file.is_regular {
            self.add(
                file,
                descriptor,
                if is_duplicate {
                    Origin::Image { heir: None }
                } else {
                    Origin::Holding
                },
            );
        } else {
            // SAFETY: it is the table's.
            unsafe { file::close(descriptor) };
        }
    }

    pub fn reopen(&mut self, file: FileId, flags: c_int) -> Option<c_int> {
        const FIXED: c_int = O_ACCMODE | libc::O_SYNC | libc::O_DIRECT | libc::O_NOATIME | libc::O_PATH;
        let parked = self.take(file, |parked| {
            status_flags(parked.descriptor) & FIXED == flags & FIXED && parked.is_last()
        })?;
        let descriptor = parked.descriptor;
        parked.unlock();
        // SAFETY: it was parked, so nobody else uses it.
        let is_like_new = unsafe {
            libc::fcntl(descriptor, libc::F_SETFL, flags) == 0
                && libc::lseek(descriptor, 0, libc::SEEK_SET) == 0
                && (flags & libc::O_TRUNC == 0 || libc::ftruncate(descriptor, 0) == 0)
        };
        if !is_like_new {
            self.parked.push(parked);
        }
        is_like_new.then(|| hand_out(descriptor, flags & libc::O_CLOEXEC != 0))
    }

    pub fn duplicate(&mut self, file: FileId, original: c_int, lowest: c_int, closes_on_exec: bool) -> Option<c_int> {
        let suits = |parked: &Parked| parked.descriptor >= lowest && are_duplicates(parked.descriptor, original);
        self.take(file, suits)
            .map(|parked| hand_out(parked.descriptor, closes_on_exec))
    }

    pub fn try_to_close_all(&mut self) {
        let mut files: PageVec<FileId> = PageVec::new();
        for parked in self.parked.iter() {
            if !files.contains(&parked.file) {
                files.push(parked.file);
            }
        }
        for file in files {
            // SAFETY: it is given no descriptor.
            unsafe { self.try_to_close(file, None) };
        }
        self.unlock_orphans();
        self.stubborn = self.parked.len();
    }

    /// Ends the locks of each description whose heir has let go of it since.
    pub fn unlock_orphans(&mut self) {
        let was_inherited = |parked: &&mut Parked| matches!(parked.origin, Origin::Image { heir: Some(_) });
        for parked in self
            .parked
            .iter_mut()
            .filter(was_inherited)
            .filter(|parked| parked.is_last())
        {
            parked.unlock();
            parked.origin = Origin::Image { heir: None };
        }
    }

    /// Closes `given` and all parked descriptors of `file`, unless somebody has a lock on it.
    ///
    /// # Safety
    ///
    /// Whoever had `given` gives it up.
    unsafe fn try_to_close(&mut self, file: FileId, given: Option<c_int>) -> bool {
        // The host may have closed one, as daemons close everything.
        self.parked
            .retain(|parked| parked.file != file || KEEPER.is_own(parked.descriptor));
        let Some(model) = given.or_else(|| self.of(file).next()) else {
            return true;
        };
        // A description is not told of its own locks, so one that has none is asked, if there is one.
        let spare = self
            .parked
            .iter()
            .find(|parked| parked.file == file && parked.origin == Origin::Holding);
        let lock = file::any_lock(spare.map_or(model, |spare| spare.descriptor));
        if lock.is_some_and(|lock| lock.l_pid == this_process()) {
            self.note_locked_by_host(file);
        }
        // A guard would be in the way of the locks that the host takes, and one that only reads keeps out no reader.
        let is_locked_by_host = self.locked_by_host.contains(&Some(file));
        let is_for_locking = is_locked_by_host || self.has(file);
        // Parking would keep a `flock` alive past the host's own duplicate, whose close nobody sees.
        let is_given =
            |other| given.is_some_and(|given| other == given || (!is_locked_by_host && are_duplicates(given, other)));
        if lock.is_some() || (is_for_locking && is_open_in_host(file, is_given)) {
            return false;
        }

        let all = || given.into_iter().chain(self.of(file));
        // The host may open the file and take a read lock at any moment.
        let may_write = is_locked_by_host || all().any(|descriptor| file::allows(descriptor, F_WRLCK));
        let close_all = || {
            for descriptor in all() {
                // SAFETY: the caller's promise, and the others are parked.
                unsafe { file::close(descriptor) };
            }
        };
        match guard::closing(model, may_write, close_all) {
            Closing::Done => {}
            // A parked descriptor would keep a script from being run, and this file is not known to be locked at all.
            Closing::Untried if !is_for_locking => close_all(),
            Closing::Untried => return false,
            Closing::Locked(guard) => {
                self.add(file, guard, Origin::Holding);
                return false;
            }
        }
        self.parked.retain(|parked| parked.file != file);
        true
    }

    fn of(&self, file: FileId) -> impl Iterator<Item = c_int> {
        self.parked
            .iter()
            .filter(move |parked| parked.file == file)
            .map(|parked| parked.descriptor)
    }

    fn note_locked_by_host(&mut self, file: FileId) {
        let files = &mut self.locked_by_host;
        let at = files
            .iter()
            .position(|&known| known == Some(file))
            .unwrap_or(files.len() - 1);
        files[..=at].rotate_right(1);
        files[0] = Some(file);
    }

    fn add(&mut self, file: FileId, descriptor: c_int, origin: Origin) -> Parked {
        set_close_on_exec(descriptor, true);
        KEEPER.own(descriptor);
        let parked = Parked {
            file,
            descriptor,
            origin,
        };
        self.parked.push(parked);
        parked
    }

    fn take(&mut self, file: FileId, suits: impl Fn(&Parked) -> bool) -> Option<Parked> {
        let is_fit = |parked: &Parked| parked.file == file && KEEPER.is_own(parked.descriptor) && suits(parked);
        let at = self.parked.iter().position(is_fit)?;
        Some(self.parked.swap_remove(at))
    }
}

fn hand_out(descriptor: c_int, closes_on_exec: bool) -> c_int {
    set_close_on_exec(descriptor, closes_on_exec);
    disown(descriptor);
    descriptor
}

fn set_close_on_exec(descriptor: c_int, closes: bool) {
    // SAFETY: the command takes a number.
    unsafe { libc::fcntl(descriptor, libc::F_SETFD, if closes { libc::FD_CLOEXEC } else { 0 }) };
}
