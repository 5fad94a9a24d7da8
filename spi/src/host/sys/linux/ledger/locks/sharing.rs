//! Who else has a descriptor's description, and so its position and its `flock`. A signal handler may ask.

use std::ffi::{CStr, c_int};
use std::io::Write;
use std::mem::MaybeUninit;

use libc::pid_t;
use rustix::fd::{AsFd, AsRawFd};
use rustix::fs::{Mode, OFlags, RawDir};

use super::file::FileId;
use crate::host::sys::linux::ledger::descriptors::KEEPER;

/// Whether two descriptors of one regular file have one description. Not every kernel can be asked that outright.
pub(super) fn are_duplicates(one: c_int, other: c_int) -> bool {
    // SAFETY: the flag is the description's, means nothing to a regular file, and is put back.
    unsafe {
        let flags = libc::fcntl(one, libc::F_GETFL);
        if libc::fcntl(other, libc::F_GETFL) != flags {
            return false;
        }
        libc::fcntl(one, libc::F_SETFL, flags ^ libc::O_NONBLOCK);
        let has_followed = libc::fcntl(other, libc::F_GETFL) != flags;
        libc::fcntl(one, libc::F_SETFL, flags);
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
    any_descriptor(c"/proc/self/fd", |_, name| {
        name.to_str().ok().and_then(|name| name.parse().ok()).is_some_and(is_one)
    })
    .unwrap_or(true)
}

/// Whether a process has the file open. One that has ended, or has changed its user, is taken not to.
pub(super) fn has_open(process: pid_t, file: FileId) -> bool {
    let mut path = [0_u8; 32];
    _ = write!(&mut path[..], "/proc/{process}/fd");
    let folder = CStr::from_bytes_until_nul(&path).unwrap_or_default();
    any_descriptor(folder, |folder, name| FileId::at(folder, name, 0) == Some(file)).unwrap_or(false)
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
