//! Readies each stage that an executor gets from the scheduler.

use std::sync::Arc;

use ballista_core::JobId;
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;

use super::node::{Label, Node, Role};
use super::stoppable;
use crate::spec::JobKey;

#[derive(Default)]
pub struct Stages(DefaultExecutionEngine);

impl ExecutionEngine for Stages {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        plan: Arc<dyn ExecutionPlan>,
        work_folder: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        // Stagers have to know which partitions of the job they have, and Ballista numbers each task's own from 0.
        let plan = plan.transform(|plan| match plan.downcast_ref::<Node>() {
            // The task of a lone partition is told those of its input.
            Some(Node {
                label:
                    label @ Label {
                        role: Role::Stage { numbers },
                        ..
                    },
                ..
            }) if numbers.len() > 1 => {
                let role = Role::Stage {
                    numbers: partitions.iter().map(|&partition| partition as u32).collect(),
                };
                Ok(Transformed::yes(
                    Arc::new(Node::new(Label { role, ..label.clone() }, plan.children()[0].clone())) as _,
                ))
            }
            _ => Ok(Transformed::no(plan)),
        })?;
        let plan = stoppable(plan.data, JobKey::of_session(config)?)?;
        self.0
            .create_query_stage_exec(job, stage, task, partitions, plan, work_folder, config)
    }
}
