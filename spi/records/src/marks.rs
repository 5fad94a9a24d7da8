//! Reading only what is new.
//!
//! A source says how far it has read with a [`Mark`], and a sink stores that in the commit that has the rows.
//! A mark alone cannot see a row that arrives behind it. So a source may keep a record of what it has read on a [`Shelf`].

use unmoor_spi::{Handle, Value, interface};

use crate::{Error, Options};

/// A place in a source's rows. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Value)]
pub struct Mark {
    /// For people to read.
    pub text: String,
    /// For its source, in every later release.
    pub state: String,
}

/// The rows between two marks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Value)]
pub struct Window {
    /// `None` for all from the first.
    pub after: Option<Mark>,
    /// `None` for all that there are by now.
    pub until: Option<Mark>,
    /// The target keeps rows, though it has no mark of this name. They may be the very ones that are to come.
    pub has_unmarked_rows: bool,
}

/// A source's answer to a [`Window`].
#[derive(Clone, Debug, Value)]
pub struct Narrowed {
    /// They stand in for the job's own from here on, and select the window's rows.
    pub options: Options,
    /// Where those rows end. `None` if the source has never had any.
    pub mark: Option<Mark>,
}

/// What a sink keeps beside the marks of one name. It is empty for a job that replaces the whole table.
#[interface(name = "unmoor.Shelf")]
pub trait Shelf {
    /// What was last put under `name`, by this job or by one that has committed.
    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Error>;

    /// The sink stores it if and only if it publishes the rows.
    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), Error>;

    /// The mark of each earlier load, the oldest first.
    fn marks(&self) -> Vec<Mark>;

    /// For each of those loads, its rows. `None` where they lie among those of a later load, and are counted with that.
    /// It may take long.
    fn rows(&self) -> Result<Vec<Option<LoadedRows>>, Error>;

    /// The last mark of each other name in the same table.
    fn other_marks(&self) -> Vec<Mark>;
}

/// What a table has of one load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Value)]
pub struct LoadedRows {
    /// The number of its rows.
    pub count: u64,
    /// Whether some have been removed on purpose, as when a partition is dropped.
    pub is_partial: bool,
}

/// A source's answer to a [`Window`] and a [`Shelf`].
#[derive(Value)]
pub struct Surveyed {
    /// The rows to read.
    pub narrowed: Narrowed,
    /// To be asked once they have been read.
    pub proof: Option<Handle<dyn Proof>>,
}

/// Holds what a read has brought against what its survey had found.
#[interface(name = "unmoor.Proof")]
pub trait Proof {
    /// Corrects what was put on the [`Shelf`], or fails if the next run might miss or double a row.
    fn confirm(&mut self) -> Result<(), Error>;
}
