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
use unmoor::{Notes, Watch};
use unmoor_engine::Lease;
use unmoor_records::{Error, Supervisor};

use super::desk::Desk;
use super::ledger::{Ledger, Papers};
use super::query::{self, Sql};
use super::table::Table;
use crate::brief::{Brief, JobKey, Shape};
use crate::keys::Keys;
use crate::plan::{Codec, stoppable};
use crate::scratch;
use crate::tasks::{Jobs, Work};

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

pub struct Venue<'a> {
    pub job: JobKey,
    /// How many each step of the plan should have.
    pub tasks: u32,
    scheduler: Option<&'a str>,
    desk: Option<Desk>,
    watch: &'a Watch,
    jobs: Arc<Jobs>,
    session: SessionContext,
    /// Its end hangs up on the executors, which then release their loaders, and waits for this process's own tasks.
    runtime: Runtime,
    _spills: Option<TempDir>,
}

impl<'a> Venue<'a> {
    pub fn open(place: &'a Place, watch: &'a Watch) -> Result<Self, Error> {
        let runtime = Runtime::new().map_err(Error::failed)?;
        let jobs = Arc::new(Jobs::default());
        let mut config = query::config(jobs.clone());
        let mut room = RuntimeEnvBuilder::new();
        let (tasks, scheduler, desk, spills) = match place {
            Place::Cluster(Cluster { scheduler, bind, tasks, keys }) => {
                config = config.with_ballista_override_create_grpc_client_endpoint(keys.endpoints());
                let desk = runtime.block_on(Desk::open(scheduler, *bind, keys))?;
                (*tasks, Some(&**scheduler), Some(desk), None)
            }
            Place::Here { memory, max_tasks } => {
                let spills = scratch::folder("unmoor-query-").map_err(Error::failed)?;
                room = room.with_memory_pool(memory.clone()).with_temp_file_path(spills.path());
                (watch.threads().min(*max_tasks), None, None, Some(spills))
            }
        };
        let session = query::session(config.with_target_partitions(tasks as usize), room).map_err(Error::failed)?;
        let job = JobKey { client: desk.as_ref().map(Desk::address), id: RandomState::new().hash_one(()) };
        Ok(Self { job, tasks, scheduler, desk, watch, jobs, session, runtime, _spills: spills })
    }

    pub fn plan(&self, sql: Option<Sql<'_>>, tables: Vec<Table>) -> Result<(Arc<dyn ExecutionPlan>, Shape), Error> {
        self.runtime.block_on(query::plan(&self.session, sql, tables, self.scheduler.is_some()))
    }

    /// Rows that are not staged go to `write`.
    pub fn run(
        mut self,
        plan: Arc<dyn ExecutionPlan>,
        brief: Brief,
        lease: &Lease,
        notes: &Notes,
        mut write: impl FnMut(RecordBatch) -> Result<(), Error>,
    ) -> Result<Papers, Error> {
        let (ledger, is_staged) =
            (Arc::new(Ledger::new(notes.clone(), self.scheduler.is_some())), brief.staging.is_some());
        if let Some(desk) = self.desk.take() {
            self.runtime.spawn(desk.serve(self.job, &brief, ledger.clone())?);
        } else {
            let (has_ended, heard) = (ledger.has_ended.clone(), ledger.clone());
            let tell = Box::new(move |report| Ok(heard.hear(report)));
            self.jobs.add(self.job, Work { brief, lease: Ok(lease.clone()), has_ended, tell });
        }
        let moving = async {
            let rows = match self.scheduler {
                Some(scheduler) => {
                    let (url, codec) = (format!("https://{scheduler}"), Codec::default());
                    let config = self.job.name_in(self.session.copied_config());
                    let (session, ballista) = ("unmoor".to_owned(), config.ballista_config());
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
                notes.go_on().and_then(|()| write(batch))?;
            }
            Ok(())
        };
        let watching = async {
            loop {
                tokio::time::sleep(TICK).await;
                ledger.go_on(self.watch)?;
            }
        };
        ledger.close(self.runtime.block_on(async {
            tokio::select! { moved = moving => moved, stopped = watching => stopped }
        }))
    }

    fn failure(&self, error: DataFusionError) -> Error {
        let problem = error.strip_backtrace();
        // Ballista passes an error on as its debug text.
        let lacks_memory = format!("{error:?}").contains("ResourcesExhausted");
        Error::failed(match self.scheduler {
            Some(_) if lacks_memory => format!("{NO_ROOM}: raise the executors' `--memory`, or lower their `--slots`"),
            None if lacks_memory => format!("{NO_ROOM}: raise `--memory`"),
            Some(scheduler) => format!("the scheduler at {scheduler}: {problem}"),
            None => problem,
        })
    }
}
