//! The executor that has DataFusion move a job's rows: on a cluster, or for a query in this process.

mod backend;
mod query;
mod reports;
mod server;
mod table;
mod variables;

use std::sync::Arc;

use backend::Backend;
pub use backend::{Cluster, Place};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use query::Sql;
use table::{Passes, Table, anchored};
use unmoor_arrow59::import_columns;
use unmoor_job::executor::{Context, Executor, Input, Output, Planned, Splitting, TaskOutputs};
use unmoor_records::Error;

use crate::plan::{Label, Node, Role};
use crate::spec::{JobSpec, SentSchema, Staging, connector_name};
use crate::tasks::{Connectors, for_sink};

/// A job's physical plan, and the place where it is to run.
pub struct QueryPlan {
    backend: Backend,
    root: Arc<dyn ExecutionPlan>,
    columns: SentSchema,
    passes: Arc<Passes>,
}

impl Executor for Place {
    type Plan = QueryPlan;

    fn admit(&self, context: &Context<'_>) -> Result<Splitting, Error> {
        context.job.sql(variables::fill)?;
        if let Self::Cluster(cluster) = self {
            for config in context.job.configs() {
                connector_name(config)?;
            }
            cluster.greet()?;
        }
        Ok(Splitting {
            splits: self.tasks(context.options),
            is_remote: true,
        })
    }

    fn plan(&self, inputs: Vec<Input>, context: &Context<'_>) -> Result<Planned<QueryPlan>, Error> {
        let backend = Backend::open(self, context.options)?;
        let passes = Arc::new(Passes::default());
        let marked = inputs
            .iter()
            .find(|input| input.is_incremental)
            .map(|input| input.source.config.table.clone());
        let mut tables = Vec::new();
        for (position, input) in inputs.into_iter().enumerate() {
            tables.push(Table::new(input, position, backend.job, passes.clone())?);
        }
        let text = context.job.sql(variables::fill)?;
        let sql = text.as_deref().map(|text| Sql {
            text,
            marked: marked.as_deref(),
        });
        let (root, columns) = backend.plan(sql, tables)?;
        Ok(Planned {
            columns: import_columns(&columns.0)?,
            tasks: root.output_partitioning().partition_count() as u32,
            plan: QueryPlan {
                backend,
                root,
                columns,
                passes,
            },
        })
    }

    fn execute(&self, plan: QueryPlan, output: Output<'_>, context: &Context<'_>) -> Result<TaskOutputs, Error> {
        let QueryPlan {
            backend,
            root,
            columns,
            passes,
        } = plan;
        let passes = passes.take();
        let tasks = root.output_partitioning().partition_count() as u32;
        let mut spec = JobSpec {
            policy: context.job.policy.clone(),
            is_query: context.job.is_query(),
            passes: passes.iter().map(|pass| pass.spec.clone()).collect(),
            staging: None,
        };
        let sources = passes
            .iter()
            .map(|pass| pass.source.reporting_to(context.reporter))
            .collect();
        let mut connectors = Connectors {
            sources,
            sink: None,
            lease: None,
        };

        let (finished, receipts) = match output {
            Output::Tasks(sink, ticket) => {
                spec.staging = Some(Staging {
                    config: anchored(&sink.config),
                    columns,
                    ticket,
                });
                connectors.sink = Some(sink.reporting_to(context.reporter));
                let role = Role::Stage {
                    numbers: (0..tasks).collect(),
                };
                let root = Node::new(
                    Label {
                        job: backend.job,
                        connector: sink.name.clone(),
                        role,
                    },
                    root,
                );
                let finished = backend.run(Arc::new(root), spec, connectors, context, |_| Ok(()))?;
                let receipts = finished.receipts(tasks)?;
                (finished, receipts)
            }
            Output::Stream(write) => {
                let root = in_one_stream(root, &spec)?;
                (
                    backend.run(root, spec, connectors, context, |batch| {
                        write(for_sink(batch, &columns)?)
                    })?,
                    Vec::new(),
                )
            }
        };
        let mut outputs = TaskOutputs {
            passes: Vec::new(),
            receipts,
        };
        for (number, pass) in passes.iter().enumerate() {
            let tallies = finished.tallies(number, pass.spec.parts.len());
            if !tallies.is_empty() {
                outputs.passes.push((pass.input, tallies));
            }
        }
        Ok(outputs)
    }
}

/// The plan with all of its rows in one partition.
fn in_one_stream(root: Arc<dyn ExecutionPlan>, spec: &JobSpec) -> Result<Arc<dyn ExecutionPlan>, Error> {
    if !spec.is_query
        && let Some(read) = root.downcast_ref::<Node>()
    {
        // The sink gets the source's order, as under `unmoor run`.
        return Ok(Arc::new(
            read.in_order(spec.passes[0].parts.len()).map_err(Error::failed)?,
        ));
    }
    if root.output_partitioning().partition_count() > 1 {
        // Of a last stage that has run twice, Ballista would hand out some partitions twice.
        return Ok(Arc::new(CoalescePartitionsExec::new(root)));
    }
    Ok(root)
}
