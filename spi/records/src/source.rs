//! The interface that a source exports.

use unmoor_spi::{Handle, interface};

use crate::{Columns, Error, Filled, Options, Reader, Scan, Split, Suggestion, Supervisor, Tables, Template};

/// Where a job's rows come from. Only `check` and `open` have to be written.
#[interface(name = "unmoor.Source")]
pub trait Source {
    /// Refuses bad options, without reaching any server.
    fn check(&self, options: &Options) -> Result<(), Error>;

    /// Starts reading. `wanted` are the columns to produce if the options declare none.
    ///
    /// A source that has [`scan`](Source::scan) can leave this to [`read_whole`](crate::read_whole).
    fn open(&self, options: &Options, wanted: Option<Columns>) -> Result<Handle<dyn Reader>, Error>;

    /// Parses one job's options, without reaching any server. A job calls this in place of `check` and `open`,
    /// unless it returns `None`.
    fn scan(&self, _options: &Options, _supervisor: Handle<dyn Supervisor>) -> Result<Option<Handle<dyn Scan>>, Error> {
        Ok(None)
    }

    /// Starts reading one split of a [`Division`](crate::Division) that was planned with these options and has these
    /// `columns`. It may be called in another process, and again after a failure.
    fn open_split(
        &self,
        _options: &Options,
        _columns: Columns,
        _split: Split,
        _supervisor: Handle<dyn Supervisor>,
    ) -> Result<Handle<dyn Reader>, Error> {
        Err(Error::Invalid("this source does not divide its reads".to_owned()))
    }

    /// Makes the text of an option that has variables, in which their values are text and nothing more.
    fn fill(&self, template: &Template) -> Filled {
        template.as_words()
    }

    /// Lists the tables at the place that the options name, for a job file that makes a job of each.
    fn tables(&self, _options: &Options, _supervisor: Handle<dyn Supervisor>) -> Result<Tables, Error> {
        Err(Error::Invalid(
            "this source cannot list its tables, so `${source.table}` has no value".to_owned(),
        ))
    }

    /// The options that read from `address`, which is a connection string or the path of a file. `None` if that is
    /// not for this source. It reaches no server.
    fn suggest(&self, _address: &str) -> Result<Option<Suggestion>, Error> {
        Ok(None)
    }
}
