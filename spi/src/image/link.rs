//! An image's link to its host.

use std::sync::atomic::{AtomicPtr, Ordering};

use crate::LoaderId;
use crate::abi::HostLink;

/// Null in a host and in a connector's own unit tests.
///
/// Where images unload, the host finds this section and fills it in within its copy of the file,
/// so that even constructors allocate from the private heap. Elsewhere the entry point sets it.
/// The name of the section is part of ABI 1.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".unmoor_mooring"))]
pub(super) static HOST_LINK: AtomicPtr<HostLink> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
pub(crate) fn link() -> Option<&'static HostLink> {
    // SAFETY: the host keeps a link valid and unchanged for as long as its image is mapped.
    unsafe { HOST_LINK.load(Ordering::Acquire).as_ref() }
}

/// The loader that the calling code belongs to.
pub fn loader() -> LoaderId {
    link().map_or(LoaderId::HOST, |link| LoaderId(link.loader))
}
