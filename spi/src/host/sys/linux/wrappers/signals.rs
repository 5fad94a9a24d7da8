//! The calls that set a signal's disposition.

use std::ffi::c_int;

use libc::sighandler_t;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::effect::Effect;
use crate::host::sys::linux::ledger::signals::Action;

pub(super) fn functions() -> Functions {
    wrap! {
        "sigaction __sigaction" => sigaction,
        "signal bsd_signal ssignal" => signal::<{ libc::SA_RESTART }>,
        "sysv_signal __sysv_signal" => signal::<{ libc::SA_RESETHAND | libc::SA_NODEFER }>,
    }
}

unsafe extern "C" fn sigaction(call: Call, signal: c_int, asked: *const Action, before: *mut Action) -> c_int {
    // SAFETY: both pointers are the image's, and null or valid.
    unsafe {
        if let Some(ledger) = call.lockable_ledger() {
            // What a finaliser installs would outlive the image.
            let asked = asked.as_ref().copied().filter(|_| !ledger.gate.is_shut());
            if let Some(previous) = ledger.signals.exchange(signal, asked) {
                ledger.gate.note_new_entry();
                before.as_mut().into_iter().for_each(|before| *before = previous);
                return 0;
            }
        }
        // A bad request gets its `errno` here. A good one has found no relay.
        let result = libc::sigaction(signal, asked, before);
        if result == 0 && !asked.is_null() {
            call.keep_for_good(Effect::Callback);
        }
        result
    }
}

unsafe extern "C" fn signal<const FLAGS: c_int>(call: Call, signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: zero is a valid `sigaction`, with an empty mask.
    unsafe {
        let mut before: Action = std::mem::zeroed();
        let asked = Action { sa_sigaction: handler, sa_flags: FLAGS, ..before };
        if sigaction(call, signal, &asked, &mut before) == 0 { before.sa_sigaction } else { libc::SIG_ERR }
    }
}
