//! The calls that change a System V semaphore.

use std::ffi::c_int;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::imports::{Word, int, pointer};

pub(super) fn functions() -> Functions {
    wrap! { "semop semtimedop" => operate }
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
