//! Stops a job's computations when the job ends. Ballista does not tell an executor that pulls its tasks.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryFutureExt};

use crate::spec::JobKey;
use crate::tasks::{self, Jobs};

/// Passes batches on until its job has ended.
#[derive(Debug)]
struct Stoppable {
    job: JobKey,
    input: Arc<dyn ExecutionPlan>,
}

/// Rows come from leaves and multiply in joins, so no work goes on for long without passing one of those.
pub fn stoppable(plan: Arc<dyn ExecutionPlan>, job: JobKey) -> Result<Arc<dyn ExecutionPlan>> {
    let wrapped = plan.transform_up(|input| match input.children().len() {
        1 => Ok(Transformed::no(input)),
        _ => Ok(Transformed::yes(Arc::new(Stoppable { job, input }) as _)),
    })?;
    Ok(wrapped.data)
}

impl ExecutionPlan for Stoppable {
    fn name(&self) -> &str {
        "UnmoorStoppable"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            job: self.job,
            input: children.remove(0),
        }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, context.clone())?;
        let job = self.job;
        let batches = async move {
            let joining = SpawnedTask::spawn_blocking(move || Jobs::work(&context, job));
            let work = joining
                .join_unwind()
                .await
                .map_err(|error| DataFusionError::ExecutionJoin(error.into()))??;
            let has_ended = work.has_ended.clone();
            Ok(input.map(move |batch| {
                if has_ended.load(Ordering::Relaxed) {
                    Err(tasks::ended())
                } else {
                    batch
                }
            }))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches.try_flatten_stream(),
        )))
    }
}

impl DisplayAs for Stoppable {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: job={}", self.name(), self.job)
    }
}
