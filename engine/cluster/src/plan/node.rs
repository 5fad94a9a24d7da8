//! A node that reads a source, or stages for a sink.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use serde::{Deserialize, Serialize};

use crate::spec::{JobKey, SentSchema};
use crate::tasks::{self, Jobs};

#[derive(Debug)]
pub struct Node {
    pub label: Label,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

/// What of a node is sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub job: JobKey,
    /// For whoever reads the plan.
    pub connector: String,
    pub role: Role,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Role {
    /// Its input has the numbers of the parts to read. Ballista knows how to share those out, and not a leaf of ours.
    Read { pass: usize, columns: SentSchema },
    /// It yields nothing. `numbers` has, for each partition of its input, that partition's place in the whole job.
    Stage { numbers: Vec<u32> },
}

impl Node {
    pub fn new(label: Label, input: Arc<dyn ExecutionPlan>) -> Self {
        let schema = match &label.role {
            Role::Read { columns, .. } => columns.0.clone(),
            Role::Stage { .. } => Arc::new(Schema::empty()),
        };
        let partitioning = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            label,
            input,
            properties: Arc::new(properties),
        }
    }

    /// The input of a node that reads so many parts, in so many partitions: one, or one for each.
    pub fn parts(count: usize, partitions: usize) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = Arc::new(Schema::new([Field::new("part", DataType::UInt64, false)].to_vec()));
        let mut batches = vec![Vec::new(); partitions.max(1)];
        for (part, partition) in (0..count as u64).zip((0..batches.len()).cycle()) {
            batches[partition].push(RecordBatch::try_new(
                schema.clone(),
                vec![Arc::new(UInt64Array::from(vec![part]))],
            )?);
        }
        Ok(MemorySourceConfig::try_new_exec(&batches, schema, None)?)
    }

    /// A read of this table that takes one part after another.
    pub fn in_order(&self, parts: usize) -> Result<Self> {
        Ok(Self::new(self.label.clone(), Self::parts(parts, 1)?))
    }
}

impl ExecutionPlan for Node {
    fn name(&self) -> &str {
        match self.label.role {
            Role::Read { .. } => "UnmoorRead",
            Role::Stage { .. } => "UnmoorStage",
        }
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.label.clone(), children.remove(0))))
    }

    /// Connectors block, so each partition gets a thread.
    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, context.clone())?;
        let mut output = RecordBatchReceiverStream::builder(self.schema(), 1);
        let Label { job, role, .. } = self.label.clone();
        let to = output.tx();
        output.spawn_blocking(move || {
            let work = Jobs::work(&context, job)?;
            let batches = work.batches(input);
            match role {
                Role::Read { pass, .. } => {
                    for batch in batches {
                        for &part in batch?.column(0).as_primitive::<UInt64Type>().values() {
                            tasks::read(&work, pass, part as usize, &to)?;
                        }
                    }
                    Ok(())
                }
                Role::Stage { numbers } => tasks::stage(&work, numbers[partition], batches),
            }
        });
        Ok(output.build())
    }
}

impl DisplayAs for Node {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> = self
            .properties
            .eq_properties
            .schema()
            .fields()
            .iter()
            .map(|field| field.name())
            .collect();
        write!(
            f,
            "{}: connector={}, job={}, columns={columns:?}",
            self.name(),
            self.label.connector,
            self.label.job
        )
    }
}
