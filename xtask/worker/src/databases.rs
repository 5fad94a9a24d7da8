//! SQLite files that jobs and the worker itself write to at the same time, one in each journal mode.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Error, ensure};
use unmoor_engine::Lease;
use unmoor_fixtures::Probe;
use unmoor_fixtures::sqlite::{Database, JOURNAL_MODES};

pub struct Databases(Vec<Shared>);

struct Shared {
    path: PathBuf,
    /// The worker's own connection, from a batch's first job to its end.
    own: Mutex<Option<Database>>,
    committed: AtomicU64,
}

impl Databases {
    pub fn create(folder: &Path) -> anyhow::Result<Self> {
        let create = |mode| {
            let path = folder.join(format!("{mode}-{}.db", std::process::id()));
            Database::create(&path, mode).map_err(Error::msg)?;
            Ok(Shared {
                path,
                own: Mutex::default(),
                committed: 0.into(),
            })
        };
        JOURNAL_MODES
            .into_iter()
            .map(create)
            .collect::<anyhow::Result<_>>()
            .map(Self)
    }

    /// Has a job of `troubles` write to each. Every other job leaves its connections to the sweep.
    pub fn write(&self, lease: &Lease, number: u64) -> anyhow::Result<()> {
        let run = |command: &str| {
            let answer = lease.get::<dyn Probe>()?.run(command)?;
            ensure!(answer == "0", "job {number} answered `{answer}` to {command}");
            Ok(())
        };
        for shared in &self.0 {
            let command = format!("add_row {}", shared.path.display());
            run(&command)?;
            shared.add_own_row().map_err(Error::msg)?;
            run(&command)?;
            shared.committed.fetch_add(3, Relaxed);
        }
        if number.is_multiple_of(2) {
            run("close_databases")
        } else {
            Ok(())
        }
    }

    /// Between batches: each file is whole, and has every row that was committed.
    pub fn verify(&self) -> anyhow::Result<()> {
        for shared in &self.0 {
            shared.own.lock().expect("nothing panics under it").take();
            let rows = Database::open(&shared.path)
                .and_then(|database| database.count_rows())
                .map_err(Error::msg)?;
            let committed = shared.committed.load(Relaxed);
            ensure!(
                rows == committed,
                "{} has {rows} of {committed} rows",
                shared.path.display()
            );
        }
        Ok(())
    }
}

impl Shared {
    fn add_own_row(&self) -> Result<(), String> {
        let mut own = self.own.lock().expect("nothing panics under it");
        let database = own.take().map_or_else(|| Database::open(&self.path), Ok)?;
        own.insert(database).add_row()
    }
}
