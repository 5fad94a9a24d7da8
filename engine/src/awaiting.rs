//! The engine's blocking calls, as futures for any executor.

use std::panic::Location;
use std::time::Duration;

use crate::{ConnectorSpec, Engine, Error, Lease, Report};

impl Engine {
    /// As [`acquire`](Self::acquire), on another thread. If the future is dropped, what was loaded is released.
    #[track_caller]
    pub fn acquire_async<C: IntoIterator<Item: Into<ConnectorSpec>>>(
        &self,
        job: &str,
        connectors: C,
    ) -> impl Future<Output = Result<Lease, Error>> + Send + use<C> {
        let connectors: Vec<ConnectorSpec> = connectors.into_iter().map(Into::into).collect();
        let engine = self.clone();
        let job = job.to_owned();
        let place = Location::caller();
        elsewhere(move || engine.acquire(&job, connectors).map(|lease| lease.taken_at(place)))
    }

    /// As [`release`](Self::release), on another thread. The lease ends now, even if the future is dropped.
    pub fn release_async(&self, lease: Lease) -> impl Future<Output = Report> + Send + use<> {
        let engine = self.clone();
        self.evict_if_crashed(&lease);
        let report = lease.release_async();
        async move { engine.with_cache_noted(report.await) }
    }

    /// As [`shutdown`](Self::shutdown), on another thread.
    pub fn shutdown_async(&self, timeout: Duration) -> impl Future<Output = Vec<Report>> + Send + use<> {
        let engine = self.clone();
        elsewhere(move || engine.shutdown(timeout))
    }
}

/// A loader logs to the subscriber and within the span that are current at its load, so those go along.
fn elsewhere<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> blocking::Task<T> {
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    let span = tracing::Span::current();
    blocking::unblock(move || tracing::dispatcher::with_default(&subscriber, || span.in_scope(work)))
}
