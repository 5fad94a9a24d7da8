//! The calls that give a process's id, or take one and would not know a thread's for it.

use std::ffi::c_int;

use libc::pid_t;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::imports::{Word, int, pointer};
use crate::host::sys::linux::residue::{Mark, Residue};
use crate::host::sys::linux::tasks::this_process;

pub(super) fn functions() -> Functions {
    wrap! {
        "getpid __getpid" => own_id,
        "getppid" => parents_id,
        "tgkill@30 clock_getcpuclockid" => with_id,
        "pidfd_open@36" => open,
        "setpgid __setpgid" => set_group,
        "sched_getaffinity sched_setaffinity sched_getscheduler sched_setscheduler sched_getparam sched_setparam" => schedule,
        "sendmsg" => send,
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

unsafe extern "C" fn set_group(call: Call, id: Word, group: Word) -> c_int {
    let (id, group) = (call.kernels_id(id), call.kernels_id(group));
    if [0, this_process()].contains(&int(id)) {
        call.mark(&Mark("setpgid", Residue::Process));
    }
    // SAFETY: these are the image's arguments.
    int(unsafe { call.forward([id, group]) })
}

/// These are about one thread. A program that names itself means the thread that it runs on.
unsafe extern "C" fn schedule(call: Call, id: Word, b: Word, c: Word) -> c_int {
    let is_itself = int(call.kernels_id(id)) != int(id);
    // SAFETY: these are the image's arguments.
    int(unsafe { call.forward([if is_itself { 0 } else { id }, b, c]) })
}

/// The kernel refuses credentials that have another id than the process's.
unsafe extern "C-unwind" fn send(call: Call, socket: Word, message: Word, flags: Word) -> isize {
    // SAFETY: these are the image's arguments. It has written its id there, so that place is writable.
    unsafe {
        let place = claimed_id(pointer(message));
        let claimed = place.map(|place| (place, place.read_unaligned()));
        let replaced = claimed.filter(|&(_, id)| int(call.kernels_id(id as Word)) != id);
        replaced.inspect(|&(place, id)| place.write_unaligned(int(call.kernels_id(id as Word))));
        let length = call.forward([socket, message, flags]).cast_signed();
        replaced.inspect(|&(place, id)| place.write_unaligned(id));
        length
    }
}

/// Where a message's credentials have their process id.
///
/// # Safety
///
/// It is null or a valid message.
unsafe fn claimed_id(message: *const libc::msghdr) -> Option<*mut pid_t> {
    // SAFETY: the caller's promise.
    unsafe {
        let first = libc::CMSG_FIRSTHDR(message.as_ref()?).as_ref();
        let mut headers = std::iter::successors(first, |&header| libc::CMSG_NXTHDR(message, header).as_ref());
        let header = headers
            .find(|header| (header.cmsg_level, header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_CREDENTIALS))?;
        Some(pointer(libc::CMSG_DATA(header).addr()))
    }
}
