//! Reads one part of a source.

use std::collections::BTreeMap;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use tokio::sync::mpsc::Sender;
use unmoor_arrow59::{export_batch, import_columns};
use unmoor_job::Reported;
use unmoor_job::executor::ReadTask;
use unmoor_records::Error;

use super::work::Work;
use crate::spec::{PassSpec, Report, Task};

pub fn read(work: &Work, pass: usize, part: usize, to: &Sender<Result<RecordBatch>>) -> Result<()> {
    if to.is_closed() {
        return Ok(());
    }
    let PassSpec {
        columns, picks, parts, ..
    } = &work.spec.passes[pass];
    let task = Task::Read { pass, part };
    work.attempt(task, |connectors, reporter| {
        let source = connectors.sources[pass].reporting_to(reporter);
        let mut read = ReadTask::open(&source, &import_columns(&columns.0)?, parts[part].as_ref())?;
        let mut rows = 0;
        let mut known_counts = BTreeMap::new();
        while let Some(batch) = read.read()? {
            // A query with a LIMIT may end on these rows, so the client first has to hear what they have cost.
            let counts = read.counts()?;
            if work.spec.is_query && counts != known_counts {
                let reported = Reported {
                    counts: counts.clone(),
                    ..Reported::default()
                };
                (work.tell)(Report {
                    task,
                    output: Ok(read.tally()?.0),
                    rows: 0,
                    reported,
                })
                .map_err(Error::failed)?;
                known_counts = counts;
            }
            let batch = export_batch(batch)?.project(picks).map_err(Error::failed)?;
            rows += batch.num_rows() as u64;
            if to.is_closed() || (batch.num_rows() > 0 && to.blocking_send(Ok(batch)).is_err()) {
                break;
            }
        }
        Ok((read.finish()?.0, rows))
    })
}
