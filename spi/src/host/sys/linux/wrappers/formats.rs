//! The calls that add a conversion to `printf`.

use std::ffi::c_int;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::intercept::side_effects::{LastingCall, SideEffect};
use crate::host::sys::linux::ledger::printing;

pub(super) fn functions() -> Functions {
    wrap! {
        "register_printf_specifier register_printf_function" => set_conversion,
        "register_printf_type" => add_type,
        "register_printf_modifier" => add_modifier,
    }
}

extern "C" fn set_conversion(call: Call, letter: c_int, print: Word, describe: Word) -> c_int {
    // It replaces a conversion that the host has for this letter.
    call.record_lasting(&LastingCall("register_printf_specifier", SideEffect::Process));
    call.note(|ledger| ledger.formats.set_conversion(letter, [print, describe]))
        .unwrap_or(-1)
}

extern "C" fn add_type(call: Call, fetch: Word) -> c_int {
    call.note(|ledger| ledger.formats.add_type(fetch))
        .flatten()
        .unwrap_or(-1)
}

unsafe extern "C" fn add_modifier(_: Call, letters: Word) -> c_int {
    // SAFETY: it is the image's argument.
    unsafe { printing::modifier(pointer(letters)) }
}
