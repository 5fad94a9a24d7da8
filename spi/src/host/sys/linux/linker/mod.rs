//! What the dynamic linker has loaded, and how to name what is in it.

pub(super) mod libraries;
pub(super) mod objects;
pub(super) mod symbols;
pub(super) mod tls_descriptors;
