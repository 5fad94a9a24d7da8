//! The tools of the leak check.

pub(super) mod allocations;
pub(super) mod thread_keys;
pub(super) mod unmapped;
