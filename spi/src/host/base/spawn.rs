//! Threads for work that has to happen.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::fork::Mutex;

/// Runs `work` on a new thread, or on this one if the process can have no more: hooks must run.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    spawn_with_stack(name, None, work)
}

pub(crate) fn spawn_with_stack(
    name: &str,
    bytes: Option<usize>,
    work: impl FnOnce() + Send + 'static,
) -> Option<JoinHandle<()>> {
    let work = Arc::new(Mutex::new(Some(work)));
    let run = move || {
        let taken = work.locked().take();
        if let Some(work) = taken {
            work();
        }
    };
    let builder = bytes.into_iter().fold(
        thread::Builder::new().name(name.to_owned()),
        thread::Builder::stack_size,
    );
    builder.spawn(run.clone()).inspect_err(|_| run()).ok()
}
