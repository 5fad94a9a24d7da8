//! The symbols of an image, for callers outside it.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use super::closing::Image;
use crate::host::sys::linux::intercept::imports::pointer;
use crate::host::sys::linux::ledger::Ledger;
use crate::host::sys::linux::linker::libraries;

/// It may outlive its image, and keeps nothing of it.
#[derive(Clone)]
pub(crate) struct Exports(Weak<Ledger>);

impl Image {
    pub fn exports(&self) -> Exports {
        Exports(Arc::downgrade(&self.backing.ledger))
    }
}

impl Exports {
    /// What the connector or a private library that it links has under `name`. What is the process's own is not found.
    ///
    /// # Safety
    ///
    /// The image is mapped.
    pub unsafe fn find(&self, name: &CStr) -> Option<NonNull<c_void>> {
        let ledger = self.0.upgrade()?;
        let address = libraries::look_up(ledger.scope()?, name)?;
        ledger.members.at(address)?;
        NonNull::new(pointer(address))
    }

    pub fn is_code(&self, address: NonNull<c_void>) -> bool {
        let Some(ledger) = self.0.upgrade() else { return false };
        let mut code = ledger
            .members
            .mapped()
            .flat_map(|(file, addresses)| file.facts.code(addresses.start));
        code.any(|segment| segment.contains(&address.addr().get()))
    }

    /// Call it before code outside the image gets a symbol.
    pub fn note_lent(&self) {
        if let Some(ledger) = self.0.upgrade() {
            ledger.note_foreign_caller();
        }
    }
}
