//! The simple core of a connector that has a [`Scan`] or a [`Transaction`] of its own.

use std::collections::BTreeMap;

use unmoor_spi::Handle;

use crate::{
    Batch, Columns, Commit, Conclusion, Error, Intake, Intent, Load, Options, Plan, Reader, Request, Rows, Scan, Sink,
    Stager, Staging, Stream, Tally, Target, Transaction, Unsupervised, Writer,
};

/// Does the work of [`Source::open`](crate::Source::open) with a [`Scan`]. The read is concluded at its end.
pub fn read_whole(scan: impl Scan, wanted: Option<Columns>) -> Result<Handle<dyn Reader>, Error> {
    if scan.needs()?.mark_name.is_some() {
        return Err(Error::Invalid(
            "reading only what is new needs a job that passes marks from its sink".to_owned(),
        ));
    }
    let Plan {
        rows: Rows::Whole(reader),
        conclusion,
        ..
    } = scan.plan(Request::whole(wanted))?
    else {
        return Err(Error::Invalid("this source can be read only in splits".to_owned()));
    };
    let columns = reader.columns()?;
    Ok(Handle::new(ConcludingReader {
        reader,
        columns,
        conclusion,
    }))
}

struct ConcludingReader {
    reader: Handle<dyn Reader>,
    columns: Columns,
    /// `None` once it has had its say.
    conclusion: Option<Handle<dyn Conclusion>>,
}

impl Reader for ConcludingReader {
    fn columns(&self) -> Columns {
        self.columns.clone()
    }

    fn read(&mut self) -> Result<Option<Batch>, Error> {
        let batch = self.reader.read()??;
        if batch.is_none()
            && let Some(mut conclusion) = self.conclusion.take()
        {
            conclusion.add_pass(vec![self.tally()?])?;
            conclusion.confirm()?;
        }
        Ok(batch)
    }

    fn counts(&self) -> BTreeMap<String, u64> {
        self.reader.counts().unwrap_or_else(|error| panic!("{error}"))
    }

    fn tally(&self) -> Result<Tally, Error> {
        self.reader.tally()?
    }
}

/// Does the work of [`Sink::open`] for a `sink` that has its own [`Sink::begin`]. The writer allows no loss.
pub fn write_in_one_stream(
    sink: impl Sink + Send + Sync + 'static,
    options: &Options,
) -> Result<Handle<dyn Writer>, Error> {
    let opened = sink.begin(options, Intent::default(), Handle::new(Unsupervised))?;
    let step = Step::Opened(opened.transaction);
    Ok(Handle::new(OneStream {
        sink,
        options: options.clone(),
        target_columns: opened.columns,
        step,
    }))
}

struct OneStream<S> {
    sink: S,
    options: Options,
    target_columns: Option<Columns>,
    step: Step,
}

enum Step {
    Opened(Handle<dyn Transaction>),
    Begun(Handle<dyn Transaction>, Columns),
    Streaming(Handle<dyn Stream>),
    Staging(Handle<dyn Stager>, Handle<dyn Staging>),
    Staged(Handle<dyn Commit>),
    /// It has committed or failed.
    Ended,
}

impl<S: Sink> OneStream<S> {
    /// Takes the step out, so that an error ends the job. A transaction that has begun is prepared first.
    fn take_prepared(&mut self) -> Result<Step, Error> {
        let (transaction, columns) = match std::mem::replace(&mut self.step, Step::Ended) {
            Step::Begun(transaction, columns) => (transaction, columns),
            step => return Ok(step),
        };
        match transaction.prepare(Load {
            columns: columns.clone(),
            mark: None,
            tasks: 1,
            at_once: 1,
        })? {
            Intake::Stream(stream) => Ok(Step::Streaming(stream)),
            Intake::Tasks(ticket, staging) => {
                let stager = self
                    .sink
                    .open_stager(&self.options, columns, ticket, 0, Handle::new(Unsupervised))?;
                Ok(Step::Staging(stager, staging))
            }
        }
    }

    fn take_staged(&mut self) -> Result<Handle<dyn Commit>, Error> {
        match self.take_prepared()? {
            Step::Streaming(stream) => stream.stage(),
            Step::Staging(stager, staging) => staging.stage(vec![stager.finish()?]),
            Step::Staged(commit) => Ok(commit),
            _ => Err(out_of_order()),
        }
    }
}

impl<S: Sink> Writer for OneStream<S> {
    fn columns(&self) -> Option<Columns> {
        self.target_columns.clone()
    }

    fn begin(&mut self, columns: Columns) -> Result<Target, Error> {
        let Step::Opened(mut transaction) = std::mem::replace(&mut self.step, Step::Ended) else {
            return Err(out_of_order());
        };
        let target = transaction.describe(columns.clone())?;
        self.step = Step::Begun(transaction, columns);
        Ok(target)
    }

    fn write(&mut self, batch: Batch) -> Result<(), Error> {
        let mut step = self.take_prepared()?;
        match &mut step {
            Step::Streaming(stream) => stream.write(batch)?,
            Step::Staging(stager, _) => stager.write(batch)?,
            _ => return Err(out_of_order()),
        }
        self.step = step;
        Ok(())
    }

    fn stage(&mut self) -> Result<bool, Error> {
        self.step = Step::Staged(self.take_staged()?);
        Ok(true)
    }

    fn commit(&mut self) -> Result<u64, Error> {
        Ok(self.take_staged()?.commit()?.rows)
    }
}

fn out_of_order() -> Error {
    Error::Invalid(
        "a writer takes `begin`, `write`, `stage` and `commit` in that order, and nothing after an error".to_owned(),
    )
}
