//! The two halves of a task, which every executor builds on: reading a part of a source, and staging rows for a sink.

use std::collections::BTreeMap;

use unmoor_records::{
    Batch, Columns, Error, Reader, Receipt, Request, Rows, Scan, Split, Stager, Supervisor, Tally, Ticket,
};
use unmoor_spi::Handle;

use crate::clients::{SinkClient, SourceClient};

/// One attempt at reading a source, or one split of it.
pub struct ReadTask {
    reader: Handle<dyn Reader>,
    source: SourceClient,
}

impl ReadTask {
    pub(crate) fn new(source: &SourceClient, reader: Handle<dyn Reader>) -> Self {
        Self {
            reader,
            source: source.reporting_to(&source.reporter),
        }
    }

    /// Opens a `split` that was planned with these `columns`. With no split, it opens the whole source once more.
    pub fn open(source: &SourceClient, columns: &Columns, split: Option<&Split>) -> Result<Self, Error> {
        let reader = match split {
            Some(split) => source.open_split(columns.clone(), split.clone())?,
            None => {
                let plan = source.scan()?.plan(Request::whole(Some(columns.clone())));
                let Rows::Whole(reader) = source.attribute(plan)?.rows else {
                    return source.attribute(Err(Error::failed("it has splits now, and had none when the job began")));
                };
                reader
            }
        };
        let task = Self::new(source, reader);
        if task.columns()?.0.fields() != columns.0.fields() {
            return source.attribute(Err(Error::failed(
                "a task's columns are not those that the job has planned",
            )));
        }
        Ok(task)
    }

    pub(crate) fn columns(&self) -> Result<Columns, Error> {
        self.source.attribute_call(self.reader.columns().map(Ok))
    }

    /// The next rows, or `None` at the end. It fails once the job is to stop.
    pub fn read(&mut self) -> Result<Option<Batch>, Error> {
        self.source.reporter.go_on()?;
        self.source.attribute_call(self.reader.read())
    }

    /// What the reader has counted so far.
    pub fn counts(&self) -> Result<BTreeMap<String, u64>, Error> {
        self.source.attribute_call(self.reader.counts().map(Ok))
    }

    /// What the reader has seen so far.
    pub fn tally(&self) -> Result<Tally, Error> {
        self.source.attribute_call(self.reader.tally())
    }

    /// Reports the reader's counts, and returns its tally.
    pub fn finish(self) -> Result<Tally, Error> {
        for (name, number) in self.counts()? {
            self.source.reporter.count(&name, number);
        }
        self.tally()
    }
}

/// One attempt at staging a task's rows.
pub struct StageTask<'a> {
    stager: Handle<dyn Stager>,
    sink: &'a SinkClient,
}

impl<'a> StageTask<'a> {
    /// Starts the task with this `number`, for the transaction that has these `columns` and gave the `ticket`.
    pub fn open(sink: &'a SinkClient, columns: &Columns, ticket: &Ticket, number: u32) -> Result<Self, Error> {
        Ok(Self {
            stager: sink.open_stager(columns.clone(), ticket.clone(), number)?,
            sink,
        })
    }

    /// Stages some rows. It fails once the job is to stop.
    pub fn write(&mut self, batch: Batch) -> Result<(), Error> {
        self.sink.reporter.go_on()?;
        self.sink.attribute(self.stager.write(batch))
    }

    /// Returns once the rows would outlive this process.
    pub fn finish(self) -> Result<Receipt, Error> {
        self.sink.reporter.go_on()?;
        self.sink.attribute(self.stager.finish())
    }
}
