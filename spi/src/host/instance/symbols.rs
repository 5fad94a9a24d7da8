//! The symbols of a loader's images, for the host and for each other.

use std::ffi::{CString, c_void};
use std::ptr::NonNull;

use crate::LookupError;
use crate::fork::Mutex;
use crate::host::sys;

/// By the connector's name, from when its constructors have run.
#[derive(Default)]
pub(crate) struct LoaderSymbols(Mutex<Vec<(String, sys::Exports)>>);

impl LoaderSymbols {
    pub fn add(&self, connector: &str, exports: sys::Exports) {
        self.0.locked().push((connector.to_owned(), exports));
    }

    /// Call it before `connector` calls a sibling's symbol, to which it may give a block to free.
    pub fn note_caller(&self, connector: &str) {
        for (_, exports) in self.0.locked().iter().filter(|(owner, _)| owner == connector) {
            exports.note_lent();
        }
    }

    /// The address of the one symbol called `name`, for code outside its image to use.
    ///
    /// # Safety
    ///
    /// The images are mapped.
    pub unsafe fn lend(&self, connector: Option<&str>, name: &str) -> Result<NonNull<c_void>, LookupError> {
        // The linker may run an image's code to choose a symbol, so the lock is not held.
        let mut images = self.0.locked().clone();
        images.retain(|(owner, _)| connector.is_none_or(|connector| connector == owner));
        // No symbol has an empty name.
        let symbol = CString::new(name).unwrap_or_default();
        let mut found = Vec::new();
        for (owner, exports) in &images {
            // SAFETY: the caller's promise.
            if let Some(address) = unsafe { exports.find(&symbol) } {
                found.push((owner, exports, address));
            }
        }
        match found[..] {
            [(_, exports, address)] => {
                exports.note_lent();
                Ok(address)
            }
            [] => {
                let owners: Vec<_> = images.iter().map(|(owner, _)| owner.as_str()).collect();
                Err(LookupError::NotExported {
                    interface: name.to_owned(),
                    searched: format!("`{}`", connector.unwrap_or(&owners.join(", "))),
                })
            }
            _ => Err(LookupError::Ambiguous {
                interface: name.to_owned(),
                connectors: found.iter().map(|&(owner, ..)| owner.clone()).collect(),
            }),
        }
    }
}
