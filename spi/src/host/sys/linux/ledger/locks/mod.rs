//! File locks, which each image holds as if it were a process.
//!
//! The kernel gives the locks of `fcntl` and `lockf` to the process, and drops them all when any descriptor of
//! their file is closed. A library such as SQLite therefore settles things within a process in its statics. Each
//! image has statics of its own, so two things have to be made up for.
//!
//! **An image is a lock owner.** For each file that it locks, it gets a [holding](holdings): one more open file
//! description, whose locks conflict with every other's and with the host's. All of the image's descriptors of
//! that file lock through it. Its locks end when the image closes any of them, and at the sweep.
//!
//! **An image's `close` must not drop the host's locks.** The kernel does not say whether the host has any, and the
//! host may take one at any moment. So a file is closed under a [guard](guard), a lock on all of it, which proves
//! that the host has none. While that cannot be had the descriptor is [parked](parking), and the next `open` or `dup`
//! gets it back, so their number stays flat.
//!
//! One lock covers both lists. A forked child closes every descriptor in them, since it inherits no file locks.

mod file;
mod guard;
mod holdings;
mod parking;
mod sharing;

use std::ffi::c_int;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

pub(crate) use file::{FileId, Request};
use holdings::Holdings;
pub(crate) use holdings::{Attempt, Owner};
use libc::pid_t;
use parking::Parking;

use super::descriptors::KEEPER;
use crate::host::sys::linux::os::signal_safe::SignalSafe;
use crate::host::sys::linux::os::thread_state::uncancelled;

static TABLE: SignalSafe<Table> = SignalSafe::new(Table {
    holdings: Holdings::new(),
    parking: Parking::new(),
});

/// Whether the table has any descriptor. In most processes it has none, and an `open` need not look.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Table {
    holdings: Holdings,
    parking: Parking,
}

fn with_table<T>(work: impl FnOnce(&mut Holdings, &mut Parking) -> T) -> T {
    let mut table = TABLE.locked();
    let Table { holdings, parking } = &mut *table;
    let result = uncancelled(|| work(holdings, parking));
    IS_IN_USE.store(!holdings.is_empty() || !parking.is_empty(), SeqCst);
    result
}

pub(crate) fn is_in_use() -> bool {
    IS_IN_USE.load(SeqCst)
}

/// Whether an image has closed this descriptor, though the kernel still has it.
pub(crate) fn is_parked(descriptor: c_int) -> bool {
    KEEPER.is_listed(descriptor) && KEEPER.is_own(descriptor)
}

/// `F_GETLK`: the first lock of another owner's that is in the way.
pub(crate) fn find_conflict(owner: Owner, request: &Request) -> io::Result<Option<libc::flock>> {
    with_table(|holdings, _| holdings.find_conflict(owner, request))
}

/// `F_SETLK`, or the start of `F_SETLKW`. Whoever is told to wait calls [`stop_waiting`] afterwards.
pub(crate) fn try_set(owner: Owner, request: &Request, may_wait: bool) -> io::Result<Attempt> {
    with_table(|holdings, parking| holdings.try_set(owner, request, may_wait, parking))
}

/// Returns false if the description has been given up meanwhile, and with it any lock that the wait has won.
pub(crate) fn stop_waiting() -> bool {
    with_table(|holdings, parking| holdings.stop_waiting(parking))
}

/// Whether closing this descriptor could end somebody's lock. If so, it is for [`close`] to do.
pub(crate) fn is_at_stake(descriptor: c_int) -> bool {
    let Some(file) = FileId::of(descriptor) else {
        return false;
    };
    let is_listed = || is_in_use() && with_table(|holdings, parking| holdings.has(file) || parking.has(file));
    // Elsewhere a guard would cost trips to a server, and a second `close` can mean something to one.
    let is_cheap_to_guard = || file::is_local(descriptor) && file::allows(descriptor, libc::F_UNLCK);
    (file.is_regular && (is_cheap_to_guard() || file::any_lock(descriptor).is_some())) || is_listed()
}

/// Ends an image's locks on a descriptor's file.
pub(crate) fn release(owner: u32, descriptor: c_int) {
    if let Some(file) = is_in_use().then(|| FileId::of(descriptor)).flatten() {
        with_table(|holdings, parking| holdings.release(owner, Some(file), parking));
    }
}

/// Closes a descriptor, as far as its image can tell. `children` are that image's.
///
/// # Safety
///
/// The image gives it up.
pub(crate) unsafe fn close(owner: u32, descriptor: c_int, children: impl Iterator<Item = pid_t>) -> io::Result<()> {
    let file = match FileId::of(descriptor) {
        Some(file) if !is_parked(descriptor) => file,
        _ => return Err(io::Error::from_raw_os_error(libc::EBADF)),
    };
    // What takes long is done outside the table's lock.
    uncancelled(|| {
        let flushed = if file.is_regular {
            file::flush_if_remote(descriptor)
        } else {
            Ok(())
        };
        let _kept = file::keep_if_deleted(descriptor);
        with_table(|holdings, parking| {
            holdings.release(owner, Some(file), parking);
            // SAFETY: the caller's promise.
            unsafe { parking.close(file, descriptor, children) };
        });
        flushed
    })
}

/// A parked descriptor that is as good as a new one from `open` with these flags, if there is one.
pub(crate) fn reopen(file: FileId, flags: c_int) -> Option<c_int> {
    with_table(|_, parking| parking.reopen(file, flags))
}

/// A parked duplicate of `original` whose number is at least `lowest`, if there is one.
pub(crate) fn duplicate(original: c_int, lowest: c_int, closes_on_exec: bool) -> Option<c_int> {
    let file = is_in_use().then(|| FileId::of(original))??;
    with_table(|_, parking| parking.duplicate(file, original, lowest, closes_on_exec))
}

/// Call it when a child has ended.
pub(super) fn note_child_gone() {
    if is_in_use() {
        with_table(|_, parking| parking.unlock_orphans());
    }
}

/// Ends all of an image's locks, and closes the parked descriptors that have become safe to close.
pub(super) fn sweep(owner: u32) {
    if is_in_use() {
        with_table(|holdings, parking| {
            holdings.release(owner, None, parking);
            parking.try_to_close_all();
        });
    }
}

/// In the child of a `fork`, where a description that stayed open would keep the parent's locks for good.
pub(crate) fn forget_the_parents() {
    // SAFETY: only the table uses these, and it is emptied below.
    unsafe { KEEPER.sweep(|_| false) };
    if let Some(mut table) = TABLE.locked_if_used() {
        *table = Table::default();
    }
}
