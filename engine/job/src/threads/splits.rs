//! Stages a job's splits on several threads, and tries those that fail again.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use unmoor_records::{Columns, Error, Receipt, Split, Supervisor, Tally, Ticket};

use crate::clients::{SinkClient, SourceClient};
use crate::executor::Context;
use crate::progress::Phase;
use crate::reporter::Reporter;
use crate::retry::Attempts;
use crate::tasks::{ReadTask, StageTask};

type Staged = (Tally, Receipt);

/// The first error of any split that is not tried again. It stops every thread.
type Failure = Arc<OnceLock<Error>>;

pub struct Workers<'a> {
    pub source: &'a SourceClient,
    pub sink: &'a SinkClient,
    pub columns: &'a Columns,
    pub ticket: &'a Ticket,
    pub context: &'a Context<'a>,
    /// For each split, whether it has been read to its end.
    pub are_read: Vec<OnceLock<()>>,
}

impl Workers<'_> {
    /// Returns each split's tally and receipt, in the order of the splits.
    pub fn stage_all(&self, splits: &[Split]) -> Result<Vec<Staged>, Error> {
        let next = AtomicUsize::new(0);
        let failure = Failure::default();
        let results = vec![OnceLock::new(); splits.len()];
        let work = || {
            while failure.get().is_none() {
                let number = next.fetch_add(1, Ordering::Relaxed);
                if number >= splits.len() {
                    return;
                }
                match self.stage(splits, number, &failure) {
                    Ok(staged) => _ = results[number].set(staged),
                    Err(error) => _ = failure.set(error),
                }
            }
        };

        let span = tracing::Span::current();
        thread::scope(|scope| {
            for _ in 1..splits.len().min(self.context.options.threads as usize) {
                let builder = thread::Builder::new().name("unmoor-split".to_owned());
                if let Err(error) = builder.spawn_scoped(scope, || span.in_scope(work)) {
                    tracing::warn!("the job goes on with fewer threads: {error}");
                    break;
                }
            }
            work();
        });
        match failure.get() {
            Some(error) => Err(error.clone()),
            None => Ok(results.into_iter().filter_map(OnceLock::into_inner).collect()),
        }
    }

    /// Stages one split, in as many attempts as that is worth.
    fn stage(&self, splits: &[Split], number: usize, failure: &Failure) -> Result<Staged, Error> {
        let job = self.context.reporter;
        let mut attempts = Attempts::default();
        loop {
            let failure = failure.clone();
            let reporter = job.for_attempt(move || failure.get().cloned().map_or(Ok(()), Err));
            let mut rows = 0;
            match self.attempt(&splits[number], number as u32, &reporter, &mut rows) {
                Err(error) if reporter.go_on().is_ok() && attempts.should_retry(&error) => {
                    tracing::warn!("split {} of {} is tried again: {error}", number + 1, splits.len());
                    self.context.options.progress.remove_rows(rows);
                    job.count("retried_splits", 1);
                }
                last => {
                    job.merge(reporter.take());
                    return last;
                }
            }
        }
    }

    /// Makes one attempt at a split, and adds to `rows` as it reads them.
    fn attempt(&self, split: &Split, number: u32, reporter: &Reporter, rows: &mut u64) -> Result<Staged, Error> {
        let sink = self.sink.reporting_to(reporter);
        let mut read = ReadTask::open(&self.source.reporting_to(reporter), self.columns, Some(split))?;
        let mut stage = StageTask::open(&sink, self.columns, self.ticket, number)?;
        while let Some(batch) = read.read()? {
            let count = batch.0.num_rows() as u64;
            *rows += count;
            self.context.options.progress.add_rows(count);
            stage.write(batch)?;
        }
        _ = self.are_read[number as usize].set(());
        if self.are_read.iter().all(|is_read| is_read.get().is_some()) {
            self.context.options.progress.enter(Phase::Merging);
        }
        Ok((read.finish()?, stage.finish()?))
    }
}
