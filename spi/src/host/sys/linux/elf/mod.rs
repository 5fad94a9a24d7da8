//! What the host needs to know of an ELF file, and the edits that it makes to a copy.

mod edits;
mod facts;
mod layout;
mod routines;

pub(super) use edits::Edit;
pub(super) use facts::{Facts, Import, is_native};
