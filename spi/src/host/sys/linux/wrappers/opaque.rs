//! The calls that make or free a converter, a locale or a compiled pattern.

use std::ffi::c_int;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::ledger::opaque::Opaque;

pub(super) fn functions() -> Functions {
    wrap! {
        "iconv_open" => open_converter,
        "newlocale __newlocale" => new_locale,
        "duplocale __duplocale" => duplicate_locale,
        "uselocale __uselocale" => use_locale,
        "iconv_close freelocale __freelocale" => free,
        "regcomp" => compile,
        "regfree" => free_pattern,
    }
}

/// Takes what a call returned, and returns it.
fn own(call: Call, address: Word, object: Opaque) -> Word {
    call.note_made(|ledger| {
        // A shared library or the host could free it unseen.
        if ![0, Word::MAX].contains(&address) && !ledger.may_lose_objects() {
            ledger.opaques.own(address, object);
        }
    });
    address
}

unsafe extern "C-unwind" fn open_converter(call: Call, to: Word, from: Word) -> Word {
    // SAFETY: these are the image's arguments.
    own(call, unsafe { call.forward([to, from]) }, Opaque::Converter)
}

/// It takes over `base`, unless it fails.
unsafe extern "C-unwind" fn new_locale(call: Call, categories: Word, name: Word, base: Word) -> Word {
    call.note(|ledger| ledger.opaques.disown(base));
    // SAFETY: these are the image's arguments.
    own(call, unsafe { call.forward([categories, name, base]) }, Opaque::Locale)
}

unsafe extern "C-unwind" fn duplicate_locale(call: Call, locale: Word) -> Word {
    // SAFETY: it is the image's argument.
    own(call, unsafe { call.forward([locale]) }, Opaque::Locale)
}

unsafe extern "C" fn use_locale(call: Call, locale: Word) -> Word {
    if locale != 0 {
        call.note(|ledger| ledger.opaques.note_used(locale));
    }
    // SAFETY: it is the image's argument.
    unsafe { call.forward([locale]) }
}

unsafe extern "C-unwind" fn free(call: Call, object: Word) -> c_int {
    call.note(|ledger| ledger.opaques.disown(object));
    // SAFETY: it is the image's argument.
    int(unsafe { call.forward([object]) })
}

unsafe extern "C-unwind" fn compile(call: Call, pattern: Word, text: Word, flags: Word) -> c_int {
    // SAFETY: these are the image's arguments. A `regex_t` starts with the address of what was compiled.
    unsafe {
        let error = int(call.forward([pattern, text, flags]));
        if error == 0 {
            own(
                call,
                pointer::<Word>(pattern).read(),
                Opaque::Pattern(*pointer(pattern)),
            );
        }
        error
    }
}

unsafe extern "C-unwind" fn free_pattern(call: Call, pattern: Word) {
    // SAFETY: it is the image's argument, and starts as above.
    unsafe {
        call.note(|ledger| ledger.opaques.disown(pointer::<Word>(pattern).read()));
        call.forward([pattern]);
    }
}
