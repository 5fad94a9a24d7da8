//! Linux with glibc, where images really unload.
//!
//! The host copies a connector into a memfd and edits the copy before the linker sees it: the
//! image's imports of the C library's resource-making functions are bound, through [`intercept::thunks`], to
//! [`wrappers`] that write the [`ledger`], and its link to the host is filled in. So the ledger is
//! open before the first constructor runs and stays open past the last finaliser, and a connector
//! carries none of this code. The libraries that it needs are copied in the same way, as its [`family`].

mod arch;
mod diagnostics;
mod elf;
mod family;
mod heap;
mod image;
mod intercept;
mod ledger;
mod linker;
mod os;
mod process;
mod reset;
mod retire;
mod wrappers;

pub use diagnostics::allocations::AllocationTracer;
pub use diagnostics::thread_keys::free_thread_keys;
pub use diagnostics::unmapped::{Quarantine, UnmappedRanges, fork_and_wait, has_go_runtime, trim_heap};
pub(crate) use family::GuestCopy;
pub(crate) use heap::HEAP;
pub(crate) use image::closing::{Closed, Image, Meter, freeze_threads, rename_replaced_images};
pub(crate) use image::copy::PrivateCopy;
pub(crate) use image::exports::Exports;
pub(crate) use image::limits::{are_descriptors_short, check_room};
pub(crate) use ledger::transfers::{give_descriptor, take_descriptor};
pub(crate) use process::exceptions::call_catching;
pub(crate) use process::hosting::{is_within_an_image, prepare_process};
pub(crate) use process::impatience::unless_it_waits;
pub use process::last_words::name_crashes;
pub(crate) use process::thread_end::{dedicate_thread, is_thread_ending};
pub use reset::dormant_files;

pub(crate) const CANNOT_UNLOAD: Option<(&str, &str)> = None;
