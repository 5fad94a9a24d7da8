//! Who else has a descriptor's description, and so its position and its `flock`. A signal handler may ask.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;

use libc::pid_t;
use rustix::fd::{AsFd, AsRawFd};
use rustix::fs::{Mode, OFlags, RawDir};

use super::file::{FileId, ShortPath, allows, read_all, status_flags};
use crate::host::sys::linux::ledger::descriptors::{KEEPER, has_owner};

/// Whether two descriptors of one regular file have one description.
pub(super) fn are_duplicates(one: c_int, other: c_int) -> bool {
    follows(one, || status_flags(other))
}

/// Whether `other_flags` changes when this descriptor's flags do. Not every kernel can be asked about duplicates outright.
fn follows<T: PartialEq>(descriptor: c_int, other_flags: impl Fn() -> T) -> bool {
    let flags = status_flags(descriptor);
    let before = other_flags();
    // SAFETY: the flag is the description's, means nothing to a regular file, and is put back.
    unsafe {
        libc::fcntl(descriptor, libc::F_SETFL, flags ^ libc::O_NONBLOCK);
        let has_followed = other_flags() != before;
        libc::fcntl(descriptor, libc::F_SETFL, flags);
        has_followed
    }
}

/// Whether the host or an image still uses a duplicate of this descriptor, or that cannot be told.
pub(super) fn has_live_duplicate(descriptor: c_int, file: FileId) -> bool {
    let is_one = |other| {
        other != descriptor
            && FileId::of(other) == Some(file)
            && !KEEPER.is_own(other)
            && are_duplicates(descriptor, other)
    };
    any_own_descriptor(is_one).unwrap_or(true)
}

/// Whether the host is known to have the file open, by a descriptor that is not to be ignored.
pub(super) fn is_open_in_host(file: FileId, is_ignored: impl Fn(c_int) -> bool) -> bool {
    let may_lock_it = |other| FileId::of(other) == Some(file) && allows(other, libc::F_UNLCK);
    any_own_descriptor(|other| !has_owner(other) && may_lock_it(other) && !is_ignored(other)) == Some(true)
}

fn any_own_descriptor(test: impl Fn(c_int) -> bool) -> Option<bool> {
    any_descriptor(c"/proc/self/fd", |_, name| {
        name.to_str().ok().and_then(|name| name.parse().ok()).is_some_and(&test)
    })
}

/// Whether a child has a duplicate of this descriptor. One that has ended, or has changed its user, is taken not to.
pub(super) fn has_inherited(child: pid_t, descriptor: c_int, file: FileId) -> bool {
    let flags_of = |name: &CStr| {
        let text = read_all(&ShortPath::new(format_args!(
            "/proc/{child}/fdinfo/{}",
            name.to_str().ok()?
        )))?;
        let flags = str::from_utf8(&text)
            .ok()?
            .lines()
            .find_map(|line| line.strip_prefix("flags:"))?;
        u32::from_str_radix(flags.trim(), 8).ok()
    };
    let is_duplicate =
        |folder, name: &CStr| FileId::at(folder, name, 0) == Some(file) && follows(descriptor, || flags_of(name));
    any_descriptor(&ShortPath::new(format_args!("/proc/{child}/fd")), is_duplicate).unwrap_or(false)
}

/// `test` is given the open folder, and the name of each entry.
fn any_descriptor(folder: &CStr, test: impl Fn(c_int, &CStr) -> bool) -> Option<bool> {
    let folder = rustix::fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(folder.as_fd(), &mut buffer);
    while let Some(entry) = entries.next() {
        if test(folder.as_raw_fd(), entry.ok()?.file_name()) {
            return Some(true);
        }
    }
    Some(false)
}
