//! Small tools over the kernel and glibc, which know nothing of images.

pub(super) mod pages;
pub(super) mod ranges;
pub(super) mod signal_safe;
pub(super) mod stack;
pub(super) mod tasks;
pub(super) mod thread_state;
pub(super) mod wiping;
