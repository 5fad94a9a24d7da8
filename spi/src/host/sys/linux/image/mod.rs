//! A connector's way from its file to an open image, and out of the process again.

pub(super) mod closing;
pub(super) mod copy;
pub(super) mod exports;
pub(super) mod limits;
pub(super) mod opening;
pub(super) mod raw_calls;
