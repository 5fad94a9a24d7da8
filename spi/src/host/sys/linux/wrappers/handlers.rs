//! The calls that register a function for the process's exit or its forks.

use std::ffi::c_int;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::Word;
use crate::host::sys::linux::ledger::handlers::{AtFork, Function, Lists};
use crate::host::sys::linux::ledger::process;

pub(super) fn functions() -> Functions {
    wrap! {
        "__cxa_atexit" => at_exit,
        "__cxa_at_quick_exit" => at_quick_exit,
        // The second is what a weak reference binds to. Newer processors have only the first.
        "__register_atfork pthread_atfork=__register_atfork" => at_fork,
    }
}

fn register(call: Call, add: impl FnOnce(&mut Lists)) -> c_int {
    call.note(|ledger| add(&mut ledger.handlers.0.locked()))
        .map_or(libc::ENOMEM, |()| 0)
}

extern "C" fn at_exit(call: Call, function: Function, argument: Word, file: Word) -> c_int {
    // It may need a library whose own cleanup was registered since the host's handler.
    call.note(|ledger| (!ledger.shared_libraries().is_empty()).then(process::run_first_at_exit));
    register(call, |lists| lists.at_exit.push(((function, argument), file)))
}

extern "C" fn at_quick_exit(call: Call, function: Function) -> c_int {
    process::run_at_quick_exit();
    register(call, |lists| lists.at_quick_exit.push((function, 0)))
}

extern "C" fn at_fork(
    call: Call,
    prepare: Option<Function>,
    parent: Option<Function>,
    child: Option<Function>,
) -> c_int {
    call.note(|ledger| process::run_around_forks(ledger.shared_libraries()));
    register(call, |lists| lists.at_fork.push(AtFork { prepare, parent, child }))
}
