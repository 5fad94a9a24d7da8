//! The calls that change a System V semaphore.

use std::ffi::c_int;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::ledger::process::open_ledgers;
use crate::host::sys::linux::os::thread_state::keeping_errno;

pub(super) fn functions() -> Functions {
    wrap! {
        "semop semtimedop" => operate,
        "semctl" => control,
    }
}

unsafe extern "C" fn operate(call: Call, set: Word, operations: Word, count: Word, timeout: Word) -> c_int {
    // SAFETY: these are the image's arguments, and the kernel has just read that many operations.
    unsafe {
        let result = int(call.forward([set, operations, count, timeout]));
        if result == 0 {
            let operations = std::slice::from_raw_parts(pointer(operations), count);
            call.note(|ledger| ledger.semaphores.note(int(set), operations));
        }
        result
    }
}

unsafe extern "C" fn control(call: Call, set: c_int, number: c_int, command: c_int, value: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    let result = int(unsafe { call.forward([set as Word, number as Word, command as Word, value]) });
    if result == 0 && [libc::SETVAL, libc::SETALL, libc::IPC_RMID].contains(&command) {
        let number = (command == libc::SETVAL).then_some(number);
        keeping_errno(|| {
            for ledger in open_ledgers() {
                ledger.semaphores.note_set(set, number);
            }
        });
    }
    result
}
