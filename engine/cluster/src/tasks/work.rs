//! What one job's tasks share in one process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::{future, io, iter};

use datafusion::arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;
use tokio::runtime::Handle;
use unmoor::Notes;
use unmoor_engine::Lease;
use unmoor_records::Error;

use crate::brief::{Brief, Report, Task};

pub struct Work {
    pub brief: Brief,
    /// Or why its connectors could not be loaded.
    pub lease: Result<Lease, Error>,
    pub has_ended: Arc<AtomicBool>,
    /// Tells the client, who answers whether a failure is worth another attempt.
    pub tell: Box<dyn Fn(Report) -> io::Result<bool> + Send + Sync>,
}

/// Why an attempt has not finished.
pub enum Stop {
    Connector(Error),
    /// It is Ballista's to deal with, as when a shuffle's executor has gone.
    Input(DataFusionError),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Connector(error.into())
    }
}

pub fn ended() -> DataFusionError {
    DataFusionError::Execution("the job has ended".to_owned())
}

impl Work {
    /// For a thread that may block. They end in an error with the job, however long the next would take to compute.
    pub fn batches(&self, mut input: SendableRecordBatchStream) -> impl Iterator<Item = Result<RecordBatch>> {
        iter::from_fn(move || {
            Handle::current().block_on(future::poll_fn(|context| match self.has_ended.load(Ordering::Relaxed) {
                true => Poll::Ready(Some(Err(ended()))),
                false => input.poll_next_unpin(context),
            }))
        })
    }

    /// Has the client hear how `attempt` ends before Ballista does. So a job that has succeeded has all its reports.
    ///
    /// `attempt` returns its paper and its number of rows.
    pub fn attempt(
        &self,
        task: Task,
        attempt: impl FnOnce(&Lease, &Notes) -> Result<(Vec<u8>, u64), Stop>,
    ) -> Result<()> {
        let notes = Notes::new(self.has_ended.clone(), self.brief.policy.clone());
        let ending = self.lease.as_ref().map_err(|error| error.clone().into()).and_then(|lease| attempt(lease, &notes));
        let (paper, rows) = match ending {
            Ok((paper, rows)) => (Ok(paper), rows),
            Err(Stop::Connector(error)) => (Err(error), 0),
            Err(Stop::Input(error)) => return Err(error),
        };
        let failure = paper.as_ref().err().map(Error::to_string);
        match ((self.tell)(Report { task, paper, rows, reported: notes.take() }), failure) {
            (Err(error), _) => Err(DataFusionError::Execution(format!("the job's client is gone: {error}"))),
            (Ok(_), None) => Ok(()),
            // The one kind that Ballista tries again.
            (Ok(true), Some(failure)) => Err(io::Error::other(failure).into()),
            (Ok(false), Some(failure)) => Err(DataFusionError::Execution(failure)),
        }
    }
}
