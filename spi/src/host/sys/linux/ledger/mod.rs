//! What an image took from the process, and how each kind is given back.

pub(super) mod blocks;
pub(super) mod children;
pub(super) mod descriptors;
pub(super) mod kept;
pub(super) mod linker;
pub(super) mod locals;
pub(super) mod mappings;
pub(super) mod signals;
pub(super) mod streams;
pub(super) mod threads;
mod whole;

pub(super) use whole::Ledger;
