//! The symbols that `connector!` and `UNMOOR_CONNECTOR` export.

use libloading::Library;

use crate::abi::{Additions, ConnectorTable, InstanceRef, c};

type Entry = extern "C" fn() -> ConnectorTable;

/// Offers the image what has been added to the ABI. That only stores a pointer, so it can precede the constructors.
pub(crate) fn offer(library: &Library, additions: &'static Additions) {
    // SAFETY: the manifest has our ABI version, which fixes this signature. The first release lacks this symbol.
    if let Ok(offer) = unsafe { library.get::<extern "C" fn(*const Additions)>(c"unmoor_connector_additions") } {
        offer(additions);
    }
}

/// The image's table, and its entry's address.
pub(crate) fn enter(library: &Library) -> Result<(ConnectorTable, usize), String> {
    // SAFETY: the manifest has our ABI version, which fixes this signature.
    let entry = *unsafe { library.get::<Entry>(c"unmoor_connector") }.map_err(linker_message)?;
    Ok((entry(), entry as usize))
}

/// Gives an image in C the host's functions, and returns what it has declared so far. It can precede the constructors.
pub(crate) fn enter_c(
    library: &Library,
    host: &'static c::HostTable,
    instance: InstanceRef,
) -> Result<*const c::Entry, String> {
    // SAFETY: the manifest has our ABI version, which fixes this signature. The function only stores its arguments.
    unsafe {
        let entry = library.get::<c::EntryPoint>(c::ENTRY_POINT).map_err(linker_message)?;
        Ok(entry(host, instance))
    }
}

/// The linker's own words, which libloading keeps in the error's source.
pub(super) fn linker_message(error: libloading::Error) -> String {
    std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
}
