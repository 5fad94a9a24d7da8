//! The host's own place in its process: its set-up, its threads, and its calls that must not wait or throw.

pub(super) mod exceptions;
pub(super) mod hosting;
pub(super) mod impatience;
pub(super) mod last_words;
pub(super) mod thread_end;
