//! The jobs that have tasks in this process. Each has one loader.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use unmoor_engine::{Engine, Lease, Loader};
use unmoor_job::executor::{Reporter, SinkClient, SourceClient, load_error};
use unmoor_records::Error;

use super::work::{Connectors, Work};
use crate::keys::Keys;
use crate::spec::{JobKey, JobSpec, connector_name};
use crate::wire::{self, Request};

/// For the tasks of a job that has ended.
const TIME_TO_STOP: Duration = Duration::from_secs(30);

/// Its first task fills it, while the others wait.
type Slot = Arc<OnceLock<Result<Arc<Work>, String>>>;

/// Tasks find it among the extensions of their session.
#[derive(Default)]
pub struct Jobs {
    executor: Option<Executor>,
    slots: Mutex<HashMap<JobKey, Slot>>,
}

struct Executor {
    engine: Engine,
    address: String,
    keys: Keys,
}

impl Jobs {
    pub fn of_executor(engine: Engine, address: String, keys: Keys) -> Self {
        Self {
            executor: Some(Executor { engine, address, keys }),
            ..Self::default()
        }
    }

    /// For the client's own job.
    pub fn add(&self, job: JobKey, work: Work) {
        self.slots().insert(job, Arc::new(Ok(Arc::new(work)).into()));
    }

    /// This blocks, if the job is new here.
    pub fn work(context: &TaskContext, job: JobKey) -> Result<Arc<Work>> {
        let unknown = || DataFusionError::Execution("this executor is not Unmoor's".to_owned());
        let jobs = context.session_config().get_extension::<Self>().ok_or_else(unknown)?;
        let slot = jobs.slots().entry(job).or_default().clone();
        let joined = slot.get_or_init(|| {
            jobs.join(job).map_err(|error| {
                jobs.slots().remove(&job);
                let client = job.client.map(|address| format!(" at {address}")).unwrap_or_default();
                format!("an executor cannot reach the job's client{client} (`--bind`): {error}")
            })
        });
        joined.clone().map_err(DataFusionError::Execution)
    }

    /// The job stays here until its client hangs up or falls silent, which covers every way for it to end.
    fn join(self: &Arc<Self>, job: JobKey) -> io::Result<Arc<Work>> {
        let executor = self
            .executor
            .as_ref()
            .ok_or_else(|| io::Error::other("this is no executor"))?;
        let keys = executor.keys.clone();
        let (spec, mut lifeline) = wire::ask::<JobSpec>(&keys, job, Request::Join)?;
        let tell = Box::new(move |report| wire::ask(&keys, job, Request::Report(report)).map(|(answer, _)| answer));
        let work = Arc::new(Work {
            connectors: executor.load(job, &spec),
            spec,
            has_ended: Arc::default(),
            tell,
        });
        let jobs = self.clone();
        let has_ended = work.has_ended.clone();
        let loader = work
            .connectors
            .as_ref()
            .ok()
            .and_then(|it| it.lease.as_ref().map(Lease::loader));
        thread::Builder::new()
            .name("unmoor-lifeline".to_owned())
            .spawn(move || {
                _ = io::copy(&mut lifeline, &mut io::sink());
                has_ended.store(true, Ordering::Relaxed);
                // The last of its tasks, or of their batches, releases the loader.
                let slot = jobs.slots().remove(&job);
                drop(slot);
                if let Some(loader) = loader {
                    end_if_stuck(&loader);
                }
            })?;
        Ok(work)
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<JobKey, Slot>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A task that hangs in a connector would keep its slot for ever.
fn end_if_stuck(loader: &Loader) {
    if loader.is_isolated() && loader.released().wait(TIME_TO_STOP).is_none() && loader.lease_count() > 0 {
        loader.kill();
    }
}

impl Executor {
    fn load(&self, job: JobKey, spec: &JobSpec) -> Result<Connectors, Error> {
        let names: BTreeSet<_> = spec.configs().map(connector_name).collect::<Result<_, _>>()?;
        let lease = self.engine.acquire(&job.to_string(), names);
        let located = |message| format!("the executor at {}: {message}", self.address);
        let lease = lease.map_err(|error| match load_error(&error) {
            Error::Invalid(message) => Error::Invalid(located(message)),
            Error::Failed(message) => Error::Failed(located(message)),
        })?;
        // Each attempt puts its own in place of this one.
        let reporter = Reporter::new(spec.policy.clone(), || false);
        let sources = spec
            .passes
            .iter()
            .map(|pass| SourceClient::find(&lease, &pass.config, &reporter));
        let sink = spec
            .staging
            .as_ref()
            .map(|staging| SinkClient::find(&lease, &staging.config, &reporter));
        Ok(Connectors {
            sources: sources.collect::<Result<_, _>>()?,
            sink: sink.transpose()?,
            lease: Some(lease),
        })
    }
}
