//! The process's resource limits, which a load must meet with an error and not with its death.

use std::io;

use rustix::process::{Resource, getrlimit};

use crate::host::sys::linux::os::pages::{map_pages, unmap};

/// What a load and its release need beside the image: a heap, some threads' stacks, and the host's own.
const HEADROOM: usize = 32 << 20;

/// Rust aborts when an allocation fails, so a load that would come near the limit does not start.
pub(crate) fn check_room(bytes: u64) -> io::Result<()> {
    if [Resource::As, Resource::Data]
        .into_iter()
        .all(|limit| getrlimit(limit).current.is_none())
    {
        return Ok(());
    }
    let wanted = HEADROOM.saturating_add(bytes as usize);
    let pages = map_pages(wanted).expose_provenance();
    if pages == 0 {
        let message = format!(
            "RLIMIT_AS or RLIMIT_DATA leaves less than the {} MiB that it needs",
            wanted >> 20
        );
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, message));
    }
    // SAFETY: they were just mapped.
    unsafe { unmap(&(pages..pages + wanted)) };
    Ok(())
}

/// Whether seven eighths of the descriptors are in use. Numbers are given out from the bottom.
pub(crate) fn are_descriptors_short() -> bool {
    let Some(limit) = getrlimit(Resource::Nofile).current else {
        return false;
    };
    // SAFETY: this only reads flags.
    let is_open = |number: u64| unsafe { libc::fcntl(number as libc::c_int, libc::F_GETFD) } != -1;
    // Two, since either may be the one that was last closed.
    is_open(limit / 8 * 7) || is_open(limit.saturating_sub(1))
}
