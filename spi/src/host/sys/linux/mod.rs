//! Linux with glibc, where images really unload.
//!
//! The host copies a connector into a memfd and edits the copy before the linker sees it: the
//! image's imports of the C library's resource-making functions are bound, through [`thunks`], to
//! [`wrappers`] that write the [`ledger`], and its link to the host is filled in. So the ledger is
//! open before the first constructor runs and stays open past the last finaliser, and a connector
//! carries none of this code. The libraries that it needs are copied in the same way, as its [`family`].

mod allocations;
mod arch;
mod copy;
mod elf;
mod family;
mod heap;
mod hosting;
mod image;
mod impatience;
mod imports;
mod ledger;
mod libraries;
mod limits;
mod objects;
mod opening;
mod pages;
mod ranges;
mod raw_calls;
mod remains;
mod residue;
mod retire;
mod signal_safe;
mod stack;
mod symbols;
mod tasks;
mod thread_end;
mod thread_keys;
mod thread_state;
mod thunks;
mod tls_descriptors;
mod wiping;
mod wrappers;

pub use allocations::AllocationTracer;
pub(crate) use copy::PrivateCopy;
pub(crate) use heap::HEAP;
pub(crate) use hosting::{is_within_an_image, prepare_process};
pub(crate) use image::{Closed, Image, Meter, freeze_threads, rename_replaced_images};
pub(crate) use impatience::unless_it_waits;
pub(crate) use limits::{are_descriptors_short, check_room};
pub use remains::{Quarantine, Remains, fork_and_wait, has_go_runtime, trim_heap};
pub(crate) use thread_end::{dedicate_thread, is_thread_ending};
pub use thread_keys::free_thread_keys;

pub(crate) const CANNOT_UNLOAD: Option<(&str, &str)> = None;
