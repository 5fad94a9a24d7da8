//! The process of an isolated loader, from the inside.

mod entry;
mod family;
mod service;

pub(super) use entry::register;
