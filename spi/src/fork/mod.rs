//! Surviving a `fork` that another thread's work was in the way of.
//!
//! The usual cure takes every lock in a `pthread_atfork` handler. That deadlocks: the handlers of other
//! libraries run afterwards, and wait for threads that may be waiting for us. So we hold nothing across a
//! `fork`, and the child repairs each [`Mutex`] when it first takes it.
//!
//! A process knows that it is a child by its *generation*, which is one more than its parent's. The host
//! counts that for its images too.

pub(crate) mod generation;
mod mutex;

pub use generation::generation;
pub use mutex::{Condvar, Mutex, MutexGuard, Repair};
