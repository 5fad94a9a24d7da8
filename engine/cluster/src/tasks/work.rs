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
use unmoor_engine::Lease;
use unmoor_job::executor::{Reporter, SinkClient, SourceClient};
use unmoor_records::Error;

use crate::spec::{JobSpec, Report, Task};

pub struct Work {
    pub spec: JobSpec,
    /// The job's connectors, or why they could not be loaded.
    pub connectors: Result<Connectors, Error>,
    pub has_ended: Arc<AtomicBool>,
    /// Tells the client, who answers whether a failure is worth another attempt.
    pub tell: Box<dyn Fn(Report) -> io::Result<bool> + Send + Sync>,
}

/// The connectors that a job's tasks call.
pub struct Connectors {
    /// The source of each pass.
    pub sources: Vec<SourceClient>,
    pub sink: Option<SinkClient>,
    /// An executor's own loader. It comes last, so that it is released once nothing else holds it.
    pub lease: Option<Lease>,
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
    /// The batches of `input`, for a thread that may block. They end in an error with the job, however long the next would take to compute.
    pub fn batches(&self, mut input: SendableRecordBatchStream) -> impl Iterator<Item = Result<RecordBatch>> {
        iter::from_fn(move || {
            Handle::current().block_on(future::poll_fn(|context| {
                if self.has_ended.load(Ordering::Relaxed) {
                    return Poll::Ready(Some(Err(ended())));
                }
                input.poll_next_unpin(context)
            }))
        })
    }

    /// Has the client record how `attempt` ends before Ballista does. So a job that has succeeded has all its reports.
    ///
    /// `attempt` returns its tally or receipt, and its number of rows.
    pub fn attempt(
        &self,
        task: Task,
        attempt: impl FnOnce(&Connectors, &Reporter) -> Result<(Vec<u8>, u64), Stop>,
    ) -> Result<()> {
        let has_ended = self.has_ended.clone();
        let reporter = Reporter::new(self.spec.policy.clone(), move || has_ended.load(Ordering::Relaxed));
        let ending = match &self.connectors {
            Ok(connectors) => attempt(connectors, &reporter),
            Err(error) => Err(Stop::Connector(error.clone())),
        };
        let (output, rows) = match ending {
            Ok((output, rows)) => (Ok(output), rows),
            Err(Stop::Connector(error)) => (Err(error), 0),
            Err(Stop::Input(error)) => return Err(error),
        };
        let failure = output.as_ref().err().map(Error::to_string);
        match (
            (self.tell)(Report {
                task,
                output,
                rows,
                reported: reporter.take(),
            }),
            failure,
        ) {
            (Err(error), _) => Err(DataFusionError::Execution(format!("the job's client is gone: {error}"))),
            (Ok(_), None) => Ok(()),
            // The one kind that Ballista tries again.
            (Ok(true), Some(failure)) => Err(io::Error::other(failure).into()),
            (Ok(false), Some(failure)) => Err(DataFusionError::Execution(failure)),
        }
    }
}
