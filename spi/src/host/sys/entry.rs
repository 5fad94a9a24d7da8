//! The symbols that `connector!` exports.

use libloading::Library;

use crate::abi::{Additions, ConnectorTable};

type Entry = extern "C" fn() -> ConnectorTable;

/// The entry point, whose address also tells where the image is.
pub(super) fn find(library: &Library) -> Result<Entry, String> {
    // SAFETY: the manifest has our ABI version, which fixes this signature.
    unsafe { library.get::<Entry>(c"unmoor_connector") }.map(|entry| *entry).map_err(linker_message)
}

/// Offers the image what has been added to the ABI, and returns its table and its entry's address.
pub(super) fn enter(library: &Library, additions: &'static Additions) -> Result<(ConnectorTable, usize), String> {
    let entry = find(library)?;
    // SAFETY: as in `find`. A connector of the first release lacks this symbol.
    if let Ok(offer) = unsafe { library.get::<extern "C" fn(*const Additions)>(c"unmoor_connector_additions") } {
        offer(additions);
    }
    Ok((entry(), entry as usize))
}

/// The linker's own words, which libloading keeps in the error's source.
pub(super) fn linker_message(error: libloading::Error) -> String {
    std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
}
