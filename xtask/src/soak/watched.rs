//! A worker process, seen from outside.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use unmoor_engine::Footprint;

/// A process that is killed when this is dropped.
pub struct Started(pub Child);

pub struct Watched {
    process: Started,
    answers: Lines<BufReader<ChildStdout>>,
    jobs: u64,
    tally: Tally,
}

/// What only the worker can know.
#[derive(Default, Deserialize)]
struct Tally {
    faults: u64,
    first_fault: Option<String>,
    hooks: u64,
    free_keys: u64,
}

/// The idle worker after some number of jobs.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Sample {
    pub jobs: u64,
    pub hooks: u64,
    pub free_keys: u64,
    #[serde(flatten)]
    pub footprint: Footprint,
}

/// A process that a soak runs jobs in.
pub trait Subject {
    /// Runs so many more jobs, and looks at the process once it is idle.
    fn run(&mut self, jobs: u64) -> anyhow::Result<Sample>;

    /// Lets it shut down. Fails if any job went wrong, or if a loader was left.
    fn finish(&mut self) -> anyhow::Result<()>;
}

impl Watched {
    pub fn start(command: &mut Command) -> anyhow::Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped")).lines();
        Ok(Self {
            process: Started(process),
            answers,
            jobs: 0,
            tally: Tally::default(),
        })
    }
}

impl Subject for Watched {
    fn run(&mut self, jobs: u64) -> anyhow::Result<Sample> {
        let asked = writeln!(self.process.0.stdin.as_ref().expect("it is piped"), "{jobs}");
        let Some(Ok(answer)) = asked.ok().and_then(|()| self.answers.next()) else {
            bail!(
                "the worker crashed after {} jobs: {}",
                self.jobs,
                self.process.0.wait()?
            );
        };
        self.tally = serde_json::from_str(&answer)?;
        self.jobs += jobs;
        Ok(Sample {
            jobs: self.jobs,
            hooks: self.tally.hooks,
            free_keys: self.tally.free_keys,
            footprint: Footprint::settled(self.process.0.id())?,
        })
    }

    fn finish(&mut self) -> anyhow::Result<()> {
        if let Some(first) = &self.tally.first_fault {
            bail!("{} jobs went wrong; the first: {first}", self.tally.faults);
        }
        let status = self.process.0.wait()?;
        ensure!(status.success(), "the worker's shutdown ended with {status}");
        Ok(())
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            _ = self.0.wait();
        }
    }
}
