//! Stages one partition of a job's result.

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::error::Result;
use unmoor::Writing;
use unmoor_arrow59::{import_batch, import_columns};
use unmoor_records::{Batch, Error, Receipt, Supervisor};

use super::work::{Stop, Work};
use crate::brief::{Shape, Staging, Task};

pub fn stage(work: &Work, number: u32, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<()> {
    work.attempt(Task::Stage(number), |lease, notes| {
        let Staging { side, columns, ticket } =
            work.brief.staging.as_ref().ok_or(Error::failed("the job stages nothing"))?;
        let Writing { sink, blame, .. } = side.writing(lease, notes)?;
        let opened =
            sink.open_stager(&side.options, import_columns(&columns.0)?, ticket.clone(), number, blame.supervisor());
        let mut stager = blame.result(opened)?;
        for batch in batches {
            notes.go_on()?;
            blame.result(stager.write(for_sink(batch.map_err(Stop::Input)?, columns)?))?;
        }
        loop {
            if let Some(Receipt(receipt)) = notes.go_on().and_then(|()| blame.result(stager.stage()))? {
                return Ok((receipt, 0));
            }
        }
    })
}

/// Under the very columns that the sink began with. A plan's own may differ in what can be NULL.
pub fn for_sink(batch: RecordBatch, Shape(columns): &Shape) -> Result<Batch, Error> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    import_batch(
        RecordBatch::try_new_with_options(columns.clone(), batch.columns().to_vec(), &options)
            .map_err(Error::failed)?,
    )
}
