//! Hands a loader's report to those who wait for it, on threads or in tasks.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::fork::{Condvar, Mutex};
use crate::host::base::Report;

#[derive(Default)]
pub(crate) struct ReportSlot {
    waiting: Mutex<Waiting>,
    published: Condvar,
}

#[derive(Default)]
struct Waiting {
    report: Option<Report>,
    /// By the number that each waiter chose.
    wakers: BTreeMap<u64, Waker>,
}

impl ReportSlot {
    pub(super) fn publish(&self, report: Report) {
        let mut waiting = self.waiting.locked();
        waiting.report = Some(report);
        let wakers = std::mem::take(&mut waiting.wakers);
        drop(waiting);
        self.published.notify_all();
        for waker in wakers.into_values() {
            waker.wake();
        }
    }

    pub fn wait(&self, timeout: Duration) -> Option<Report> {
        self.published
            .wait_while(self.waiting.locked(), timeout, |waiting| waiting.report.is_none())
            .report
            .clone()
    }

    pub fn poll(&self, waiter: u64, waker: &Waker) -> Poll<Report> {
        let mut waiting = self.waiting.locked();
        if let Some(report) = &waiting.report {
            return Poll::Ready(report.clone());
        }
        waiting.wakers.insert(waiter, waker.clone());
        Poll::Pending
    }

    pub fn forget(&self, waiter: u64) {
        let _dropped_after_the_lock = self.waiting.locked().wakers.remove(&waiter);
    }
}
