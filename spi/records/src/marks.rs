//! Reading only what is new.
//!
//! A source says how far it has read with a [`Mark`], and a sink stores that in the commit that has the rows.
//! A mark alone cannot see a row that arrives behind it. So a source may keep a record of what it has read on a [`Shelf`].

use unmoor_spi::{Handle, Value, interface};

use crate::Error;

/// A place in a source's rows. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Value)]
pub struct Mark {
    /// The place, for people to read.
    pub text: String,
    /// The place, for its source to read in every later release.
    pub state: String,
}

/// The rows between two marks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Value)]
pub struct Window {
    /// The mark after which the rows start. With `None`, they start at the source's first row.
    pub after: Option<Mark>,
    /// The mark at which the rows end. With `None`, they end at the last row that there is by now.
    pub until: Option<Mark>,
    /// Whether the target keeps rows, though it has no mark of this name. They may be the very ones that are to come.
    pub has_unmarked_rows: bool,
}

/// What a sink has loaded under one name.
#[derive(Clone, Value)]
#[cross(grows)]
pub struct Loaded {
    /// The rows that this job is to bring.
    pub window: Window,
    /// What the sink keeps beside the marks, or `None` if it keeps only marks.
    pub shelf: Option<Handle<dyn Shelf>>,
}

/// What a sink keeps beside the marks of one name. It is empty for a job that replaces the whole table.
#[interface(name = "unmoor.Shelf", impl_for_handle)]
pub trait Shelf {
    /// What was last put under `name`, by this job or by one that has committed.
    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Error>;

    /// Puts `bytes` under `name`. The sink stores them if and only if it publishes the rows.
    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), Error>;

    /// The mark of each earlier load, the oldest first.
    fn marks(&self) -> Vec<Mark>;

    /// The rows of each load that `marks` lists. `None` where they lie among those of a later load, and are counted
    /// with that. The call may take long.
    fn rows(&self) -> Result<Vec<Option<LoadedRows>>, Error>;

    /// The last mark of each other name in the same table.
    fn other_marks(&self) -> Vec<Mark>;
}

/// What a table has of one load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Value)]
pub struct LoadedRows {
    /// The number of its rows.
    pub count: u64,
    /// Whether some of the load's rows have been removed on purpose, as when a partition is dropped.
    pub is_partial: bool,
}
