//! One job's read of a source, from its plan to its conclusion.
//!
//! A split and a tally are bytes that only their source understands. They hold no secret and no handle, so a job may
//! send them to another process.

use std::collections::BTreeMap;

use unmoor_spi::{Handle, Value, interface};

use crate::{Batch, Columns, Error, Loaded, Mark};

/// A source that has parsed one job's options, and has read nothing yet.
#[interface(name = "unmoor.Scan", impl_for_handle)]
pub trait Scan {
    /// Says what this read needs of the sink, which the job opens next.
    fn needs(&self) -> Result<Needs, Error> {
        Ok(Needs::default())
    }

    /// Fixes the read's rows and columns, and how it is divided.
    fn plan(self, request: Request) -> Result<Plan, Error>;
}

/// What a read needs of the sink.
#[derive(Clone, Debug, Default, PartialEq, Eq, Value)]
#[cross(grows)]
pub struct Needs {
    /// For a read of only what is new, the name under which the sink is to keep its marks.
    pub mark_name: Option<String>,
    /// Whether the source adds its own columns to the sink's, as far as their [`Growth`](crate::Growth) allows.
    /// The sink may then ask for an empty list of columns.
    pub adds_columns: bool,
}

/// What a job asks of a [`Scan`].
#[derive(Value)]
#[cross(grows)]
pub struct Request {
    /// The columns to produce if the options declare none.
    pub wanted: Option<Columns>,
    /// What the sink has loaded already. It is there if and only if the scan [needs](Needs::mark_name) marks.
    pub loaded: Option<Loaded>,
    /// About how many splits the job could use. A source may make more, fewer or none.
    pub splits: u32,
    /// Whether the rows are read in another process, so that even one split is better than a [`Rows::Whole`].
    /// If not, the loader that has planned the splits also opens them.
    pub is_remote: bool,
    /// Whether the job ends with the plan. It then reads no row, and calls no [`Conclusion`].
    pub is_dry_run: bool,
}

impl Request {
    /// Asks for all rows in one stream.
    pub fn whole(wanted: Option<Columns>) -> Self {
        Self {
            wanted,
            loaded: None,
            splits: 1,
            is_remote: false,
            is_dry_run: false,
        }
    }
}

/// A source's answer to a [`Request`]. Start from [`Plan::whole`] or [`Plan::divided`].
#[derive(Value)]
#[cross(grows)]
pub struct Plan {
    /// The rows, and their columns.
    pub rows: Rows,
    /// For a read of only what is new, where its rows end. `None` if the source has never had any.
    pub mark: Option<Mark>,
    /// Judges the read once it has ended.
    pub conclusion: Option<Handle<dyn Conclusion>>,
    /// Narrows the splits to the columns that a query uses.
    pub pruner: Option<Handle<dyn Pruner>>,
    /// TOML with which a job file could declare the columns. A dry run prints it.
    pub declaration: Option<String>,
}

impl Plan {
    /// A read in one stream.
    pub fn whole(reader: Handle<dyn Reader>) -> Self {
        Self::of(Rows::Whole(reader))
    }

    /// A read in parts.
    pub fn divided(columns: Columns, splits: Vec<Split>) -> Self {
        Self::of(Rows::Divided(Division { columns, splits }))
    }

    fn of(rows: Rows) -> Self {
        Self {
            rows,
            mark: None,
            conclusion: None,
            pruner: None,
            declaration: None,
        }
    }
}

/// How a [`Plan`]'s rows are read.
#[derive(Value)]
pub enum Rows {
    /// In one stream, in the job's own process.
    Whole(Handle<dyn Reader>),
    /// In parts, which threads or machines read at once.
    Divided(Division),
}

/// A read in parts.
#[derive(Clone, Debug, PartialEq, Eq, Value)]
pub struct Division {
    /// The columns of every split.
    pub columns: Columns,
    /// Together the splits have each row once. One after another, they have the rows in the source's order.
    pub splits: Vec<Split>,
}

/// Some of a source's rows, for [`Source::open_split`](crate::Source::open_split).
#[derive(Clone, Debug, PartialEq, Eq, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Split(pub Vec<u8>);

/// One pass over a source, or over one split of it.
#[interface(name = "unmoor.Reader")]
pub trait Reader {
    /// The columns of every batch.
    fn columns(&self) -> Columns;

    /// The next rows, or `None` at the end. A reader that has nothing yet returns an empty batch now
    /// and then, so that the job can be cancelled.
    fn read(&mut self) -> Result<Option<Batch>, Error>;

    /// What else has happened so far, by name, such as the number of rows skipped.
    fn counts(&self) -> BTreeMap<String, u64>;

    /// What the plan's [`Conclusion`] needs to know of the rows that have been read so far.
    fn tally(&self) -> Result<Tally, Error> {
        Ok(Tally::default())
    }
}

/// What a [`Reader`] has seen, for [`Conclusion::add_pass`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Tally(pub Vec<u8>);

/// Judges what only the whole read shows, such as a field that no split had. Its error stops the commit.
#[interface(name = "unmoor.Conclusion", impl_for_handle)]
pub trait Conclusion {
    /// Takes the tally of each reader of one pass over the rows. A job makes one pass, and a query any number.
    fn add_pass(&mut self, tallies: Vec<Tally>) -> Result<(), Error>;

    /// Ends the read. This is the last chance to correct what was put on the [`Shelf`](crate::Shelf).
    fn confirm(self) -> Result<(), Error>;
}

/// Spares a source the columns that a query does not use.
#[interface(name = "unmoor.Pruner", impl_for_handle)]
pub trait Pruner {
    /// Returns the same rows with only the columns at the rising positions `used`.
    fn prune(&self, division: Division, used: Vec<u32>) -> Result<Division, Error>;
}
