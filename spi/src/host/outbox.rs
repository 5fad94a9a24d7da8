//! Hands a loader's report to those who wait for it, on threads or in tasks.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::sync::{Lock, Mutex};
use super::{Loader, Report, Root};

#[derive(Default)]
pub(super) struct Outbox {
    state: Mutex<State>,
    published: Condvar,
}

#[derive(Default)]
struct State {
    report: Option<Report>,
    /// The roots at the last look; empty once unloaded.
    standing: Option<Vec<Root>>,
    wakers: BTreeMap<u64, Waker>,
}

impl Outbox {
    pub fn publish(&self, report: Report) {
        let mut state = self.state.locked();
        state.report = Some(report);
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        self.published.notify_all();
        wakers.into_values().for_each(Waker::wake);
    }

    pub fn standing(&self) -> Option<Vec<Root>> {
        self.state.locked().standing.clone()
    }

    pub fn set_standing(&self, roots: Vec<Root>) {
        self.state.locked().standing = Some(roots);
    }
}

/// The report of a loader's release, once its last lease has ended. Await it, or wait for it.
///
/// It holds no lease itself.
#[derive(Debug)]
#[must_use = "it does nothing unless awaited or waited for"]
pub struct Released {
    loader: Loader,
    id: u64,
}

impl Released {
    pub(super) fn new(loader: Loader) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { loader, id: NEXT.fetch_add(1, Ordering::Relaxed) }
    }

    /// Blocks until the report is in, or returns `None` after `timeout`.
    pub fn wait(&self, timeout: Duration) -> Option<Report> {
        let outbox = &self.loader.0.outbox;
        let waited =
            outbox.published.wait_timeout_while(outbox.state.locked(), timeout, |state| state.report.is_none());
        waited.unwrap_or_else(PoisonError::into_inner).0.report.clone()
    }
}

impl Future for Released {
    type Output = Report;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Report> {
        let mut state = self.loader.0.outbox.state.locked();
        if let Some(report) = &state.report {
            return Poll::Ready(report.clone());
        }
        state.wakers.insert(self.id, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Released {
    fn drop(&mut self) {
        let _waker = self.loader.0.outbox.state.locked().wakers.remove(&self.id);
    }
}
