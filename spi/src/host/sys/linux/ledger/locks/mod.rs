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
//! host may take one at any moment. So a descriptor of a file that anybody locks is [parked](parking) instead. It is
//! really closed under a lock on the whole file, which proves that the host has none. Until that can be had, the
//! next `open` of the file gets a parked descriptor back, so their number stays flat.
//!
//! One lock covers both lists. A forked child closes every descriptor in them, since it inherits no file locks.

mod file;
mod holdings;
mod parking;

use std::ffi::c_int;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

pub(crate) use file::{FileId, Request, is_locked};
use holdings::Holdings;
pub(crate) use holdings::{Attempt, Owner};
use parking::{Parking, Use};

use super::descriptors::{Descriptors, KEEPER, disown};
use crate::host::sys::linux::signal_safe::SignalSafe;
use crate::host::sys::linux::thread_state::uncancelled;

static TABLE: SignalSafe<Table> = SignalSafe::new(Table { holdings: Holdings::new(), parking: Parking::new() });

/// Whether the table has anything. Most processes lock no file, and pay nothing for it.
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

/// `F_GETLK`: the first lock of another owner's that is in the way.
pub(crate) fn find_conflict(owner: Owner, request: &Request) -> io::Result<Option<libc::flock>> {
    with_table(|holdings, _| holdings.find_conflict(owner, request))
}

/// `F_SETLK`, or the start of `F_SETLKW`. Whoever is told to wait calls [`stop_waiting`] afterwards.
pub(crate) fn try_set(owner: Owner, request: &Request, may_wait: bool) -> io::Result<Attempt> {
    with_table(|holdings, parking| holdings.try_set(owner, request, may_wait, parking))
}

pub(crate) fn stop_waiting() {
    with_table(|holdings, _| holdings.stop_waiting());
}

/// Whether closing this descriptor could end somebody's lock.
pub(crate) fn is_at_stake(descriptor: c_int) -> bool {
    let is_listed = |file| with_table(|holdings, parking| holdings.has(file) || parking.has(file));
    (is_in_use() && FileId::of(descriptor).is_some_and(is_listed)) || is_locked(descriptor)
}

/// Ends an image's locks on a descriptor's file.
pub(crate) fn release(owner: u32, descriptor: c_int) {
    if let Some(file) = FileId::of(descriptor) {
        with_table(|holdings, parking| holdings.release(owner, Some(file), parking));
    }
}

/// Closes a descriptor that [`is_at_stake`], as far as its image can tell.
///
/// `has_children` says whether another process may have inherited it.
///
/// # Safety
///
/// The image gives it up.
pub(crate) unsafe fn close(descriptors: &Descriptors, descriptor: c_int, has_children: bool) {
    let is_alone = !has_children && descriptors.is_own(descriptor) && !descriptors.has_duplicate(descriptor);
    let Some(file) = FileId::of(descriptor) else { return disown(descriptor) };
    with_table(|holdings, parking| {
        holdings.release(descriptors.id, Some(file), parking);
        // SAFETY: the caller's promise.
        unsafe { parking.add(file, descriptor, if is_alone { Use::Reopening } else { Use::Nothing }) };
        parking.try_to_close(file);
    });
}

/// A parked descriptor that is as good as a new one from `open` with these flags, if there is one.
pub(crate) fn reopen(file: FileId, flags: c_int) -> Option<c_int> {
    with_table(|_, parking| parking.reopen(file, flags))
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
