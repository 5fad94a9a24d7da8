//! Stages a job's splits on several threads, and tries those that fail again.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use unmoor_records::{Division, Error, Receipt, Supervisor, Tally, Ticket};
use unmoor_spi::Handle;

use super::stream::Transfer;
use crate::attempts::may_pass;
use crate::notes::Notes;
use crate::sides::{Reading, Writing};

type Staged = (Receipt, Tally);

struct Crew<'a> {
    transfer: &'a Transfer<'a>,
    division: &'a Division,
    ticket: &'a Ticket,
    next: AtomicUsize,
    staged: Vec<OnceLock<Staged>>,
    /// The first one stops every thread.
    failure: OnceLock<Error>,
}

/// In the order of the splits.
pub fn stage_all(
    transfer: &Transfer<'_>,
    division: &Division,
    ticket: &Ticket,
    threads: u32,
) -> Result<Vec<Staged>, Error> {
    let staged = vec![OnceLock::new(); division.splits.len()];
    let crew = Crew { transfer, division, ticket, next: AtomicUsize::new(0), staged, failure: OnceLock::new() };
    let span = tracing::Span::current();
    thread::scope(|scope| {
        for _ in 1..threads {
            let builder = thread::Builder::new().name("unmoor-split".to_owned());
            if let Err(error) = builder.spawn_scoped(scope, || span.in_scope(|| crew.work())) {
                tracing::warn!("the job goes on with fewer threads: {error}");
                break;
            }
        }
        crew.work();
    });
    match crew.failure.into_inner() {
        Some(error) => Err(error),
        None => Ok(crew.staged.into_iter().filter_map(OnceLock::into_inner).collect()),
    }
}

impl Crew<'_> {
    fn work(&self) {
        while self.failure.get().is_none() {
            let number = self.next.fetch_add(1, Ordering::Relaxed);
            let Some(slot) = self.staged.get(number) else { return };
            match self.stage(number) {
                Ok(staged) => _ = slot.set(staged),
                Err(error) => _ = self.failure.set(error),
            }
        }
    }

    fn stage(&self, number: usize) -> Result<Staged, Error> {
        let (job, mut errors) = (&self.transfer.source.blame.notes, Vec::new());
        loop {
            let (notes, mut rows) = (job.tentative(), 0);
            let attempt = self.attempt(number, &notes, &mut rows);
            match attempt {
                Err(error) if may_pass(&error, &errors) && self.go_on(&notes).is_ok() => {
                    tracing::warn!("split {} of {} is tried again: {error}", number + 1, self.staged.len());
                    self.transfer.watch.rows.fetch_sub(rows, Ordering::Relaxed);
                    job.count("retried_splits", 1);
                    errors.push(error);
                }
                last => {
                    job.confirm(notes.take());
                    return last;
                }
            }
        }
    }

    /// Adds to `rows` as it reads them.
    fn attempt(&self, number: usize, notes: &Notes, rows: &mut u64) -> Result<Staged, Error> {
        let Transfer { source: reading, sink: writing, watch, .. } = self.transfer;
        let Reading { source, blame: of_source, .. } = reading;
        let Writing { sink, blame: of_sink, .. } = writing;
        let (columns, supervisor) = (|| self.division.columns.clone(), || Handle::new(notes.clone()));
        let (split, ticket) = (self.division.splits[number].clone(), self.ticket.clone());

        let mut reader = of_source.result(source.open_split(&reading.side.options, columns(), split, supervisor()))?;
        let mut stager =
            of_sink.result(sink.open_stager(&writing.side.options, columns(), ticket, number as u32, supervisor()))?;
        while let Some(batch) = self.go_on(notes).and_then(|()| of_source.result(reader.read()))? {
            *rows += batch.0.num_rows() as u64;
            watch.rows.fetch_add(batch.0.num_rows() as u64, Ordering::Relaxed);
            of_sink.result(stager.write(batch))?;
        }
        of_source.value(reader.counts())?.iter().for_each(|(name, number)| notes.count(name, *number));
        let tally = of_source.result(reader.tally())?;
        drop(reader);
        loop {
            self.go_on(notes)?;
            if let Some(receipt) = of_sink.result(stager.stage())? {
                return Ok((receipt, tally));
            }
        }
    }

    fn go_on(&self, attempt: &Notes) -> Result<(), Error> {
        match self.failure.get() {
            Some(error) => Err(error.clone()),
            None => self.transfer.source.blame.notes.go_on().and_then(|()| attempt.go_on()),
        }
    }
}
