//! A worker's life, from its threads' start to the end of its drain.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use hyper_util::server::graceful::GracefulShutdown;
use tokio::time::{sleep, timeout};
use unmoor_engine::{Engine, Outcome};

use crate::admission::Rules;
use crate::ids::AcceptedIds;
use crate::listener::Listener;
use crate::queue::Queue;
use crate::routes::{Service, router};
use crate::runner;

/// For those who only look, beside one client for each submission.
const SPARE_CONNECTIONS: usize = 128;

/// After the last job, a client may be between two requests for its result.
const TIME_TO_ASK: Duration = Duration::from_millis(500);
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);

/// How much a worker takes on, and remembers.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// The jobs that run at once.
    pub jobs: usize,
    /// The submissions that it holds beyond that many.
    pub queue: usize,
    /// The ended submissions whose results it keeps.
    pub history: usize,
}

/// Takes job files, and runs each job in a loader of its own. Its clones are the same worker.
#[derive(Clone)]
pub struct Worker {
    service: Arc<Service>,
    bounds: Bounds,
}

impl Worker {
    /// A worker that has not started.
    pub fn new(engine: Engine, rules: Rules, bounds: Bounds, accepted: AcceptedIds) -> Self {
        engine.on_release(|report| {
            if report.outcome == Outcome::Pinned {
                tracing::warn!("loader `{}` is {report}", report.label);
            }
        });
        let queue = Queue::new(bounds.jobs + bounds.queue, bounds.history, accepted);
        let service = Arc::new(Service::new(queue, engine, rules));
        Self { service, bounds }
    }

    /// Returns once it has been drained.
    pub fn serve(&self, listener: Listener) -> anyhow::Result<()> {
        let Service { queue, engine, .. } = &*self.service;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("unmoor-routes")
            .max_blocking_threads(2)
            .thread_keep_alive(Duration::from_secs(86_400))
            .build()?;
        thread::scope(|scope| {
            let work = || -> anyhow::Result<()> {
                for _ in 0..self.bounds.jobs {
                    // As much as the main thread has, on which `unmoor run` may run a job.
                    let runner = thread::Builder::new().name("unmoor-job".to_owned()).stack_size(8 << 20);
                    runner.spawn_scoped(scope, || runner::run(queue, engine))?;
                }
                runtime.block_on(self.listen(listener))
            };
            let served = work();
            // After an error, the runners have yet to hear that no more will come.
            self.drain();
            served
        })
    }

    /// Refuses further job files. Those that it has accepted still run.
    pub fn drain(&self) {
        self.service.queue.drain();
    }

    /// Cancels every job.
    pub fn cancel_all(&self) {
        self.service.queue.cancel_all();
    }

    async fn listen(&self, listener: Listener) -> anyhow::Result<()> {
        let router = router(self.service.clone(), listener.token.clone());
        let max_connections = self.bounds.jobs + self.bounds.queue + SPARE_CONNECTIONS;
        let connections = GracefulShutdown::new();
        tokio::select! {
            failed = listener.serve(router, max_connections, &connections) => failed?,
            () = self.drained() => {}
        }
        _ = timeout(TIME_TO_ANSWER, connections.shutdown()).await;
        Ok(())
    }

    async fn drained(&self) {
        let queue = &self.service.queue;
        loop {
            let changed = queue.changed.notified();
            if queue.is_drained() {
                return sleep(TIME_TO_ASK).await;
            }
            changed.await;
        }
    }
}
