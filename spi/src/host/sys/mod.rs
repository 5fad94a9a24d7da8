//! The platform: private copies of a file, images of them, and proof that an image is gone.
//!
//! A `PrivateCopy` opens to an `Image`, which closes to a `Closed`, which sweeps back to a
//! `PrivateCopy`. Only `linux` goes all the way round.

pub(super) mod entry;
#[cfg(unmoor_unloads)]
mod linux;
#[cfg(not(unmoor_unloads))]
mod portable;

#[cfg(unmoor_unloads)]
use linux as platform;
pub use platform::{
    AllocationTracer, Quarantine, UnmappedRanges, dormant_files, fork_and_wait, free_thread_keys, has_go_runtime,
    name_crashes, trim_heap,
};
pub(super) use platform::{
    CANNOT_UNLOAD, Closed, Exports, GuestCopy, HEAP, Image, Meter, PrivateCopy, are_descriptors_short, call_catching,
    check_room, dedicate_thread, freeze_threads, give_descriptor, is_thread_ending, is_within_an_image,
    prepare_process, rename_replaced_images, take_descriptor, unless_it_waits,
};
#[cfg(not(unmoor_unloads))]
use portable as platform;
