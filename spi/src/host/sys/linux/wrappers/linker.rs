//! The calls to the dynamic linker.

use std::ffi::CStr;
use std::sync::atomic::Ordering;

use super::call::{Call, Functions, wrap};
use crate::host::base::sync::Lock;
use crate::host::sys::linux::imports::{Word, pointer};
use crate::host::sys::linux::libraries;

pub(super) fn functions() -> Functions {
    wrap! {
        "dlopen" => open,
        "dlsym dlvsym" => look_up,
    }
}

unsafe extern "C" fn open(call: Call, name: Word, flags: Word) -> Word {
    // SAFETY: these are the image's arguments, and the name is null or a C string. The library
    // stays for good, as one that the image links does.
    let (handle, name) = unsafe {
        (
            call.forward([name, flags | libc::RTLD_NODELETE as Word]),
            (name != 0).then(|| CStr::from_ptr(pointer(name)).to_string_lossy()),
        )
    };
    if let Some((ledger, name)) =
        call.lockable_ledger().zip(name).filter(|(_, name)| handle != 0 && !libraries::is_known(name))
    {
        ledger.linker.opened.locked().insert(name.into_owned());
    }
    handle
}

/// A wrapped function that is found by name is wrapped all the same.
unsafe extern "C" fn look_up(call: Call, handle: Word, name: Word, version: Word) -> Word {
    let ledger = call.ledger();
    let own = ledger.linker.own_handle.load(Ordering::Acquire).expose_provenance();
    // SAFETY: these are the image's arguments, or its own handle.
    let (address, name) = unsafe {
        let address = match call.forward([handle, name, version]) {
            // The linker takes the host for the caller, so it has not searched the image's own scope.
            0 if own != 0 && [libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&pointer(handle)) => {
                call.forward([own, name, version])
            }
            address => address,
        };
        (address, CStr::from_ptr(pointer(name)))
    };
    ledger.thunks.find(name).filter(|(import, _)| import.real == address).map_or(address, |(_, thunk)| thunk)
}
