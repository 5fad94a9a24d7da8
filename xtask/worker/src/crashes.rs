//! Isolated jobs whose processes are killed, crash and hang at random, and the tables that they leave.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;
use procfs_core::FromRead;
use procfs_core::process::Stat;
use rustix::process::{Pid, Signal, WaitOptions, kill_process};
use unmoor_engine::{Engine, Limits, Outcome};
use unmoor_job::{Job, JobResult, RunOptions};
use unmoor_records::Error;

/// How many jobs append to a table before it is read and removed.
const JOBS_OF_A_TABLE: u64 = 16;

const TIME_LIMIT: Duration = Duration::from_secs(3);

pub struct Crashes {
    file: PathBuf,
    rows: u64,
    /// Those that no job is writing to.
    idle: Mutex<Vec<Table>>,
    tables: AtomicU64,
    /// How long the latest job without a fault took. A fault comes at a random moment within that.
    microseconds: AtomicU64,
}

struct Table {
    folder: PathBuf,
    job: Job,
    jobs: u64,
    committed: u64,
    /// The jobs that failed, and said that they may have committed.
    in_doubt: u64,
}

#[derive(Clone, Copy)]
enum Fault {
    Guest(Signal),
    Warden(Signal),
}

impl Crashes {
    /// The job in `file` appends so many `rows` to the folder in its variable `table`. Their first column counts from 0.
    pub fn new(file: PathBuf, rows: u64) -> Self {
        Self {
            file,
            rows,
            idle: Mutex::default(),
            tables: 0.into(),
            microseconds: 50_000.into(),
        }
    }

    /// `dice` is a random number that decides the job's fate.
    pub fn run(&self, engine: &Engine, number: u64, dice: u64) -> anyhow::Result<()> {
        let idle = self.idle.lock().expect("nothing panics under it").pop();
        let mut table = idle.map_or_else(|| self.new_table(), Ok)?;
        table.jobs += 1;
        // A table's last job has no fault, and so undoes what any other has left half done.
        let is_last = table.jobs == JOBS_OF_A_TABLE;
        let fault = match dice % 64 {
            _ if is_last => None,
            0..12 => Some(Fault::Guest(Signal::KILL)),
            12..20 => Some(Fault::Guest(Signal::SEGV)),
            20..26 => Some(Fault::Guest(Signal::ABORT)),
            26..30 => Some(Fault::Warden(Signal::KILL)),
            30..32 => Some(Fault::Guest(Signal::STOP)),
            _ => None,
        };
        let result = self.run_with(&table.job, engine, number, fault, dice >> 8);

        let report = result
            .release
            .as_ref()
            .with_context(|| format!("job {number}: {:?}", result.error))?;
        ensure!(report.outcome == Outcome::Unloaded, "job {number} ended {report}");
        ensure!(
            result.ok || report.crash.is_some(),
            "job {number} failed by itself: {:?}",
            result.error
        );
        ensure!(fault.is_some() || report.crash.is_none(), "job {number} ended {report}");
        let is_in_doubt = |error: &Error| error.to_string().contains("may or may not have taken effect");
        table.committed += u64::from(result.ok);
        table.in_doubt += u64::from(result.error.as_ref().is_some_and(is_in_doubt));
        if is_last {
            return self.verify(&table);
        }
        self.idle.lock().expect("nothing panics under it").push(table);
        Ok(())
    }

    fn run_with(&self, job: &Job, engine: &Engine, number: u64, fault: Option<Fault>, dice: u64) -> JobResult {
        let options = RunOptions::default().threads(1);
        let Some(fault) = fault else {
            let result = job.run(&engine.isolated(Limits::default()), number, &options);
            self.microseconds
                .store(result.duration.as_micros() as u64, Ordering::Relaxed);
            return result;
        };
        let usual = Duration::from_micros(self.microseconds.load(Ordering::Relaxed));
        let start = Instant::now();
        let (is_running, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                let runs_on_for = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
                // A guest's id is known once it has loaded.
                while guest_of(engine, number).is_none() && runs_on_for(Duration::from_millis(1)) {}
                let delay = usual.saturating_sub(start.elapsed()) * (dice % 1000) as u32 / 1000;
                if runs_on_for(delay)
                    && let Some(guest) = guest_of(engine, number)
                {
                    fault.strike(guest);
                }
            });
            let _is_running = is_running;
            job.run(&engine.isolated(Limits::default().time(TIME_LIMIT)), number, &options)
        })
    }

    fn new_table(&self) -> anyhow::Result<Table> {
        let name = format!("table-{}", self.tables.fetch_add(1, Ordering::Relaxed));
        Ok(Table {
            folder: self.file.with_file_name(&name),
            job: Job::read_with(&self.file, &[("table".to_owned(), name)].into())?,
            jobs: 0,
            committed: 0,
            in_doubt: 0,
        })
    }

    /// It has each row equally often: once for each job that succeeded, and at most once for each that is in doubt.
    fn verify(&self, table: &Table) -> anyhow::Result<()> {
        let mut counts = vec![0; self.rows as usize];
        count_rows(&table.folder, &mut counts)?;
        let name = table.folder.display();
        ensure!(
            counts.iter().all(|&count| count == counts[0]),
            "{name} has a part of some job's rows"
        );
        let Table {
            committed, in_doubt, ..
        } = *table;
        ensure!(
            (committed..=committed + in_doubt).contains(&counts[0]),
            "{name} has the rows of {} jobs, but {committed} succeeded and {in_doubt} are in doubt",
            counts[0]
        );
        Ok(fs::remove_dir_all(&table.folder)?)
    }
}

/// Between batches, this process has no child, living or dead.
pub fn verify_childless() -> anyhow::Result<()> {
    let waited = rustix::process::wait(WaitOptions::NOHANG);
    ensure!(
        matches!(waited, Err(rustix::io::Errno::CHILD)),
        "a child is left: {waited:?}"
    );
    Ok(())
}

/// Reads what Hive would: every file that is in no hidden folder.
fn count_rows(folder: &Path, counts: &mut [u64]) -> anyhow::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(['.', '_']) {
            continue;
        }
        if entry.file_type()?.is_dir() {
            count_rows(&entry.path(), counts)?;
            continue;
        }
        for row in SerializedFileReader::new(File::open(entry.path())?)?.get_row_iter(None)? {
            *counts.get_mut(row?.get_long(0)? as usize).context("a row is made up")? += 1;
        }
    }
    Ok(())
}

fn guest_of(engine: &Engine, number: u64) -> Option<u32> {
    let label = number.to_string();
    let loader = engine.loaders().into_iter().find(|loader| loader.label() == label)?;
    loader.process()
}

impl Fault {
    fn strike(self, guest: u32) {
        // The guest may have ended since, so each parent is looked at before anything is sent.
        let parent = |process: i32| Stat::from_file(format!("/proc/{process}/stat")).map_or(0, |stat| stat.ppid);
        let warden = parent(guest as i32);
        let (process, signal) = match self {
            Self::Guest(signal) => (guest as i32, signal),
            Self::Warden(signal) => (warden, signal),
        };
        let is_ours = parent(warden) as u32 == std::process::id();
        if is_ours && let Some(process) = Pid::from_raw(process) {
            _ = kill_process(process, signal);
        }
    }
}
