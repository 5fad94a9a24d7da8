//! Waiting for a release.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use crate::host::base::Report;
use crate::host::loader::LoaderRecord;

/// The report of a loader's release, once its last lease has ended. Await it, or wait for it.
///
/// It holds no lease itself.
#[derive(Debug)]
#[must_use = "it does nothing unless awaited or waited for"]
pub struct Released {
    loader: Arc<LoaderRecord>,
    id: u64,
}

impl Released {
    pub(super) fn new(loader: Arc<LoaderRecord>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            loader,
            id: NEXT.fetch_add(1, Ordering::Relaxed),
        }
    }

    /// Blocks until the report is in, or returns `None` after `timeout`.
    pub fn wait(&self, timeout: Duration) -> Option<Report> {
        self.loader.report.wait(timeout)
    }
}

impl Future for Released {
    type Output = Report;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Report> {
        self.loader.report.poll(self.id, context.waker())
    }
}

impl Drop for Released {
    fn drop(&mut self) {
        self.loader.report.forget(self.id);
    }
}
