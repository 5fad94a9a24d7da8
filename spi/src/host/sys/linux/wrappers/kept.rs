//! Calls that leave something only with certain arguments, or only until the image undoes them.

use std::ffi::{CStr, c_int};

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::intercept::side_effects::{LastingCall, SideEffect};
use crate::host::sys::linux::ledger::kept::Subject;
use crate::host::sys::linux::os::tasks::this_process;

pub(super) fn functions() -> Functions {
    wrap! {
        "popen fopencookie fmemopen open_memstream open_wmemstream fts_open fts64_open catopen" => open,
        "fts_close fts64_close catclose" => close,
        "__register_frame __register_frame_info __register_frame_info_bases
         __register_frame_table __register_frame_info_table __register_frame_info_table_bases" => register_frames,
        "__deregister_frame __deregister_frame_info __deregister_frame_info_bases" => close,
        "setvbuf setbuf setbuffer" => set_buffer,
        "timer_create" => create_timer,
        "timer_delete" => delete_timer,
        "openlog" => open_log,
        "closelog" => close_log,
        "setlocale" => set_locale,
        "prlimit prlimit64" => set_limit,
        "prctl" => prctl,
        "sbrk __sbrk" => move_break,
    }
}

pub(super) const CLOSE_IT: &str = "close it in a release hook";

impl Call {
    /// Forwards a call, and records it as `lasting` if `changes` is true.
    unsafe fn forward_changing<const N: usize>(
        self,
        changes: bool,
        lasting: &'static LastingCall,
        arguments: [Word; N],
    ) -> Word {
        if changes {
            self.record_lasting(lasting);
        }
        // SAFETY: the caller passes the image's arguments.
        unsafe { self.forward(arguments) }
    }
}

/// On x86-64 `fopencookie` takes four more words on the stack, which the later parameters here stand for.
#[allow(clippy::too_many_arguments)]
unsafe extern "C-unwind" fn open(
    call: Call,
    a: Word,
    b: Word,
    c: Word,
    d: Word,
    e: Word,
    f: Word,
    g: Word,
    h: Word,
    i: Word,
    j: Word,
) -> Word {
    // SAFETY: these are the image's arguments, in the places where it put them.
    let object = unsafe { call.forward([a, b, c, d, e, f, g, h, i, j]) };
    if object != 0 && object != Word::MAX {
        // Closing it here could block, or call into the image.
        call.keep(Subject::Object(object), CLOSE_IT);
    }
    object
}

/// As a compiler of code at run time does. Any unwinding in the process would read them.
unsafe extern "C" fn register_frames(call: Call, tables: Word, b: Word, c: Word, d: Word) {
    call.keep(
        Subject::Object(tables),
        "deregister the unwind tables in a release hook",
    );
    // SAFETY: these are the image's arguments.
    unsafe { call.forward([tables, b, c, d]) };
}

unsafe extern "C-unwind" fn close(call: Call, object: Word) -> Word {
    call.undo(Subject::Object(object));
    // SAFETY: it is the image's argument.
    unsafe { call.forward([object]) }
}

unsafe extern "C-unwind" fn set_buffer(call: Call, stream: Word, buffer: Word, c: Word, d: Word) -> c_int {
    if buffer != 0 {
        call.keep(
            Subject::Object(stream),
            "close the stream that uses the buffer in a release hook",
        );
    }
    // SAFETY: these are the image's arguments.
    int(unsafe { call.forward([stream, buffer, c, d]) })
}

unsafe extern "C" fn create_timer(call: Call, clock: Word, event: Word, timer: Word) -> c_int {
    // SAFETY: these are the image's arguments; `event` is null or valid, and success writes `timer`.
    unsafe {
        let result = int(call.forward([clock, event, timer]));
        let notify = pointer::<libc::sigevent>(event)
            .as_ref()
            .map_or(libc::SIGEV_SIGNAL, |event| event.sigev_notify);
        if result == 0 && [libc::SIGEV_SIGNAL, libc::SIGEV_THREAD_ID].contains(&notify) {
            // Its signal goes to the newest handler, whoever has installed that.
            call.record_lasting(&LastingCall("timer_create", SideEffect::Process));
        }
        if result == 0 && notify == libc::SIGEV_THREAD {
            // Its threads are glibc's, and may still be running after the timer is deleted.
            call.record_lasting(&LastingCall("timer_create", SideEffect::Thread));
        } else if result == 0 {
            call.keep(
                Subject::Timer(pointer::<Word>(timer).read()),
                "delete the timer in a release hook",
            );
        }
        result
    }
}

unsafe extern "C" fn delete_timer(call: Call, timer: Word) -> c_int {
    call.undo(Subject::Timer(timer));
    // SAFETY: it is the image's argument.
    int(unsafe { call.forward([timer]) })
}

unsafe extern "C-unwind" fn open_log(call: Call, name: Word, b: Word, c: Word) {
    call.keep(Subject::Log, "call `closelog` in a release hook");
    // SAFETY: these are the image's arguments.
    unsafe { call.forward([name, b, c]) };
}

unsafe extern "C-unwind" fn close_log(call: Call) {
    // SAFETY: it takes no arguments.
    unsafe { call.forward([]) };
    call.undo(Subject::Log);
}

unsafe extern "C" fn set_locale(call: Call, category: Word, locale: Word) -> Word {
    // SAFETY: these are the image's arguments, and a query returns a C string or null.
    unsafe {
        let current = || {
            Some(call.forward([category, 0]))
                .filter(|&name| name != 0)
                .map(|name| CStr::from_ptr(pointer(name)).to_owned())
        };
        let before = current();
        let result = call.forward([category, locale]);
        // A query would invalidate the result, so that is compared instead.
        if result != 0 && before.as_deref() != Some(CStr::from_ptr(pointer(result))) {
            call.record_lasting(&LastingCall("setlocale", SideEffect::Process));
        }
        result
    }
}

unsafe extern "C" fn set_limit(call: Call, process: Word, resource: Word, limit: Word, before: Word) -> c_int {
    let is_own = int(process) == 0 || int(call.kernels_id(process)) == this_process();
    // SAFETY: these are the image's arguments.
    int(unsafe {
        call.forward_changing(
            is_own && limit != 0,
            &LastingCall("prlimit", SideEffect::Process),
            [process, resource, limit, before],
        )
    })
}

pub(super) fn is_process_wide(option: Word) -> bool {
    use libc::*;
    [
        PR_SET_DUMPABLE,
        PR_SET_KEEPCAPS,
        PR_SET_SECCOMP,
        PR_SET_NO_NEW_PRIVS,
        PR_SET_SECUREBITS,
        PR_CAPBSET_DROP,
        PR_SET_MM,
        PR_SET_PDEATHSIG,
        PR_SET_CHILD_SUBREAPER,
        PR_SET_THP_DISABLE,
        PR_SET_PTRACER,
    ]
    .contains(&int(option))
}

unsafe extern "C" fn prctl(call: Call, option: Word, b: Word, c: Word, d: Word, e: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    int(unsafe {
        call.forward_changing(
            is_process_wide(option),
            &LastingCall("prctl", SideEffect::Process),
            [option, b, c, d, e],
        )
    })
}

unsafe extern "C" fn move_break(call: Call, amount: Word) -> Word {
    // SAFETY: it is the image's argument.
    unsafe { call.forward_changing(amount != 0, &LastingCall("sbrk", SideEffect::Unseen), [amount]) }
}
