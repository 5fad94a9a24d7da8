//! How many forks lie between this process and the one that started.

#![cfg_attr(
    not(all(feature = "host", unmoor_unloads)),
    allow(dead_code, reason = "only such a host follows forks")
)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// How many threads are within `fork`. A child finds at least one here, until it has noticed what it is.
static FORKS_UNDER_WAY: AtomicU32 = AtomicU32::new(0);

/// Counts each `fork` when it starts and when it ends.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// How many threads are within [`without_forks`].
static FORKS_FORBIDDEN: AtomicU32 = AtomicU32::new(0);

/// How many threads are within [`lost_in_a_fork`].
static AT_RISK: AtomicU32 = AtomicU32::new(0);

/// The process that the forking threads belong to.
static PARENT: AtomicU32 = AtomicU32::new(0);

/// The latest generation in which a value had to be replaced.
static LAST_LOSS: AtomicU32 = AtomicU32::new(0);

/// A number that changes only in the child of a `fork`. A signal handler may ask for it.
#[inline]
pub fn generation() -> u32 {
    crate::image::additions::fork_generation().unwrap_or_else(|| of_host())
}

#[inline]
pub(crate) extern "C" fn of_host() -> u32 {
    // An older library's child handler runs before ours, and may already call an image.
    if FORKS_UNDER_WAY.load(SeqCst) > 0 && PARENT.load(SeqCst) != std::process::id() {
        in_child();
    }
    GENERATION.load(Relaxed)
}

/// A number that has changed if this process may have made a child with `fork`.
pub(crate) fn forks_so_far() -> u32 {
    FORKS.load(SeqCst)
}

pub(crate) extern "C" fn before_fork() {
    FORKS.fetch_add(1, SeqCst);
    PARENT.store(std::process::id(), SeqCst);
    FORKS_UNDER_WAY.fetch_add(1, SeqCst);
    while FORKS_FORBIDDEN.load(SeqCst) > 0 {
        std::thread::yield_now();
    }
}

/// Does `work` while no child is made, unless a fork is under way. It must wait for nothing, and block signals.
pub(crate) fn without_forks<T>(work: impl FnOnce() -> T) -> Option<T> {
    FORKS_FORBIDDEN.fetch_add(1, SeqCst);
    let result = (FORKS_UNDER_WAY.load(SeqCst) == 0).then(work);
    FORKS_FORBIDDEN.fetch_sub(1, SeqCst);
    result
}

pub(crate) extern "C" fn in_parent() {
    FORKS.fetch_add(1, SeqCst);
    FORKS_UNDER_WAY.fetch_sub(1, SeqCst);
}

/// Only the first call after a `fork` counts. The process has one thread then.
pub(crate) fn in_child() {
    if FORKS_UNDER_WAY.swap(0, SeqCst) > 0 {
        FORKS_FORBIDDEN.store(0, SeqCst);
        let generation = GENERATION.fetch_add(1, Relaxed) + 1;
        if AT_RISK.swap(0, SeqCst) > 0 {
            note_loss(generation);
        }
    }
}

/// Does `work` with a lock that no child can repair, such as the linker's. A child of that moment counts it as a loss.
pub(crate) fn lost_in_a_fork<T>(work: impl FnOnce() -> T) -> T {
    AT_RISK.fetch_add(1, SeqCst);
    let result = work();
    AT_RISK.fetch_sub(1, SeqCst);
    result
}

pub(super) fn note_loss(generation: u32) {
    LAST_LOSS.store(generation, SeqCst);
}

/// Whether a fork since `generation` has cost this process one of its records.
pub(crate) fn has_loss_since(generation: u32) -> bool {
    LAST_LOSS.load(SeqCst) > generation
}
