//! [`Source`] and [`Sink`]: connectors that read and write tables, as Arrow batches.
//!
//! They are ordinary [`unmoor_spi::interface`]s. A job makes these calls, in this order:
//!
//! 1. [`Source::check`] and [`Sink::open`], so that a bad job fails before a row is read;
//! 2. [`Source::open`], with the columns that the sink's table already has, if any;
//! 3. [`Writer::begin`], after which a dry run stops;
//! 4. [`Reader::read`] and [`Writer::write`], perhaps on two threads, until the reader ends;
//! 5. [`Writer::stage`] until it is done, and [`Writer::commit`].
//!
//! Dropping a writer before its commit aborts it, and leaves nothing published.
//!
//! An engine with a [`Supervisor`] calls `open_supervised` in place of each `open`.
//!
//! An engine may instead run a job in parts, if both sides can:
//!
//! 1. [`Source::divide`] in place of `open`, and [`Writer::share`] after `begin`;
//! 2. for each split, anywhere: [`Source::open_split`] and [`Sink::open_stager`], then reads and
//!    writes, [`Reader::tally`], and [`Stager::stage`] until it gives a [`Receipt`];
//! 3. [`Source::conclude`] and [`Writer::accept`], and then `stage` and `commit` as ever.
//!
//! Around these, an engine may ask for more, and each has a default:
//!
//! - first of all, [`Source::fill`] and [`Sink::fill`] for options that have variables;
//! - [`Writer::settle`] once the sink is open, unless it is a dry run;
//! - if the source has a [`Source::mark_name`], then [`Writer::window`], [`Writer::shelf`], [`Source::survey`] and
//!   [`Writer::set_mark`] before the source is opened, and [`Proof::confirm`] before the commit;
//! - [`Writer::columns_so_far`] in place of [`Writer::columns`], if the source [`adds_columns`](Source::adds_columns);
//! - [`Writer::published`] after the commit.
//!
//! Arrow's crates are re-exported, so that a connector has the version that a [`Batch`] holds.

mod batch;
mod borrowed;
mod error;
mod marks;
mod options;
mod schema;
mod splits;
mod supervisor;
mod template;

use std::collections::BTreeMap;

pub use batch::Batch;
pub use error::Error;
pub use marks::{LoadedRows, Mark, Narrowed, Proof, Shelf, Surveyed, Window};
pub use options::{Entry, Options, Setting};
pub use schema::{Columns, Growth};
pub use splits::{Division, Receipt, Split, Stager, StagerCalls, Tally, Ticket};
pub use supervisor::{Supervisor, Unsupervised};
pub use template::{Filled, Part, Template};
pub use unmoor_columns::ColumnType;
use unmoor_spi::{Handle, interface};
pub use {arrow_array, arrow_buffer, arrow_schema};

/// Where a job's rows come from.
#[interface(name = "unmoor.Source")]
pub trait Source {
    /// Refuses bad options, without reaching any server.
    fn check(&self, options: &Options) -> Result<(), Error>;

    /// Starts reading. `wanted` are the columns to produce if the options declare none.
    fn open(&self, options: &Options, wanted: Option<Columns>) -> Result<Handle<dyn Reader>, Error>;

    /// As [`open`](Source::open), for a source that warns, or that takes long to open.
    fn open_supervised(
        &self,
        options: &Options,
        wanted: Option<Columns>,
        _supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Reader>, Error> {
        self.open(options, wanted)
    }

    /// Divides the read into about `count` splits. `None` says that it is better opened whole.
    /// A `count` of 1 asks for one split all the same, to be read in another process.
    fn divide(
        &self,
        _options: &Options,
        _wanted: Option<Columns>,
        _count: u32,
        _supervisor: Handle<dyn Supervisor>,
    ) -> Result<Option<Division>, Error> {
        Ok(None)
    }

    /// Starts reading one split of a [`Division`] of these options, which has these `columns`.
    /// It may be called in another process, and again after a failure.
    fn open_split(
        &self,
        _options: &Options,
        _columns: Columns,
        _split: Split,
        _supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Reader>, Error> {
        Err(Error::Invalid("this source does not divide its reads".to_owned()))
    }

    /// Warns of what only all splits together show, such as a field that none had. There is a tally for each.
    fn conclude(&self, _tallies: Vec<Tally>, _supervisor: Handle<dyn Supervisor>) -> Result<(), Error> {
        Ok(())
    }

    /// The text of an option that has variables, in which their values are text and nothing more.
    fn fill(&self, template: &Template) -> Filled {
        template.as_words()
    }

    /// If these options ask for only what is new, the name under which the sink is to keep their marks.
    fn mark_name(&self, _options: &Options) -> Result<Option<String>, Error> {
        Ok(None)
    }

    /// Fixes which rows a window has, and where they end.
    fn narrow(
        &self,
        _options: &Options,
        _window: Window,
        _supervisor: Handle<dyn Supervisor>,
    ) -> Result<Narrowed, Error> {
        Err(Error::Invalid("this source has no marks".to_owned()))
    }

    /// The same splits, of only the columns at these rising positions. `None` says that it reads all anyway.
    fn prune(&self, _division: Division, _used: Vec<u32>) -> Result<Option<Division>, Error> {
        Ok(None)
    }

    /// TOML that would have a job file declare these `columns`, unless its options do. A dry run prints it.
    fn declare(&self, _options: &Options, _columns: Columns) -> Option<String> {
        None
    }

    /// As [`narrow`](Source::narrow), for a sink that has a shelf.
    fn survey(
        &self,
        options: &Options,
        window: Window,
        _shelf: Handle<dyn Shelf>,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Surveyed, Error> {
        Ok(Surveyed { narrowed: self.narrow(options, window, supervisor)?, proof: None })
    }

    /// Whether it adds its own columns to those that are `wanted`, as their [`Growth`] allows.
    fn adds_columns(&self) -> bool {
        false
    }
}

/// One pass over a source.
#[interface(name = "unmoor.Reader")]
pub trait Reader {
    /// The columns of every batch.
    fn columns(&self) -> Columns;

    /// The next rows, or `None` at the end. While it has nothing yet it returns an empty batch now
    /// and then, so that the job can be cancelled.
    fn read(&mut self) -> Result<Option<Batch>, Error>;

    /// What else happened so far, by name, such as the number of rows skipped.
    fn counts(&self) -> BTreeMap<String, u64>;

    /// What [`Source::conclude`] needs to know of this split, once it has been read.
    fn tally(&self) -> Result<Tally, Error> {
        Ok(Tally::default())
    }
}

/// Where a job's rows go.
#[interface(name = "unmoor.Sink")]
pub trait Sink {
    /// Checks the options and looks at the target. Writes nothing.
    fn open(&self, options: &Options) -> Result<Handle<dyn Writer>, Error>;

    /// As [`open`](Sink::open), for a sink that warns or counts.
    fn open_supervised(
        &self,
        options: &Options,
        _supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Writer>, Error> {
        self.open(options)
    }

    /// Repairs what earlier releases of this sink wrote at the target, and counts that. A dry run
    /// only counts. Stopping at any point must lose nothing.
    fn mend(&self, _options: &Options, _is_dry_run: bool, _supervisor: Handle<dyn Supervisor>) -> Result<(), Error> {
        Err(Error::Invalid("this sink has no repairs to offer".to_owned()))
    }

    /// Starts an attempt at the split with this `number`, for the writer that gave the ticket and began
    /// with these `columns`. It may be called in another process, and several times for one split.
    fn open_stager(
        &self,
        _options: &Options,
        _columns: Columns,
        _ticket: Ticket,
        _number: u32,
        _supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Stager>, Error> {
        Err(Error::Invalid("this sink takes one stream only".to_owned()))
    }

    /// As [`Source::fill`].
    fn fill(&self, template: &Template) -> Filled {
        template.as_words()
    }
}

/// One job's output, which nobody sees before the commit.
#[interface(name = "unmoor.Writer")]
pub trait Writer {
    /// The target's columns, if it exists and has some. They may be [open](Columns::is_open) to more.
    fn columns(&self) -> Option<Columns>;

    /// Fixes the columns of the batches to come, and says what will be written where. Writes nothing.
    fn begin(&mut self, columns: Columns) -> Result<Target, Error>;

    /// Takes rows.
    fn write(&mut self, batch: Batch) -> Result<(), Error>;

    /// Does a short part of the work that is left, and returns whether all of it is done.
    fn stage(&mut self) -> Result<bool, Error>;

    /// Publishes the rows, and returns their number.
    fn commit(&mut self) -> Result<u64, Error>;

    /// Lets [`Stager`]s bring the rows, in place of `write`. Up to `at_once` of them will share a process's memory.
    /// `None` says that it takes one stream only.
    fn share(&mut self, _at_once: u32) -> Result<Option<Ticket>, Error> {
        Ok(None)
    }

    /// Takes one receipt for each split, in one call. What no receipt names is never published.
    fn accept(&mut self, _receipts: Vec<Receipt>) -> Result<(), Error> {
        Err(Error::Invalid("this sink takes one stream only".to_owned()))
    }

    /// Undoes what killed jobs have left half done, so that this one plans by what was committed.
    fn settle(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Which rows this job is to bring, by the marks that were committed under `name`. `None` says that it keeps no marks.
    ///
    /// The commit must fail if another job has committed a mark under that name in the meantime.
    fn window(&mut self, _name: &str) -> Result<Option<Window>, Error> {
        Ok(None)
    }

    /// Takes the mark at which the window's rows end. It is stored if and only if they are.
    fn set_mark(&mut self, _mark: Mark) -> Result<(), Error> {
        Err(Error::Invalid("this sink keeps no marks".to_owned()))
    }

    /// What the commit has added.
    fn published(&self) -> Option<Published> {
        None
    }

    /// The shelf of the name that [`window`](Writer::window) was asked about. `None` says that it keeps only marks.
    fn shelf(&mut self) -> Result<Option<Handle<dyn Shelf>>, Error> {
        Ok(None)
    }

    /// As [`columns`](Writer::columns), for a source that adds its own. So a target that is new may give none.
    fn columns_so_far(&self) -> Result<Option<Columns>, Error> {
        Ok(self.columns())
    }
}

/// What a job has written, for a scheduler to read.
#[derive(Clone, Debug, Default, PartialEq, Eq, unmoor_spi::Value)]
pub struct Published {
    /// Its name, or else its place.
    pub table: String,
    /// Those that got rows or lost some.
    pub partitions: Vec<String>,
    /// The number of new files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// What a job will write, for people to read.
#[derive(Clone, Debug, PartialEq, Eq, unmoor_spi::Value)]
pub struct Target {
    /// Where, and how.
    pub description: String,
    /// Each column's name, and its type in the sink's own words.
    pub columns: Vec<(String, String)>,
}
