//! Libraries and symbols that an image asks the linker for while it runs.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_void};
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::{Call, Functions, Word, import_index, imports, pointer, wrap};
use crate::host::sync::Lock;
use crate::host::sys::linux::libraries;
use crate::host::{Manifest, Root};

pub(super) fn functions() -> Functions {
    wrap! {
        "dlopen" => open,
        "dlsym dlvsym" => look_up,
    }
}

pub(in super::super) struct Linker {
    connector: String,
    vouched: Vec<String>,
    own_handle: AtomicPtr<c_void>,
    opened: Mutex<BTreeSet<String>>,
}

impl Linker {
    pub fn new(manifest: &Manifest) -> Self {
        Self {
            connector: manifest.name.clone(),
            vouched: manifest.vouched.clone(),
            own_handle: AtomicPtr::default(),
            opened: Mutex::default(),
        }
    }

    pub fn set_own_handle(&self, handle: *mut c_void) {
        self.own_handle.store(handle, Ordering::Release);
    }

    pub fn roots(&self) -> Vec<Root> {
        self.opened
            .locked()
            .iter()
            .filter_map(|library| libraries::root(&self.connector, &self.vouched, library))
            .collect()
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
    if let Some((ledger, name)) = call.books().zip(name).filter(|(_, name)| handle != 0 && !libraries::is_known(name)) {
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
    import_index(name)
        .filter(|&index| imports()[index].real == address)
        .map_or(address, |index| ledger.thunks.address(index))
}
