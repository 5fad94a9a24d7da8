//! The calls that end the process. Nothing can stop them, but the operator should learn whose they were.

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::Word;
use crate::host::sys::linux::process::last_words;

pub(super) fn functions() -> Functions {
    wrap! {
        "abort" => abort,
        "exit _exit _Exit quick_exit" => exit,
    }
}

unsafe extern "C-unwind" fn abort(call: Call) -> Word {
    call.note(|ledger| last_words::say_of(ledger.number, "aborted"));
    // SAFETY: it has no arguments.
    unsafe { call.forward([]) }
}

unsafe extern "C-unwind" fn exit(call: Call, status: Word) -> Word {
    call.note(|ledger| last_words::say_of(ledger.number, "called `exit`"));
    // SAFETY: that is the image's argument.
    unsafe { call.forward([status]) }
}
