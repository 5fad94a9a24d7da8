//! One job, from opening its sources to its commit. Only its rows are elsewhere.

mod desk;
mod ledger;
mod query;
mod table;
mod variables;

use std::hash::{BuildHasher, RandomState};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::execution_plans::execute_physical_plan;
use ballista_core::extension::SessionConfigExt;
use datafusion::error::Result as Answer;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::PhysicalPlanNode;
use desk::Desk;
use futures::TryStreamExt;
use ledger::Ledger;
use table::{Scans, Table};
use tokio::runtime::Runtime;
use unmoor::{Job, JobResult, Output, Parties, Watch};
use unmoor_arrow59::import_columns;
use unmoor_engine::Engine;
use unmoor_records::{Error, Supervisor};

use crate::brief::{Brief, JobKey, Staging, connector_name};
use crate::plan::{Codec, Label, Node, Role};
use crate::tasks::{Jobs, Work, for_sink};

/// How long a job waits before it looks whether it is to stop.
const TICK: Duration = Duration::from_millis(50);

pub struct Cluster {
    pub scheduler: String,
    pub bind: Ipv4Addr,
    pub tasks: u32,
}

pub struct Client<'a> {
    pub job: &'a Job,
    /// `None` to run the tasks in this process.
    pub cluster: Option<&'a Cluster>,
}

impl Client<'_> {
    pub fn run(&self, engine: &Engine, number: u64, watch: &Watch) -> JobResult {
        match (self.job.sql(variables::fill), self.cluster) {
            (Ok(None), None) => self.job.run(engine, number, watch),
            (sql, _) => self.job.run_by(engine, number, watch, |parties, result| self.conduct(sql?, parties, result)),
        }
    }

    fn conduct(&self, sql: Option<String>, parties: Parties<'_>, result: &mut JobResult) -> Result<(), Error> {
        let Parties { mut sources, sink, lease, watch, notes } = parties;
        if self.cluster.is_some() {
            let mut sides = sources.iter().map(|reading| &reading.side).chain([&sink.side]);
            sides.try_for_each(|side| connector_name(side).map(drop))?;
        }
        let mut output = Output::open(&sink, &mut sources, watch)?;
        let runtime = Runtime::new().map_err(Error::failed)?;
        let desk =
            self.cluster.map(|cluster| runtime.block_on(Desk::open(&cluster.scheduler, cluster.bind))).transpose()?;
        let key = JobKey { client: desk.as_ref().map(Desk::address), id: RandomState::new().hash_one(()) };

        let (tasks, jobs) = (self.cluster.map_or(watch.threads(), |cluster| cluster.tasks), Arc::new(Jobs::default()));
        let (session, scans) = (query::session(tasks, jobs.clone())?, Arc::new(Scans::default()));
        let wanted = if sql.is_none() { output.columns()? } else { None };
        let open = |reading| Table::open(reading, wanted.clone(), tasks, key, scans.clone());
        let tables = sources.into_iter().map(open).collect::<Result<_, _>>()?;
        let (mut plan, columns) = runtime.block_on(query::plan(&session, sql.as_deref(), tables))?;
        if !output.begin(import_columns(&columns.0)?, result)? {
            return Ok(());
        }

        let partitions = plan.output_partitioning().partition_count() as u32;
        let ticket = output.blame.offer(output.writer.share(watch.threads().min(partitions)))?;
        let staging =
            ticket.map(|ticket| Staging { side: table::anchored(&sink.side), columns: columns.clone(), ticket });
        let is_staged = staging.is_some();
        if is_staged {
            let role = Role::Stage { numbers: (0..partitions).collect() };
            plan = Arc::new(Node::new(Label { job: key, connector: output.blame.connector.clone(), role }, plan));
        }
        let brief = Brief { is_strict: self.job.is_strict, scans: scans.briefs(), staging };
        let ledger = Arc::new(Ledger::new(notes.clone(), desk.is_some()));
        match desk {
            Some(desk) => _ = runtime.spawn(desk.serve(key, &brief, ledger.clone())?),
            None => {
                let (has_ended, heard) = (ledger.has_ended.clone(), ledger.clone());
                let tell = Box::new(move |report| Ok(heard.hear(report)));
                jobs.add(key, Work { brief, lease: Ok(lease.clone()), has_ended, tell });
            }
        }

        let moving = async {
            let mut rows = self.execute(&session, key, plan).await.map_err(query::failure)?;
            // What an executor has staged is in the ledger, and that executor may be gone by now.
            while !(is_staged && self.cluster.is_some())
                && let Some(batch) = rows.try_next().await.map_err(query::failure)?
            {
                notes.go_on()?;
                output.blame.result(output.writer.write(for_sink(batch, &columns)?))?;
            }
            Ok(())
        };
        let watching = async {
            loop {
                tokio::time::sleep(TICK).await;
                ledger.go_on(watch)?;
            }
        };
        let moved = runtime.block_on(async {
            tokio::select! { moved = moving => moved, stopped = watching => stopped }
        });
        let papers = ledger.close(moved);
        // This hangs up on the executors, which release their loaders, and waits for this process's own tasks.
        drop(runtime);

        let papers = papers?;
        scans.conclude(&papers)?;
        if is_staged {
            output.blame.result(output.writer.accept(papers.receipts(partitions)?))?;
        }
        output.commit(result)
    }

    async fn execute(
        &self,
        session: &SessionContext,
        key: JobKey,
        plan: Arc<dyn ExecutionPlan>,
    ) -> Answer<SendableRecordBatchStream> {
        let Some(Cluster { scheduler, .. }) = self.cluster else { return execute_stream(plan, session.task_ctx()) };
        let (url, config, codec) = (format!("http://{scheduler}"), session.copied_config(), Codec::default());
        let config = config.with_ballista_job_name(&key.to_string());
        let ballista = config.ballista_config();
        execute_physical_plan::<PhysicalPlanNode>(url, &ballista, plan, &codec, "unmoor".to_owned(), config).await
    }
}
