//! The host's own place in its process: its set-up, its threads, and its calls that must not wait.

pub(super) mod hosting;
pub(super) mod impatience;
pub(super) mod thread_end;
