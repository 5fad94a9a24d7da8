//! The submissions that wait or run, and those that have ended. The routes add to it, and the runners take from it.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tokio::sync::Notify;
use unmoor_engine::Limits;
use unmoor_job::{Error, Job, JobResult, Progress, RunOptions};

use crate::admission::Admitted;
use crate::history::{History, Record};
use crate::ids::AcceptedIds;
use crate::metrics::Totals;
use crate::protocol::{Running, Stage, Submission};

pub struct Queue {
    state: Mutex<State>,
    /// For the runners.
    has_work: Condvar,
    /// For those who wait for a result, or for the end of a drain.
    pub changed: Notify,
    max_live: usize,
}

struct State {
    /// In the order of their arrival.
    unfinished: Vec<Live>,
    history: History,
    accepted: AcceptedIds,
    last_number: u64,
    is_draining: bool,
    totals: Totals,
}

/// A submission that has not ended.
struct Live {
    record: Record,
    /// Its progress cancels all of its jobs.
    options: RunOptions,
    isolation: Option<Limits>,
    concurrency: usize,
    waiting: VecDeque<Job>,
    running: Vec<Started>,
    has_started: bool,
}

struct Started {
    number: u64,
    source_table: Option<String>,
    progress: Arc<Progress>,
}

/// What a runner does next: it runs a job, or lists the tables of a file that is for many.
pub struct Task {
    pub submission: String,
    pub number: u64,
    pub job: Job,
    pub options: RunOptions,
    pub isolation: Option<Limits>,
}

/// What a task has come to.
pub enum Done {
    Ran(Box<JobResult>),
    Listed(Vec<Job>),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the worker's queue is full")]
    Full,
    #[error("the worker is shutting down")]
    Draining,
    #[error("another request has that id")]
    Taken,
    #[error("a job with that id was accepted earlier, and its result is no longer kept")]
    Forgotten,
    #[error("the worker cannot write down the id: {0}")]
    Unrecorded(ErrorKind),
    #[error("no job has that id")]
    Unknown,
}

/// How much the worker has to do.
pub struct Load {
    pub running: usize,
    pub queued: usize,
    pub is_draining: bool,
    pub totals: Totals,
}

impl Queue {
    pub fn new(max_live: usize, max_history: usize, accepted: AcceptedIds) -> Self {
        let state = State {
            unfinished: Vec::new(),
            history: History::new(max_history),
            accepted,
            last_number: 0,
            is_draining: false,
            totals: Totals::default(),
        };
        Self {
            state: state.into(),
            has_work: Condvar::new(),
            changed: Notify::new(),
            max_live,
        }
    }

    /// Refuses a request that it would not take, and else says whether it is new. It is not if it repeats an accepted one.
    pub fn check(&self, id: &str, digest: u64) -> Result<bool, Refusal> {
        self.state().check(id, digest, self.max_live)
    }

    /// Returns whether it was new. It waits for the disk.
    pub fn add(&self, record: Record, admitted: Admitted) -> Result<bool, Refusal> {
        let mut state = self.state();
        if !state.check(&record.id, record.digest, self.max_live)? {
            return Ok(false);
        }
        let recorded = state.accepted.add(&record.id);
        recorded.map_err(|error| Refusal::Unrecorded(error.kind()))?;
        state.unfinished.push(Live {
            record,
            options: admitted.options,
            isolation: admitted.isolation,
            concurrency: admitted.concurrency,
            waiting: [admitted.job].into(),
            running: Vec::new(),
            has_started: false,
        });
        self.has_work.notify_one();
        Ok(true)
    }

    /// Waits for a task. `None` once the worker has been drained.
    pub fn take(&self) -> Option<Task> {
        let mut state = self.state();
        loop {
            let number = state.last_number + 1;
            if let Some(task) = state.unfinished.iter_mut().find_map(|live| live.start(number)) {
                state.last_number = number;
                return Some(task);
            }
            if state.is_drained() {
                return None;
            }
            state = self.has_work.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    pub fn finish(&self, submission: &str, number: u64, done: Done) {
        let mut state = self.state();
        let State { unfinished, totals, .. } = &mut *state;
        let live = unfinished.iter_mut().find(|live| live.record.id == submission);
        let live = live.expect("a submission is live while it has a task");
        live.running.retain(|started| started.number != number);
        match done {
            Done::Ran(result) => live.add(&result, totals),
            Done::Listed(jobs) => live.waiting.extend(jobs),
        }
        self.settle(state);
    }

    /// Stops its running jobs, and fails those that have not started. One that has ended stays as it is.
    pub fn cancel(&self, id: &str) {
        let state = self.state();
        if let Some(live) = state.unfinished.iter().find(|live| live.record.id == id) {
            live.options.progress.cancel();
        }
        self.settle(state);
    }

    pub fn cancel_all(&self) {
        let state = self.state();
        for live in &state.unfinished {
            live.options.progress.cancel();
        }
        self.settle(state);
    }

    /// Refuses further submissions. Those that it has accepted still run.
    pub fn drain(&self) {
        let mut state = self.state();
        state.is_draining = true;
        self.settle(state);
    }

    pub fn is_drained(&self) -> bool {
        self.state().is_drained()
    }

    /// Whether it has ended, or has more than `known_results`.
    pub fn has_news(&self, id: &str, known_results: Option<usize>) -> bool {
        match self.state().find(id) {
            Ok((record, Some(_))) => known_results.is_some_and(|known| record.results.len() > known),
            _ => true,
        }
    }

    /// With its results from that position on.
    pub fn get(&self, id: &str, from: usize) -> Result<Submission<Value>, Refusal> {
        let state = self.state();
        let (record, live) = state.find(id)?;
        let mut submission = describe(record, live);
        let results = Vec::from_iter(record.results.iter().skip(from).cloned());
        drop(state);
        for json in results {
            submission
                .results
                .push(serde_json::from_str(&json).expect("this has written it"));
        }
        Ok(submission)
    }

    /// The oldest first, without their results.
    pub fn list(&self) -> Vec<Submission<Value>> {
        let state = self.state();
        let ended = state.history.records().map(|record| describe(record, None));
        let live = state.unfinished.iter().map(|live| describe(&live.record, Some(live)));
        ended.chain(live).collect()
    }

    pub fn load(&self) -> Load {
        let state = self.state();
        Load {
            running: state.unfinished.iter().map(|live| live.running.len()).sum(),
            queued: state.unfinished.iter().map(|live| live.waiting.len()).sum(),
            is_draining: state.is_draining,
            totals: state.totals.clone(),
        }
    }

    /// Moves what has ended to the history, and wakes whoever may care.
    fn settle(&self, mut state: MutexGuard<'_, State>) {
        let State {
            unfinished,
            history,
            totals,
            last_number,
            ..
        } = &mut *state;
        for live in unfinished
            .iter_mut()
            .filter(|live| live.options.progress.is_cancelled())
        {
            while let Some(job) = live.waiting.pop_front() {
                *last_number += 1;
                live.add(&job.failed(*last_number, Error::failed("cancelled")), totals);
            }
        }
        for ended in unfinished.extract_if(.., |live| live.waiting.is_empty() && live.running.is_empty()) {
            history.add(ended.record);
        }
        drop(state);
        self.has_work.notify_all();
        self.changed.notify_waiters();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn check(&mut self, id: &str, digest: u64, max_live: usize) -> Result<bool, Refusal> {
        let refusal = match self.find(id) {
            Ok((known, _)) if known.digest == digest => return Ok(false),
            Ok(_) => Refusal::Taken,
            Err(Refusal::Unknown) if self.is_draining => Refusal::Draining,
            Err(Refusal::Unknown) if self.unfinished.len() >= max_live => Refusal::Full,
            Err(Refusal::Unknown) => return Ok(true),
            Err(other) => other,
        };
        self.totals.refused += 1;
        Err(refusal)
    }

    fn find(&self, id: &str) -> Result<(&Record, Option<&Live>), Refusal> {
        if let Some(live) = self.unfinished.iter().find(|live| live.record.id == id) {
            return Ok((&live.record, Some(live)));
        }
        match self.history.get(id) {
            Some(record) => Ok((record, None)),
            None if self.accepted.contains(id) => Err(Refusal::Forgotten),
            None => Err(Refusal::Unknown),
        }
    }

    fn is_drained(&self) -> bool {
        self.is_draining && self.unfinished.is_empty()
    }
}

impl Live {
    /// Its next job, unless it has as many at work as it may.
    fn start(&mut self, number: u64) -> Option<Task> {
        if self.running.len() >= self.concurrency {
            return None;
        }
        let job = self.waiting.pop_front()?;
        let progress = self.options.progress.for_one_job();
        self.has_started = true;
        self.running.push(Started {
            number,
            source_table: job.source_table().map(str::to_owned),
            progress: progress.clone(),
        });
        Some(Task {
            submission: self.record.id.clone(),
            number,
            job,
            options: self.options.clone().progress(progress),
            isolation: self.isolation,
        })
    }

    fn add(&mut self, result: &JobResult, totals: &mut Totals) {
        totals.add(result, self.options.progress.is_cancelled());
        self.record
            .results
            .push(serde_json::to_string(result).expect("a result has only text for keys"));
        self.record.rows += result.rows;
        self.record.is_ok &= result.ok;
    }
}

fn describe(record: &Record, live: Option<&Live>) -> Submission<Value> {
    let running = |started: &Started| {
        Some(Running {
            job: started.number,
            source_table: started.source_table.clone(),
            activity: started.progress.activity()?,
        })
    };
    let state = match live {
        None => Stage::Ended,
        Some(live) if live.has_started => Stage::Running,
        Some(_) => Stage::Queued,
    };
    Submission {
        id: record.id.clone(),
        path: record.path.clone(),
        state,
        ok: live.is_none().then_some(record.is_ok),
        rows: record.rows,
        waiting: live.map_or(0, |live| live.waiting.len()),
        running: live.iter().flat_map(|live| &live.running).filter_map(running).collect(),
        results: Vec::new(),
    }
}
