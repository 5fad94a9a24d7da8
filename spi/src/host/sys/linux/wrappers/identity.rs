//! The calls that give a process's id, or take one and would not know a thread's for it.

use std::ffi::c_int;

use libc::pid_t;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::imports::{Word, int};
use crate::host::sys::linux::tasks::this_process;

pub(super) fn functions() -> Functions {
    wrap! {
        "getpid __getpid" => own_id,
        "getppid" => parents_id,
        "tgkill@30 clock_getcpuclockid" => with_id,
        "pidfd_open@36" => open,
    }
}

impl Call {
    /// The id that the kernel has for a process that the image names.
    pub(super) fn kernels_id(self, id: Word) -> Word {
        self.note(|ledger| ledger.identity.to_kernel(int(id)) as Word).unwrap_or(id)
    }
}

pub(super) extern "C" fn own_id(call: Call) -> pid_t {
    call.note(|ledger| ledger.identity.get()).unwrap_or_else(this_process)
}

/// A forked child compares it with what `getpid` said before the fork.
pub(super) extern "C" fn parents_id(call: Call) -> pid_t {
    let id = std::os::unix::process::parent_id().cast_signed();
    call.note(|ledger| ledger.identity.to_image(id)).unwrap_or(id)
}

unsafe extern "C" fn with_id(call: Call, id: Word, b: Word, c: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    int(unsafe { call.forward([call.kernels_id(id), b, c]) })
}

unsafe extern "C" fn open(call: Call, id: Word, flags: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    call.own_descriptor(unsafe { call.forward([call.kernels_id(id), flags]) })
}
