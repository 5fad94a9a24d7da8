//! What moves a job's rows, and the parts that such an executor is made of.
//!
//! The coordinator plans the sources, prepares the sink and commits. An [`Executor`] gets only the step in between.
//! It runs a [`ReadTask`] for each part of a source and a [`StageTask`] for each part of the result, wherever it likes.

use unmoor_records::{Batch, Columns, Error, Pruner, Receipt, Split, Tally, Ticket};
use unmoor_spi::Handle;

pub use crate::clients::{Client, ConnectorConfig, SinkClient, SourceClient};
use crate::file::Job;
use crate::options::RunOptions;
pub use crate::reporter::Reporter;
pub use crate::retry::{Attempts, load_error};
pub use crate::tasks::{ReadTask, StageTask};

/// Moves a job's rows from its sources to its sink. A job calls each method once, in this order.
pub trait Executor {
    /// What `plan` hands on to `execute`.
    type Plan;

    /// Refuses a job that this executor cannot run, before any server is reached. Says how to divide its sources.
    fn admit(&self, context: &Context<'_>) -> Result<Splitting, Error>;

    /// Works out the result's columns and its tasks. A dry run ends after this.
    fn plan(&self, inputs: Vec<Input>, context: &Context<'_>) -> Result<Planned<Self::Plan>, Error>;

    /// Runs the tasks. None may be at work any more when this succeeds.
    fn execute(&self, plan: Self::Plan, output: Output<'_>, context: &Context<'_>) -> Result<TaskOutputs, Error>;
}

/// The job that an executor works for.
pub struct Context<'a> {
    /// Its file.
    pub job: &'a Job,
    /// How it is to be run.
    pub options: &'a RunOptions,
    /// Takes what its tasks have reported, and says when it is to stop.
    pub reporter: &'a Reporter,
}

/// How an executor wants each source divided.
#[derive(Clone, Copy, Debug)]
pub struct Splitting {
    /// About how many splits it can use.
    pub splits: u32,
    /// Whether its tasks open their sources anew, as those in another process must.
    pub is_remote: bool,
}

/// One source, as its connector has planned it.
pub struct Input {
    /// The source.
    pub source: SourceClient,
    /// The columns of all of its rows.
    pub columns: Columns,
    /// How its rows are read.
    pub parts: Parts,
    /// Narrows its splits to some of the columns, if the source can do that.
    pub pruner: Option<Handle<dyn Pruner>>,
    /// Whether it has only what is new. Its mark then moves past every row, also one that is not read.
    pub is_incremental: bool,
}

/// How an [`Input`]'s rows are read.
pub enum Parts {
    /// By one task, which is open already.
    Whole(Box<ReadTask>),
    /// By a task for each split.
    Splits(Vec<Split>),
}

/// An executor's plan, and what the sink has to know of it.
pub struct Planned<P> {
    /// The plan.
    pub plan: P,
    /// The columns of the result.
    pub columns: Columns,
    /// The number of tasks that have the result's rows.
    pub tasks: u32,
}

/// Where an executor puts the result's rows.
pub enum Output<'a> {
    /// All go to this function, in the job's own process.
    Stream(&'a mut dyn FnMut(Batch) -> Result<(), Error>),
    /// Each task's go to a [`StageTask`] of this sink.
    Tasks(&'a SinkClient, Ticket),
}

/// What the last attempt at each task has left.
#[derive(Default)]
pub struct TaskOutputs {
    /// For each pass over a source, that source's position among the inputs, and the tally of each part that was read.
    pub passes: Vec<(usize, Vec<Tally>)>,
    /// For [`Output::Tasks`], a receipt for each task.
    pub receipts: Vec<Receipt>,
}
