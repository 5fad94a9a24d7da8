//! How an image's calls of the C library reach the wrappers, and what some of them leave behind.

pub(super) mod imports;
pub(super) mod side_effects;
pub(super) mod thunks;
