//! Where a job's plan runs: on a cluster, or in this process.

use std::hash::{BuildHasher, RandomState};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::arrow::array::RecordBatch;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use unmoor_job::RunOptions;
use unmoor_job::executor::Context;
use unmoor_records::{Error, Supervisor};

use super::query::{self, Sql};
use super::reports::{Finished, TaskReports};
use super::server::CoordinatorServer;
use super::table::Table;
use crate::keys::Keys;
use crate::plan::{Codec, stoppable};
use crate::scratch;
use crate::spec::{JobKey, JobSpec, SentSchema};
use crate::tasks::{Connectors, Jobs, Work};

/// How long a job waits before it looks whether it is to stop.
const TICK: Duration = Duration::from_millis(50);

const NO_ROOM: &str = "a step of the query needs more memory than it may have, and cannot spill enough";

pub struct Cluster {
    pub scheduler: String,
    pub bind: Ipv4Addr,
    pub tasks: u32,
    pub keys: Keys,
}

pub enum Place {
    Cluster(Cluster),
    Here {
        /// All jobs of this process share it.
        memory: Arc<dyn MemoryPool>,
        /// How many tasks of one job have room in that.
        max_tasks: u32,
    },
}

/// One job's DataFusion session, and its link to the cluster if it has one.
pub struct Backend {
    pub job: JobKey,
    scheduler: Option<String>,
    server: Option<CoordinatorServer>,
    jobs: Arc<Jobs>,
    session: SessionContext,
    /// Its end hangs up on the executors, which then release their loaders, and waits for this process's own tasks.
    runtime: Runtime,
    _spills: Option<TempDir>,
}

impl Cluster {
    /// Fails unless the scheduler answers, and its executors can reach this process.
    pub fn greet(&self) -> Result<(), Error> {
        let own = self.keys.greet(&self.scheduler).map_err(Error::Failed)?.ip();
        if self.bind.is_loopback() && !own.is_loopback() {
            return Err(Error::Invalid(format!(
                "executors on other machines have to reach this one: give `--bind {own}`"
            )));
        }
        Ok(())
    }
}

impl Place {
    /// How many tasks each step of a plan should have.
    pub fn tasks(&self, options: &RunOptions) -> u32 {
        match self {
            Self::Cluster(cluster) => cluster.tasks,
            Self::Here { max_tasks, .. } => options.threads.min(*max_tasks),
        }
    }
}

impl Backend {
    pub fn open(place: &Place, options: &RunOptions) -> Result<Self, Error> {
        let runtime = Runtime::new().map_err(Error::failed)?;
        let jobs = Arc::new(Jobs::default());
        let mut config = query::config(jobs.clone()).with_target_partitions(place.tasks(options) as usize);
        let mut room = RuntimeEnvBuilder::new();
        let (scheduler, server, spills) = match place {
            Place::Cluster(Cluster {
                scheduler, bind, keys, ..
            }) => {
                config = config.with_ballista_override_create_grpc_client_endpoint(keys.endpoints());
                let server = runtime.block_on(CoordinatorServer::open(*bind, keys))?;
                (Some(scheduler.clone()), Some(server), None)
            }
            Place::Here { memory, .. } => {
                let spills = scratch::folder("unmoor-query-").map_err(Error::failed)?;
                room = room.with_memory_pool(memory.clone()).with_temp_file_path(spills.path());
                (None, None, Some(spills))
            }
        };
        let session = query::session(config, room).map_err(Error::failed)?;
        let job = JobKey {
            client: server.as_ref().map(CoordinatorServer::address),
            id: RandomState::new().hash_one(()),
        };
        Ok(Self {
            job,
            scheduler,
            server,
            jobs,
            session,
            runtime,
            _spills: spills,
        })
    }

    pub fn plan(
        &self,
        sql: Option<Sql<'_>>,
        tables: Vec<Table>,
    ) -> Result<(Arc<dyn ExecutionPlan>, SentSchema), Error> {
        self.runtime
            .block_on(query::plan(&self.session, sql, tables, self.scheduler.is_some()))
    }

    /// Runs the `plan`. Tasks in this process use the `connectors`, and rows that are not staged go to `write`.
    pub fn run(
        mut self,
        plan: Arc<dyn ExecutionPlan>,
        spec: JobSpec,
        connectors: Connectors,
        context: &Context<'_>,
        mut write: impl FnMut(RecordBatch) -> Result<(), Error>,
    ) -> Result<Finished, Error> {
        let reports = Arc::new(TaskReports::new(context.reporter.clone(), self.scheduler.is_some()));
        let is_staged = spec.staging.is_some();
        if let Some(server) = self.server.take() {
            self.runtime.spawn(server.serve(self.job, &spec, reports.clone())?);
        } else {
            let has_ended = reports.has_ended.clone();
            let reports = reports.clone();
            let tell = Box::new(move |report| Ok(reports.record(report)));
            self.jobs.add(
                self.job,
                Work {
                    spec,
                    connectors: Ok(connectors),
                    has_ended,
                    tell,
                },
            );
        }
        let moving = async {
            let rows = match &self.scheduler {
                Some(scheduler) => {
                    let url = format!("https://{scheduler}");
                    let codec = Codec::default();
                    let config = self.job.name_in(self.session.copied_config());
                    let session = "unmoor".to_owned();
                    let ballista = config.ballista_config();
                    execute_physical_plan::<PhysicalPlanNode>(url, &ballista, plan, &codec, session, config).await
                }
                None => stoppable(plan, self.job).and_then(|plan| execute_stream(plan, self.session.task_ctx())),
            };
            let mut rows = rows.map_err(|error| self.failure(error))?;
            if is_staged && self.scheduler.is_some() {
                // Its result has no rows, and may be on an executor that has gone since.
                return Ok(());
            }
            while let Some(batch) = rows.try_next().await.map_err(|error| self.failure(error))? {
                context.reporter.go_on()?;
                write(batch)?;
            }
            Ok(())
        };
        let watching = async {
            loop {
                tokio::time::sleep(TICK).await;
                reports.go_on(&context.options.progress)?;
            }
        };
        reports.close(self.runtime.block_on(async {
            tokio::select! { moved = moving => moved, stopped = watching => stopped }
        }))
    }

    fn failure(&self, error: DataFusionError) -> Error {
        let problem = error.strip_backtrace();
        // Ballista passes an error on as its debug text.
        let lacks_memory = format!("{error:?}").contains("ResourcesExhausted");
        Error::failed(match &self.scheduler {
            Some(_) if lacks_memory => format!("{NO_ROOM}: raise the executors' `--memory`, or lower their `--slots`"),
            None if lacks_memory => format!("{NO_ROOM}: raise `--memory`"),
            Some(scheduler) => format!("the scheduler at {scheduler}: {problem}"),
            None => problem,
        })
    }
}
