//! The interface that a sink exports.

use unmoor_spi::{Handle, interface};

use crate::{
    Claim, Columns, Error, Filled, Intent, Opened, Options, Stager, Suggestion, Supervisor, Template, Ticket, Writer,
};

/// Where a job's rows go. Only `open` has to be written.
#[interface(name = "unmoor.Sink")]
pub trait Sink {
    /// Checks the options and looks at the target. Publishes nothing.
    ///
    /// A sink that has its own [`begin`](Sink::begin) can leave this to [`write_in_one_stream`](crate::write_in_one_stream).
    fn open(&self, options: &Options) -> Result<Handle<dyn Writer>, Error>;

    /// Starts one job's transaction: checks the options, undoes what killed jobs have left, and looks at the target.
    fn begin(&self, options: &Options, _intent: Intent, supervisor: Handle<dyn Supervisor>) -> Result<Opened, Error> {
        Opened::of_writer(self.open(options)?, supervisor)
    }

    /// Starts an attempt at the task with this `number`, for the transaction that was prepared with these `columns` and
    /// gave the `ticket`. It may be called in another process, and several times for one task.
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

    /// Makes the text of an option that has variables, as [`Source::fill`](crate::Source::fill) does.
    fn fill(&self, template: &Template) -> Filled {
        template.as_words()
    }

    /// Repairs what earlier releases of this sink wrote at the target, and counts that. A dry run
    /// only counts. Stopping at any point must lose nothing.
    fn mend(&self, _options: &Options, _is_dry_run: bool, _supervisor: Handle<dyn Supervisor>) -> Result<(), Error> {
        Err(Error::Invalid("this sink has no repairs to offer".to_owned()))
    }

    /// The options with which each run replaces the table in `folder`. `None` if this sink writes to no folders.
    fn suggest(&self, _folder: &str) -> Option<Suggestion> {
        None
    }

    /// Where a job with these options would write, as far as that is known without a server. Tables of one job file whose claims clash are not loaded.
    fn claims(&self, _options: &Options) -> Result<Vec<Claim>, Error> {
        Ok(Vec::new())
    }
}
