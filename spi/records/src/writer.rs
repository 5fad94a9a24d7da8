//! The simple way to write a sink, and the transaction that a job makes of it.

use unmoor_spi::{Handle, interface};

use crate::{Batch, Columns, Commit, Committed, Error, Intake, Load, Opened, Stream, Supervisor, Target, Transaction};

/// One job's output, which nobody sees before the commit. Dropping it before that aborts the job.
#[interface(name = "unmoor.Writer")]
pub trait Writer {
    /// The target's columns, if it exists and has some. They may be [open](Columns::is_open) to more.
    fn columns(&self) -> Option<Columns>;

    /// Fixes the columns of the batches to come, and says what will be written where. Writes nothing.
    fn begin(&mut self, columns: Columns) -> Result<Target, Error>;

    /// Takes some rows.
    fn write(&mut self, batch: Batch) -> Result<(), Error>;

    /// Does a short part of the work that is left, and returns whether all of it is done.
    fn stage(&mut self) -> Result<bool, Error>;

    /// Publishes the rows, and returns their number.
    fn commit(&mut self) -> Result<u64, Error>;
}

impl Opened {
    /// The transaction of a sink that takes one stream through a [`Writer`], and keeps no marks.
    pub fn of_writer(writer: Handle<dyn Writer>, supervisor: Handle<dyn Supervisor>) -> Result<Self, Error> {
        let columns = writer.columns()?;
        let transaction = Handle::new(WriterSteps {
            writer,
            supervisor,
            target: None,
        });
        Ok(Self {
            columns,
            loaded: None,
            transaction,
        })
    }
}

/// A writer, as each step of a transaction in turn.
struct WriterSteps {
    writer: Handle<dyn Writer>,
    supervisor: Handle<dyn Supervisor>,
    /// What the writer has answered to `begin`, which it is asked only once.
    target: Option<Target>,
}

impl Transaction for WriterSteps {
    fn describe(&mut self, columns: Columns) -> Result<Target, Error> {
        if let Some(target) = &self.target {
            return Ok(target.clone());
        }
        let target = self.writer.begin(columns)??;
        self.target = Some(target.clone());
        Ok(target)
    }

    fn prepare(mut self, load: Load) -> Result<Intake, Error> {
        if load.mark.is_some() {
            return Err(Error::Invalid(
                "a `Writer` cannot store a mark: a sink with marks needs its own `Transaction`".to_owned(),
            ));
        }
        self.describe(load.columns)?;
        Ok(Intake::Stream(Handle::new(self)))
    }
}

impl Stream for WriterSteps {
    fn write(&mut self, batch: Batch) -> Result<(), Error> {
        self.writer.write(batch)?
    }

    fn stage(mut self) -> Result<Handle<dyn Commit>, Error> {
        loop {
            self.supervisor.go_on()?;
            if self.writer.stage()?? {
                return Ok(Handle::new(self));
            }
        }
    }
}

impl Commit for WriterSteps {
    fn commit(mut self) -> Result<Committed, Error> {
        Ok(Committed {
            rows: self.writer.commit()??,
            published: None,
        })
    }
}
