//! The code that runs inside each image.

pub(crate) mod additions;
pub(crate) mod allocator;
pub(crate) mod entry;
pub(crate) mod link;
mod logs;
pub(crate) mod parents;
pub(crate) mod registry;
