//! What a job's tasks have reported.
//!
//! Of a task that ran twice, the last attempt counts. Ballista runs a whole stage again when it loses that
//! stage's input, which need not come out the same.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use unmoor::attempts::may_pass;
use unmoor::{Notes, Reported, Watch};
use unmoor_records::{Error, Receipt, Supervisor, Tally};

use crate::brief::{Report, Task};

pub struct Ledger {
    notes: Notes,
    /// If not, nothing is tried again, and the tasks' warnings are in this process's log already.
    is_on_a_cluster: bool,
    pub has_ended: Arc<AtomicBool>,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    papers: Papers,
    reported: BTreeMap<Task, Reported>,
    errors: BTreeMap<Task, Vec<Error>>,
    /// The one that ends the job.
    failure: Option<Error>,
    /// Those that have been read since the last look.
    rows: u64,
}

/// Each finished task's tally or receipt.
#[derive(Default)]
pub struct Papers(BTreeMap<Task, Vec<u8>>);

impl Ledger {
    pub fn new(notes: Notes, is_on_a_cluster: bool) -> Self {
        Self { notes, is_on_a_cluster, has_ended: Arc::default(), book: Mutex::default() }
    }

    /// Returns whether a task that has failed is worth another attempt. Ballista's own limit is higher.
    pub fn hear(&self, Report { task, paper, rows, reported }: Report) -> bool {
        let mut book = self.book();
        if self.has_ended.load(Ordering::Relaxed) {
            return false;
        }
        book.reported.insert(task, reported);
        book.rows += rows;
        let error = match paper {
            Ok(paper) => {
                book.papers.0.insert(task, paper);
                return false;
            }
            Err(error) => error,
        };
        let earlier = book.errors.entry(task).or_default();
        if !(may_pass(&error, earlier) && self.is_on_a_cluster) {
            book.failure.get_or_insert(error);
            return false;
        }
        tracing::warn!("a task is tried again: {error}");
        self.notes.count("retried_splits", 1);
        earlier.push(error);
        true
    }

    /// Fails once the job is to stop.
    pub fn go_on(&self, watch: &Watch) -> Result<(), Error> {
        let mut book = self.book();
        watch.rows.fetch_add(std::mem::take(&mut book.rows), Ordering::Relaxed);
        book.failure.clone().map_or_else(|| self.notes.go_on(), Err)
    }

    /// A task's own words for a failure are clearer than those in which Ballista has wrapped it.
    pub fn close(&self, ending: Result<(), Error>) -> Result<Papers, Error> {
        let mut book = self.book();
        self.has_ended.store(true, Ordering::Relaxed);
        for reported in std::mem::take(&mut book.reported).into_values() {
            reported.warnings.iter().filter(|_| self.is_on_a_cluster).for_each(|warning| tracing::warn!("{warning}"));
            self.notes.confirm(reported);
        }
        book.failure.take().map_or(ending, Err).map(|()| std::mem::take(&mut book.papers))
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Papers {
    /// Of the parts as far as they were read. A `LIMIT` may not need all.
    pub fn tallies(&self, scan: usize, parts: usize) -> Vec<Tally> {
        (0..parts).filter_map(|part| self.0.get(&Task::Read { scan, part }).cloned().map(Tally)).collect()
    }

    pub fn receipts(self, expected: u32) -> Result<Vec<Receipt>, Error> {
        let staged = self.0.into_iter().filter(|(task, _)| matches!(task, Task::Stage(_)));
        let (tasks, receipts): (Vec<_>, Vec<_>) = staged.map(|(task, paper)| (task, Receipt(paper))).unzip();
        match tasks.into_iter().eq((0..expected).map(Task::Stage)) {
            true => Ok(receipts),
            false => {
                Err(Error::failed(format!("the plan has {expected} partitions, and {} were staged", receipts.len())))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_ran_twice_counts_once_and_a_late_one_not_at_all() {
        let notes = Notes::new(Arc::default(), Default::default());
        let ledger = Ledger::new(notes.clone(), true);
        let hear = |task, receipt| {
            let reported = Reported { counts: [("skipped".to_owned(), 1)].into(), ..Reported::default() };
            ledger.hear(Report { task: Task::Stage(task), paper: Ok(vec![receipt]), rows: 0, reported })
        };
        assert_eq!([hear(0, 10), hear(1, 11), hear(0, 12)], [false; 3]);
        let receipts = ledger.close(Ok(())).unwrap().receipts(2).unwrap();
        assert_eq!(receipts.into_iter().map(|Receipt(bytes)| bytes).collect::<Vec<_>>(), [[12], [11]]);

        hear(1, 13);
        assert!(ledger.close(Ok(())).unwrap().receipts(0).is_ok());
        assert_eq!(notes.take().counts["skipped"], 2);
    }
}
