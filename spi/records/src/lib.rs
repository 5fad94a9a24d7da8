//! [`Source`] and [`Sink`]: connectors that read and write tables, as Arrow batches.
//!
//! They are ordinary [`unmoor_spi::interface`]s. The simple core is enough for most connectors:
//!
//! ```text
//! Source::open -> Reader    read, until there are no more rows
//! Sink::open   -> Writer    begin, write, stage, commit
//! ```
//!
//! A connector that wants a [`Supervisor`], [splits](Division) or [marks](Mark) implements [`Source::scan`] or
//! [`Sink::begin`] as well. Each step of those uses up one object and returns the next, so the steps have one order:
//!
//! ```text
//! Source::scan -> Scan::plan -> Plan         a Reader, or splits for Source::open_split
//! Sink::begin  -> Transaction::prepare -+-> Stream::stage  -+-> Commit::commit
//!                                       +-> Staging::stage -+   with the receipts of Sink::open_stager
//! ```
//!
//! Dropping any of a sink's objects aborts the job, and leaves nothing published. The crate `unmoor-job` runs jobs,
//! and has a conformance suite for a source or a sink of your own.
//!
//! Arrow's crates are re-exported, so that a connector has the version that a [`Batch`] holds.

mod batch;
mod column_type;
mod error;
mod marks;
mod options;
mod scan;
mod schema;
mod simple;
mod sink;
mod source;
mod supervisor;
mod tables;
mod template;
mod tied;
mod transaction;
mod writer;

pub use batch::Batch;
pub use column_type::{ColumnType, ParseTypeError};
pub use error::Error;
pub use marks::{Loaded, LoadedRows, Mark, Shelf, Window};
pub use options::{Entry, Options, Setting};
pub use scan::{Conclusion, Division, Needs, Plan, Pruner, Reader, Request, Rows, Scan, Split, Tally};
pub use schema::{Columns, Growth};
pub use simple::{read_whole, write_in_one_stream};
pub use sink::Sink;
pub use source::Source;
pub use supervisor::{Supervisor, Unsupervised};
pub use tables::{Claim, Suggestion, Table, Tables, did_you_mean, nearest};
pub use template::{Filled, Part, Template};
pub use tied::import_array;
pub use transaction::{
    Commit, Committed, Intake, Intent, Load, Opened, Published, Receipt, Stager, Staging, Stream, Target, Ticket,
    Transaction,
};
pub use writer::Writer;
pub use {arrow_array, arrow_buffer, arrow_schema};
