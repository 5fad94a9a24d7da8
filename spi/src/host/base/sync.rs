//! The primitives of the state machines. The model checker compiles those against its own.

pub(crate) use std::sync::atomic::{AtomicUsize, Ordering};
pub(crate) use std::thread::yield_now;

pub(crate) use crate::fork::{Mutex, Repair, generation};
