//! One job's write to a sink, from its first look at the target to its commit.
//!
//! Nobody sees the rows before [`Commit::commit`], and dropping any object before that aborts the job. A step that
//! takes long calls [`Supervisor::go_on`](crate::Supervisor::go_on) now and then, so that the job can be cancelled.
//!
//! A ticket and a receipt are bytes that only their sink understands. They hold no secret and no handle, so a job may
//! send them to another process.

use unmoor_spi::{Handle, Value, interface};

use crate::{Batch, Columns, Error, Loaded, Mark, Needs};

/// What a job tells [`Sink::begin`](crate::Sink::begin).
#[derive(Clone, Debug, Default, PartialEq, Eq, Value)]
#[cross(grows)]
pub struct Intent {
    /// What the job's source needs of the sink.
    pub needs: Needs,
    /// Whether the job will only call [`Transaction::describe`]. The sink must then change nothing at all.
    pub is_dry_run: bool,
}

/// What a sink has found at its target.
#[derive(Value)]
#[cross(grows)]
pub struct Opened {
    /// The target's columns, if it has some. They may be [open](Columns::is_open) to more.
    pub columns: Option<Columns>,
    /// What has been loaded under the intent's `mark_name`. `None` if there is no such name, or the sink keeps no marks.
    pub loaded: Option<Loaded>,
    /// The next step.
    pub transaction: Handle<dyn Transaction>,
}

/// A sink that has looked at its target, and waits to hear what is coming.
#[interface(name = "unmoor.Transaction", impl_for_handle)]
pub trait Transaction {
    /// Says what would be written where, or why these columns do not fit. Writes nothing.
    fn describe(&mut self, columns: Columns) -> Result<Target, Error>;

    /// Gets ready for the rows, and says how it takes them.
    fn prepare(self, load: Load) -> Result<Intake, Error>;
}

/// What a job will write, for people to read.
#[derive(Clone, Debug, PartialEq, Eq, Value)]
pub struct Target {
    /// Where, and how.
    pub description: String,
    /// Each column's name, and its type in the sink's own words.
    pub columns: Vec<(String, String)>,
}

/// The rows that a job is about to bring.
#[derive(Clone, Debug, Value)]
#[cross(grows)]
pub struct Load {
    /// The columns of every batch.
    pub columns: Columns,
    /// Where the rows end in their source. The sink stores the mark if and only if it publishes the rows, and
    /// fails if another job has stored one under that name since [`Sink::begin`](crate::Sink::begin).
    pub mark: Option<Mark>,
    /// The number of tasks that have the rows.
    pub tasks: u32,
    /// How many of those tasks share one process's memory.
    pub at_once: u32,
}

/// How a sink takes a [`Load`].
#[derive(Value)]
pub enum Intake {
    /// In one stream, in the job's own process. The tasks' rows come one after another.
    Stream(Handle<dyn Stream>),
    /// Through a [`Stager`] for each task, which the ticket opens anywhere.
    Tasks(Ticket, Handle<dyn Staging>),
}

/// Takes all of a job's rows.
#[interface(name = "unmoor.Stream", impl_for_handle)]
pub trait Stream {
    /// Takes some rows.
    fn write(&mut self, batch: Batch) -> Result<(), Error>;

    /// Does all the work that can be done before the commit.
    fn stage(self) -> Result<Handle<dyn Commit>, Error>;
}

/// Lets [`Sink::open_stager`](crate::Sink::open_stager) stage rows for one transaction.
#[derive(Clone, Debug, PartialEq, Eq, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Ticket(pub Vec<u8>);

/// One attempt at storing a task's rows. They are published only if the job hands in its receipt.
#[interface(name = "unmoor.Stager", impl_for_handle)]
pub trait Stager {
    /// Takes some rows.
    fn write(&mut self, batch: Batch) -> Result<(), Error>;

    /// Returns once the rows would outlive the stager and its process.
    fn finish(self) -> Result<Receipt, Error>;
}

/// Names what a [`Stager`] has staged.
#[derive(Clone, Debug, PartialEq, Eq, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Receipt(pub Vec<u8>);

/// A transaction whose tasks are at work.
#[interface(name = "unmoor.Staging", impl_for_handle)]
pub trait Staging {
    /// Takes one receipt for each task, and does all the work that can be done before the commit.
    /// What no receipt names is never published.
    fn stage(self, receipts: Vec<Receipt>) -> Result<Handle<dyn Commit>, Error>;
}

/// A transaction that has all of its rows.
#[interface(name = "unmoor.Commit", impl_for_handle)]
pub trait Commit {
    /// Publishes the rows. The job can no longer be cancelled.
    fn commit(self) -> Result<Committed, Error>;
}

/// The result of a commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Value)]
#[cross(grows)]
pub struct Committed {
    /// The number of rows that it has published.
    pub rows: u64,
    /// Where they are, if the sink can say.
    pub published: Option<Published>,
}

/// What a job has written, for a scheduler to read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Published {
    /// The table's name, or else its place.
    pub table: String,
    /// The partitions that got rows or lost some.
    pub partitions: Vec<String>,
    /// The number of new files.
    pub files: u64,
    /// The size of those files.
    pub bytes: u64,
}
