//! Reading this thread's call stack.

use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, was_interrupted: *mut c_int) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
}

/// Gives `visit` each frame, innermost first, while it says yes: its address, its function, and whether a signal interrupted it.
pub(crate) fn walk(mut visit: impl FnMut(usize, usize, bool) -> bool) {
    type Visit<'a> = &'a mut dyn FnMut(usize, usize, bool) -> bool;
    unsafe extern "C" fn each(frame: *mut c_void, visit: *mut c_void) -> c_int {
        let mut was_interrupted = 0;
        // SAFETY: the unwinder passes its frame, and what it was given below. Anything but zero stops it.
        unsafe {
            !(*visit.cast::<Visit<'_>>())(
                _Unwind_GetIPInfo(frame, &mut was_interrupted),
                _Unwind_GetRegionStart(frame),
                was_interrupted != 0,
            )
        }
        .into()
    }
    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: `each` takes `visit` back as what it is. The unwinder allocates nothing, and a lock
    // that it needs is not held by a thread that is asleep or printing.
    unsafe { _Unwind_Backtrace(each, (&raw mut visit).cast()) };
}
