//! What a host needs of the process that it finds itself in.

use crate::host::sys::linux::ledger::process;
use crate::host::sys::linux::linker::objects;

/// Call it before a host does anything else.
pub(crate) fn prepare_process() {
    if is_within_an_image() {
        return;
    }
    stay_loaded();
    process::follow_forks();
}

/// Whether this code belongs to a connector or to one of its private libraries. Its imports are thunks then.
pub(crate) fn is_within_an_image() -> bool {
    let dlopen = std::hint::black_box(libc::dlopen as *const ());
    objects::find_map(|object| object.has(dlopen.addr(), 0).then_some(())).is_none()
}

/// The host may be a library, such as a module of Python's, that somebody closes. But glibc, the kernel and
/// the images keep pointers to its code.
fn stay_loaded() {
    let here = (stay_loaded as *const ()).addr();
    let name = objects::find_map(|object| object.has(here, 0).then(|| object.name().to_owned()));
    // The program itself has no name.
    if let Some(name) = name.filter(|name| !name.is_empty()) {
        // SAFETY: it is loaded already, so no code runs.
        unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
    }
}
