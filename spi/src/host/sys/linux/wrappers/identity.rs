//! The calls that give a process's id, or take one and would not know a thread's for it.

use std::ffi::c_int;

use libc::pid_t;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::intercept::side_effects::{LastingCall, SideEffect};
use crate::host::sys::linux::os::tasks::this_process;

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
        self.note(|ledger| ledger.identity.to_kernel(int(id)) as Word)
            .unwrap_or(id)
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
    let id = call.kernels_id(id);
    let group = call.kernels_id(group);
    if [0, this_process()].contains(&int(id)) {
        call.record_lasting(&LastingCall("setpgid", SideEffect::Process));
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

/// The kernel refuses credentials that have another id than the process's, so those are sent from a copy.
unsafe extern "C-unwind" fn send(call: Call, socket: Word, message: Word, flags: Word) -> isize {
    /// Credentials, and as many descriptors as one message can have.
    const ROOM: usize = 144;
    // SAFETY: these are the image's arguments. The copy has the same control messages, in memory that is aligned alike.
    unsafe {
        let given = pointer::<libc::msghdr>(message)
            .as_ref()
            .filter(|given| !given.msg_control.is_null());
        let Some(given) = given.filter(|given| (1..=ROOM * size_of::<Word>()).contains(&given.msg_controllen)) else {
            return call.forward([socket, message, flags]).cast_signed();
        };
        // The last message may be cut short after its header.
        let mut control = [0 as Word; ROOM + 1];
        let copy = libc::msghdr {
            msg_control: control.as_mut_ptr().cast(),
            ..*given
        };
        copy.msg_control
            .copy_from_nonoverlapping(given.msg_control, given.msg_controllen);
        let mut header = libc::CMSG_FIRSTHDR(&copy);
        while !header.is_null() {
            let is_whole = (*header).cmsg_len == libc::CMSG_LEN(size_of::<libc::ucred>() as u32) as usize;
            if is_whole && ((*header).cmsg_level, (*header).cmsg_type) == (libc::SOL_SOCKET, libc::SCM_CREDENTIALS) {
                let id = libc::CMSG_DATA(header).cast::<pid_t>();
                *id = int(call.kernels_id(*id as Word));
            }
            header = libc::CMSG_NXTHDR(&copy, header);
        }
        call.forward([socket, (&raw const copy).expose_provenance(), flags])
            .cast_signed()
    }
}
