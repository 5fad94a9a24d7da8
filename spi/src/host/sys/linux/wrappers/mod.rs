//! What an image calls in place of the C library's functions that make or end a resource.
//!
//! Each module lists its calls in `functions`, and writes the part of the ledger that has its
//! name. `pins` lists the calls that cannot be undone.

mod blocks;
mod call;
mod children;
mod descriptors;
mod endings;
mod formats;
mod handlers;
mod identity;
mod kept;
mod linker;
mod locals;
mod locks;
mod mappings;
mod opaque;
mod pins;
mod results;
mod semaphores;
mod signals;
mod statics;
mod streams;
mod syscalls;
mod table;
mod threads;
mod waits;

pub(super) use table::imports;
