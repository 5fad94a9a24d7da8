//! What an image took from the process, and how each kind is given back.

mod blocks;
mod children;
mod constructors;
pub(super) mod descriptors;
mod formats;
pub(super) mod handlers;
mod identity;
pub(super) mod kept;
mod linker;
pub(super) mod loading;
pub(super) mod locals;
pub(super) mod locks;
pub(super) mod mappings;
mod masks;
mod members;
pub(super) mod opaque;
pub(super) mod printing;
pub(super) mod process;
pub(super) mod relays;
mod rings;
mod semaphores;
pub(super) mod signals;
pub(super) mod statics;
pub(super) mod streams;
pub(super) mod threads;
pub(super) mod transfers;
mod unseen;
mod whole;

pub(super) use whole::Ledger;
