//! One job, from opening its sources to its commit. Only its rows are elsewhere.

mod desk;
mod ledger;
mod query;
mod table;
mod variables;
mod venue;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use query::Sql;
use table::{Scans, Table, anchored};
use unmoor::{Job, JobResult, Output, Parties, Watch};
use unmoor_arrow59::import_columns;
use unmoor_engine::Engine;
use unmoor_records::Error;
use venue::Venue;
pub use venue::{Cluster, Place};

use crate::brief::{Brief, Staging, connector_name};
use crate::plan::{Label, Node, Role};
use crate::tasks::for_sink;

pub struct Client<'a> {
    pub job: &'a Job,
    pub place: &'a Place,
}

impl Client<'_> {
    pub fn run(&self, engine: &Engine, number: u64, watch: &Watch) -> JobResult {
        match (self.job.sql(variables::fill), self.place) {
            (Ok(None), Place::Here { .. }) => self.job.run(engine, number, watch),
            (sql, _) => self.job.run_by(engine, number, watch, |parties, result| self.conduct(sql?, parties, result)),
        }
    }

    fn conduct(&self, sql: Option<String>, parties: Parties<'_>, result: &mut JobResult) -> Result<(), Error> {
        let Parties { mut sources, sink, lease, watch, notes } = parties;
        if let Place::Cluster(_) = self.place {
            let mut sides = sources.iter().map(|reading| &reading.side).chain([&sink.side]);
            sides.try_for_each(|side| connector_name(side).map(drop))?;
        }
        let mut output = Output::open(&sink, &mut sources, watch)?;
        let venue = Venue::open(self.place, watch)?;
        let scans = Arc::new(Scans::default());
        let wanted = if sql.is_none() { output.columns(&sources[0])? } else { None };
        let open = |reading| Table::open(reading, wanted.clone(), venue.tasks, venue.job, scans.clone());
        let tables: Vec<_> = sources.into_iter().map(open).collect::<Result<_, _>>()?;
        if watch.is_dry_run && sql.is_none() {
            result.columns_toml = tables[0].declaration()?;
        }
        let query = sql.as_deref().map(|text| Sql { text, marked: output.marked_source.as_deref() });
        let (mut plan, columns) = venue.plan(query, tables)?;
        if !output.begin(import_columns(&columns.0)?, result)? {
            return Ok(());
        }

        let partitions = plan.output_partitioning().partition_count() as u32;
        let ticket = output.blame.offer(output.writer.share(watch.threads().min(partitions)))?;
        let staging = ticket.map(|ticket| Staging { side: anchored(&sink.side), columns: columns.clone(), ticket });
        let brief = Brief { policy: self.job.policy.clone(), is_query: sql.is_some(), scans: scans.briefs(), staging };
        let is_staged = brief.staging.is_some();
        if is_staged {
            let role = Role::Stage { numbers: (0..partitions).collect() };
            plan = Arc::new(Node::new(Label { job: venue.job, connector: output.blame.connector.clone(), role }, plan));
        } else if let Some(read) = plan.downcast_ref::<Node>().filter(|_| sql.is_none()) {
            // A sink that takes one stream gets the source's order, as under `unmoor run`.
            plan = Arc::new(read.in_order(brief.scans[0].parts.len()).map_err(Error::failed)?);
        } else if partitions > 1 {
            // Of a last stage that has run twice, Ballista would hand out some partitions twice.
            plan = Arc::new(CoalescePartitionsExec::new(plan));
        }

        let papers = venue.run(plan, brief, lease, notes, |batch| {
            output.blame.result(output.writer.write(for_sink(batch, &columns)?))
        })?;
        scans.conclude(&papers)?;
        if is_staged {
            output.blame.result(output.writer.accept(papers.receipts(partitions)?))?;
        }
        output.commit(result)
    }
}
