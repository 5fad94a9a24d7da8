//! Stops a C++ exception at the host's call. Rust cannot catch one, and would abort the process.

use std::cell::Cell;
use std::ffi::c_int;

use crate::host::sys::linux::arch;
use crate::host::sys::linux::intercept::imports::Word;

thread_local! {
    static HAS_THROWN: Cell<bool> = const { Cell::new(false) };
}

/// What the function at `address` returns, or `None` if it throws. The exception is left to the image's sweep.
///
/// # Safety
///
/// The function takes the first so many of these arguments, and its image stays mapped during the call.
pub(crate) unsafe fn call_catching(address: Word, [first, second, third]: [Word; 3]) -> Option<c_int> {
    // SAFETY: the caller's promise.
    let result = unsafe { call_as_handler(first, second, third, address) };
    (!HAS_THROWN.take()).then_some(result)
}

arch::frame_with_personality!(call_as_handler, handle);

/// The personality routine of the Itanium C++ ABI, which the unwinder asks about that frame.
///
/// It sets no landing pad, so the frame goes on as if its call had returned.
extern "C" fn handle(_version: c_int, actions: c_int) -> c_int {
    const SEARCH_PHASE: c_int = 1;
    const FORCE_UNWIND: c_int = 8;
    const HANDLER_FOUND: c_int = 6;
    const INSTALL_CONTEXT: c_int = 7;
    const CONTINUE_UNWIND: c_int = 8;

    // That is a thread's cancellation or exit, which must not be stopped.
    if actions & FORCE_UNWIND != 0 {
        return CONTINUE_UNWIND;
    }
    if actions & SEARCH_PHASE != 0 {
        return HANDLER_FOUND;
    }
    HAS_THROWN.set(true);
    INSTALL_CONTEXT
}
