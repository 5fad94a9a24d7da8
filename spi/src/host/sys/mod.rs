//! The platform: private copies of a file, images of them, and proof that an image is gone.
//!
//! A `PrivateCopy` opens to an `Image`, which closes to a `Closed`, which sweeps back to a
//! `PrivateCopy`. Only `linux` goes all the way round.

#[cfg(unmoor_unloads)]
mod linux;
#[cfg(not(unmoor_unloads))]
mod portable;

#[cfg(unmoor_unloads)]
use linux as platform;
pub use platform::free_thread_keys;
pub(super) use platform::{CANNOT_UNLOAD, Closed, HEAP, Image, Meter, PrivateCopy};
#[cfg(not(unmoor_unloads))]
use portable as platform;

use crate::abi::ConnectorTable;

/// Calls the function that `connector!` exports, and returns its address too.
fn enter(library: &libloading::Library) -> Result<(ConnectorTable, usize), String> {
    // SAFETY: the manifest has our ABI version, which fixes this signature.
    let entry =
        unsafe { library.get::<extern "C" fn() -> ConnectorTable>(c"unmoor_connector") }.map_err(linker_message)?;
    Ok((entry(), *entry as usize))
}

/// The linker's own words, which libloading keeps in the error's source.
fn linker_message(error: libloading::Error) -> String {
    std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
}
