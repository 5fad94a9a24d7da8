//! Reads one part of a source.

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use tokio::sync::mpsc::Sender;
use unmoor_arrow59::{export_batch, import_columns};
use unmoor_records::{Error, Supervisor};

use super::work::{Stop, Work};
use crate::brief::{Part, Scan, Task};

pub fn read(work: &Work, scan: usize, part: usize, to: &Sender<Result<RecordBatch>>) -> Result<()> {
    let Scan { side, columns, picks, parts } = &work.brief.scans[scan];
    work.attempt(Task::Read { scan, part }, |lease, notes| {
        let (reading, columns) = (side.reading(lease, notes)?, import_columns(&columns.0)?);
        let blame = &reading.blame;
        let mut reader = match &parts[part] {
            Part::Split(split) => reading.open_split(columns.clone(), split.clone())?,
            Part::Whole(wanted) => {
                reading.open(wanted.as_ref().map(|wanted| import_columns(&wanted.0)).transpose()?)?
            }
        };
        if blame.value(reader.columns())?.0.fields() != columns.0.fields() {
            return Err(blame.name(Error::failed("its columns are not those that the client saw")).into());
        }
        let mut rows = 0;
        while let Some(batch) = notes.go_on().and_then(|()| blame.result(reader.read()))? {
            let batch = export_batch(batch)?.project(picks).map_err(Error::failed)?;
            rows += batch.num_rows() as u64;
            if to.is_closed() || (batch.num_rows() > 0 && to.blocking_send(Ok(batch)).is_err()) {
                return Err(Stop::Unwanted);
            }
        }
        reading.count(&reader)?;
        Ok((blame.or(reader.tally(), || Ok(Default::default()))?.map_err(|error| blame.name(error))?.0, rows))
    })
}
