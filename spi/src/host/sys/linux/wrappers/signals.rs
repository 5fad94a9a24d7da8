//! The calls that set a signal's disposition, or a thread's signal mask or signal stack, and those that leave a handler.

use std::ffi::c_int;

use libc::sighandler_t;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::{Word, int};
use crate::host::sys::linux::intercept::side_effects::{LastingCall, SideEffect};
use crate::host::sys::linux::ledger::relays::{self, Action};
use crate::host::sys::linux::ledger::{Ledger, locks};
use crate::host::sys::linux::os::tasks::this_thread;
use crate::host::sys::linux::os::thread_state::{set_errno, signal_mask};

pub(super) fn functions() -> Functions {
    wrap! {
        "sigaction __sigaction" => sigaction,
        "signal bsd_signal ssignal" => signal::<{ libc::SA_RESTART }>,
        "sysv_signal __sysv_signal" => signal::<{ libc::SA_RESETHAND | libc::SA_NODEFER }>,
        "sigaltstack" => sigaltstack,
        "longjmp _longjmp siglongjmp __longjmp_chk" => jump,
        "pthread_sigmask sigprocmask sigblock sigsetmask sighold sigrelse" => set_mask,
    }
}

unsafe extern "C" fn sigaction(call: Call, signal: c_int, asked: *const Action, before: *mut Action) -> c_int {
    // SAFETY: both pointers are the image's, and null or valid.
    unsafe {
        let copied = asked.as_ref().copied();
        let reaps_all = |asked: Action| asked.sa_sigaction == libc::SIG_IGN || asked.sa_flags & libc::SA_NOCLDWAIT != 0;
        if signal == libc::SIGCHLD && copied.is_some_and(reaps_all) {
            // Meanwhile nobody in the process can learn how a child has ended.
            call.record_lasting(&LastingCall("sigaction(SIGCHLD, SIG_IGN)", SideEffect::Process));
        }
        let exchange = |ledger: &Ledger| {
            if copied.is_some_and(|asked| ![libc::SIG_DFL, libc::SIG_IGN].contains(&asked.sa_sigaction)) {
                ledger.prepare_for_handlers();
            }
            // What a finaliser installs would outlive the image.
            let wanted = if ledger.gate.is_shut() { None } else { copied };
            let previous = ledger.signals.exchange(signal, wanted);
            ledger.gate.note_new_entry();
            previous
        };
        if let Some(previous) = call.note(exchange).flatten() {
            if let Some(before) = before.as_mut() {
                *before = previous;
            }
            return 0;
        }
        // A bad request gets its `errno` here. A good one has found no relay.
        let result = libc::sigaction(signal, asked, before);
        if result == 0 && !asked.is_null() {
            call.record_lasting(&LastingCall("sigaction", SideEffect::Callback));
        }
        result
    }
}

unsafe extern "C" fn signal<const FLAGS: c_int>(call: Call, signal: c_int, handler: sighandler_t) -> sighandler_t {
    if handler == libc::SIG_ERR {
        set_errno(libc::EINVAL);
        return libc::SIG_ERR;
    }
    // SAFETY: zero is a valid `sigaction`, with an empty mask.
    unsafe {
        let mut before: Action = std::mem::zeroed();
        let mut asked = Action {
            sa_sigaction: handler,
            sa_flags: FLAGS,
            ..before
        };
        if FLAGS & libc::SA_NODEFER == 0 {
            libc::sigaddset(&mut asked.sa_mask, signal);
        }
        if sigaction(call, signal, &asked, &mut before) == 0 {
            before.sa_sigaction
        } else {
            libc::SIG_ERR
        }
    }
}

unsafe extern "C-unwind" fn jump(call: Call, place: Word, value: Word) {
    call.note(|ledger| {
        let may_leave_handler =
            relays::note_jump(ledger.descriptors.id, |address| ledger.members.at(address).is_some());
        // That is the old way to give a wait for a lock a timeout.
        if may_leave_handler && locks::is_in_use() {
            locks::stop_waiting();
        }
    });
    // SAFETY: these are the image's arguments, and this frame has nothing to drop.
    unsafe { call.forward([place, value]) };
}

unsafe extern "C" fn set_mask(call: Call, a: Word, b: Word, c: Word) -> c_int {
    let before = signal_mask();
    // SAFETY: these are the image's arguments.
    let result = int(unsafe { call.forward([a, b, c]) });
    let after = signal_mask();
    if before != after {
        call.note(|ledger| ledger.masks.note(before, after));
    }
    result
}

unsafe extern "C" fn sigaltstack(call: Call, stack: Word, before: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    int(set_stack(call, stack, || unsafe { call.forward([stack, before]) }))
}

pub(super) fn set_stack(call: Call, stack: Word, make: impl FnOnce() -> Word) -> Word {
    let current = || {
        let mut stack = libc::stack_t {
            ss_sp: std::ptr::null_mut(),
            ss_flags: 0,
            ss_size: 0,
        };
        // SAFETY: this only reads, and cannot fail. The kernel has null for none.
        unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
        stack.ss_sp.addr()
    };
    let before = current();
    let result = make();
    if stack != 0 && int(result) == 0 {
        call.note(|ledger| ledger.kept.exchange_stack(this_thread(), before, current()));
    }
    result
}
