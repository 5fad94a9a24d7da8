//! What a job's tasks have reported.
//!
//! Of a task that ran twice, the last attempt counts. Ballista runs a whole stage again when it loses that
//! stage's input, which need not come out the same.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use unmoor_job::executor::{Attempts, Reporter};
use unmoor_job::{Progress, Reported};
use unmoor_records::{Error, Receipt, Supervisor, Tally};

use crate::spec::{Report, Task};

pub struct TaskReports {
    reporter: Reporter,
    /// Without a cluster nothing is tried again, and the tasks' warnings are in this process's log already.
    is_on_a_cluster: bool,
    pub has_ended: Arc<AtomicBool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    finished: Finished,
    reported: BTreeMap<Task, Reported>,
    attempts: BTreeMap<Task, Attempts>,
    /// The error that ends the job.
    failure: Option<Error>,
    /// The rows that have been read since the last look.
    rows: u64,
}

/// The tally or the receipt of each task that has finished.
#[derive(Default)]
pub struct Finished(BTreeMap<Task, Vec<u8>>);

impl TaskReports {
    pub fn new(reporter: Reporter, is_on_a_cluster: bool) -> Self {
        Self {
            reporter,
            is_on_a_cluster,
            has_ended: Arc::default(),
            state: Mutex::default(),
        }
    }

    /// Returns whether a task that has failed is worth another attempt. Ballista's own limit is higher.
    pub fn record(
        &self,
        Report {
            task,
            output,
            rows,
            reported,
        }: Report,
    ) -> bool {
        let mut state = self.state();
        if self.has_ended.load(Ordering::Relaxed) {
            return false;
        }
        state.reported.insert(task, reported);
        state.rows += rows;
        let error = match output {
            Ok(output) => {
                state.finished.0.insert(task, output);
                return false;
            }
            Err(error) => error,
        };
        if self.is_on_a_cluster && state.attempts.entry(task).or_default().should_retry(&error) {
            tracing::warn!("a task is tried again: {error}");
            self.reporter.count("retried_splits", 1);
            return true;
        }
        state.failure.get_or_insert(error);
        false
    }

    /// Passes the rows that have been read on to `progress`, and fails once the job is to stop.
    pub fn go_on(&self, progress: &Progress) -> Result<(), Error> {
        let mut state = self.state();
        progress.add_rows(std::mem::take(&mut state.rows));
        match &state.failure {
            Some(error) => Err(error.clone()),
            None => self.reporter.go_on(),
        }
    }

    /// Ends the job's tasks, whose plan has had this `ending`.
    pub fn close(&self, ending: Result<(), Error>) -> Result<Finished, Error> {
        let mut state = self.state();
        self.has_ended.store(true, Ordering::Relaxed);
        for reported in std::mem::take(&mut state.reported).into_values() {
            if self.is_on_a_cluster {
                for warning in &reported.warnings {
                    tracing::warn!("{warning}");
                }
            }
            self.reporter.merge(reported);
        }
        // A task's own words for a failure are clearer than those in which Ballista has wrapped it.
        if let Some(error) = state.failure.take() {
            return Err(error);
        }
        ending?;
        Ok(std::mem::take(&mut state.finished))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Finished {
    /// The tallies of one `pass` over so many `parts`, as far as those were read. A `LIMIT` may not need all.
    pub fn tallies(&self, pass: usize, parts: usize) -> Vec<Tally> {
        (0..parts)
            .filter_map(|part| self.0.get(&Task::Read { pass, part }).cloned().map(Tally))
            .collect()
    }

    /// The receipt of each of so many `tasks`.
    pub fn receipts(&self, tasks: u32) -> Result<Vec<Receipt>, Error> {
        let staged: Vec<_> = self
            .0
            .iter()
            .filter(|(task, _)| matches!(task, Task::Stage(_)))
            .collect();
        if !staged.iter().map(|(task, _)| **task).eq((0..tasks).map(Task::Stage)) {
            return Err(Error::failed(format!(
                "the plan has {tasks} partitions, and {} were staged",
                staged.len()
            )));
        }
        Ok(staged.into_iter().map(|(_, bytes)| Receipt(bytes.clone())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_ran_twice_counts_once_and_a_late_one_not_at_all() {
        let reporter = Reporter::new(Default::default(), || false);
        let reports = TaskReports::new(reporter.clone(), true);
        let record = |task, receipt| {
            let reported = Reported {
                counts: [("skipped".to_owned(), 1)].into(),
                ..Reported::default()
            };
            reports.record(Report {
                task: Task::Stage(task),
                output: Ok(vec![receipt]),
                rows: 0,
                reported,
            })
        };
        assert_eq!([record(0, 10), record(1, 11), record(0, 12)], [false; 3]);
        let receipts = reports.close(Ok(())).unwrap().receipts(2).unwrap();
        assert_eq!(
            receipts.into_iter().map(|Receipt(bytes)| bytes).collect::<Vec<_>>(),
            [[12], [11]]
        );

        record(1, 13);
        assert!(reports.close(Ok(())).unwrap().receipts(0).is_ok());
        assert_eq!(reporter.take().counts["skipped"], 2);
    }
}
