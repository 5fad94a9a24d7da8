//! Reads one part of a source.

use std::collections::BTreeMap;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use tokio::sync::mpsc::Sender;
use unmoor::Reported;
use unmoor_arrow59::{export_batch, import_columns};
use unmoor_records::{Error, Reader, Supervisor, Tally};
use unmoor_spi::Handle;

use super::work::Work;
use crate::brief::{Part, Report, Scan, Task};

pub fn read(work: &Work, scan: usize, part: usize, to: &Sender<Result<RecordBatch>>) -> Result<()> {
    if to.is_closed() {
        return Ok(());
    }
    let Scan { side, columns, picks, parts } = &work.brief.scans[scan];
    let task = Task::Read { scan, part };
    work.attempt(task, |lease, notes| {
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
        let tally = |reader: &Handle<dyn Reader>| -> Result<_, Error> {
            let Tally(bytes) = blame.or(reader.tally(), || Ok(Tally::default()))?.map_err(|error| blame.name(error))?;
            Ok(bytes)
        };
        let mut rows = 0;
        let mut known_counts = BTreeMap::new();
        while let Some(batch) = notes.go_on().and_then(|()| blame.result(reader.read()))? {
            // A query with a LIMIT may end on these rows, so the client first has to hear what they have cost.
            let counts = blame.value(reader.counts())?;
            if work.brief.is_query && counts != known_counts {
                let reported = Reported { counts: counts.clone(), ..Reported::default() };
                (work.tell)(Report { task, paper: Ok(tally(&reader)?), rows: 0, reported }).map_err(Error::failed)?;
                known_counts = counts;
            }
            let batch = export_batch(batch)?.project(picks).map_err(Error::failed)?;
            rows += batch.num_rows() as u64;
            if to.is_closed() || (batch.num_rows() > 0 && to.blocking_send(Ok(batch)).is_err()) {
                break;
            }
        }
        reading.count(&reader)?;
        Ok((tally(&reader)?, rows))
    })
}
