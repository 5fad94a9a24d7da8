//! Stages one partition of a job's result.

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::error::Result;
use unmoor_arrow59::{import_batch, import_columns};
use unmoor_job::executor::StageTask;
use unmoor_records::{Batch, Error};

use super::work::{Stop, Work};
use crate::spec::{SentSchema, Staging, Task};

pub fn stage(work: &Work, number: u32, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<()> {
    work.attempt(Task::Stage(number), |connectors, reporter| {
        let (Some(Staging { columns, ticket, .. }), Some(sink)) = (&work.spec.staging, &connectors.sink) else {
            return Err(Error::failed("the job stages nothing").into());
        };
        let sink = sink.reporting_to(reporter);
        let mut stage = StageTask::open(&sink, &import_columns(&columns.0)?, ticket, number)?;
        for batch in batches {
            stage.write(for_sink(batch.map_err(Stop::Input)?, columns)?)?;
        }
        Ok((stage.finish()?.0, 0))
    })
}

/// The `batch` under the very columns that the sink began with. A plan's own may differ in what can be NULL.
pub fn for_sink(batch: RecordBatch, SentSchema(columns): &SentSchema) -> Result<Batch, Error> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    import_batch(
        RecordBatch::try_new_with_options(columns.clone(), batch.columns().to_vec(), &options)
            .map_err(Error::failed)?,
    )
}
