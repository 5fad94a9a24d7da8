//! Libraries and symbols that an image asks the linker for while it runs.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::host::base::sync::Lock;
use crate::host::base::{Manifest, Root};
use crate::host::sys::linux::libraries;

pub(crate) struct Linker {
    connector: String,
    vouched: Vec<String>,
    pub own_handle: AtomicPtr<c_void>,
    pub opened: Mutex<BTreeSet<String>>,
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
