//! Reading only what is new.
//!
//! A source says how far it has read with a [`Mark`], and a sink stores that in the commit that has the rows.

use unmoor_spi::Value;

use crate::Options;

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
