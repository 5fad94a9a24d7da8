//! A real `unmoor serve`, and clients that submit jobs to it. Some of those are interrupted or killed.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use unmoor_engine::Footprint;

use super::watched::{Sample, Started, Subject};
use crate::build::Built;
use crate::jobs::Jobs;

const ROWS: u64 = 1000;

pub struct Served {
    worker: Started,
    program: PathBuf,
    folder: PathBuf,
    job: PathBuf,
    clients: u16,
    jobs: u64,
    /// How long the latest undisturbed client took. A signal comes at some moment within that.
    microseconds: AtomicU64,
    /// The jobs that were cancelled, and those that committed after their client was killed.
    cancelled: u64,
    orphaned: u64,
}

impl Served {
    pub fn start(built: &Built, jobs: &Jobs<'_>, clients: u16) -> anyhow::Result<Self> {
        let sink = "path = \"tables/${table}\"\n[variables]\ntable = {}";
        let folder = jobs.folder().to_owned();
        let mut worker = built.program("unmoor");
        worker
            .args(["serve", "--jobs=4", "--socket"])
            .arg(folder.join("socket"));
        let served = Self {
            job: jobs.write("job", &jobs.file_source(ROWS)?, sink)?,
            program: worker.get_program().into(),
            worker: Started(worker.stderr(File::create(folder.join("log"))?).spawn()?),
            folder,
            clients,
            jobs: 0,
            microseconds: 50_000.into(),
            cancelled: 0,
            orphaned: 0,
        };
        served.await_idle()?;
        Ok(served)
    }

    fn submit(&self, number: u64) -> anyhow::Result<ExitStatus> {
        let mut client = Command::new(&self.program);
        client
            .args(["submit", "--quiet", "--socket"])
            .arg(self.folder.join("socket"));
        client.arg(&self.job).arg(format!("--set=table={number}"));
        let start = Instant::now();
        let mut client = client.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let signal = match number % 10 {
            0 => Signal::INT,
            1 => Signal::KILL,
            _ => {
                let status = client.wait()?;
                ensure!(status.success(), "job {number} ended with {status}");
                self.microseconds
                    .store(start.elapsed().as_micros() as u64, Ordering::Relaxed);
                return Ok(status);
            }
        };
        let percent = number / 10 * 37 % 100;
        thread::sleep(Duration::from_micros(
            self.microseconds.load(Ordering::Relaxed) * percent / 100,
        ));
        kill_process(Pid::from_child(&client), signal)?;
        Ok(client.wait()?)
    }

    /// A job has published one file if its client said so, none if that said otherwise, and never two.
    fn verify(&mut self, number: u64, status: ExitStatus) -> anyhow::Result<()> {
        let entries = fs::read_dir(self.folder.join(format!("tables/{number}")))
            .into_iter()
            .flatten()
            .flatten();
        let files = entries
            .filter(|entry| entry.file_name().to_string_lossy().ends_with(".parquet"))
            .count();
        let is_right = match status.code() {
            Some(0) => files == 1,
            Some(_) => files == 0,
            None => files <= 1,
        };
        ensure!(
            is_right,
            "job {number} has {files} files, and its client ended with {status}"
        );
        self.cancelled += u64::from(status.code() == Some(1));
        self.orphaned += u64::from(status.code().is_none() && files == 1);
        Ok(())
    }

    fn await_idle(&self) -> anyhow::Result<Value> {
        let start = Instant::now();
        let mut was_idle = false;
        loop {
            let status = self.status();
            let is_idle = status
                .as_ref()
                .is_ok_and(|status| status["running"] == 0 && status["queued"] == 0);
            // A killed client's request may have been on its way at the first look.
            if is_idle && was_idle {
                return status;
            }
            was_idle = is_idle;
            ensure!(
                start.elapsed() < Duration::from_secs(120),
                "the worker is not idle: {status:?}"
            );
            thread::sleep(Duration::from_millis(50));
        }
    }

    fn status(&self) -> anyhow::Result<Value> {
        let mut socket = UnixStream::connect(self.folder.join("socket"))?;
        socket.write_all(b"GET /status HTTP/1.0\r\n\r\n")?;
        let mut answer = String::new();
        socket.read_to_string(&mut answer)?;
        let (_, body) = answer.split_once("\r\n\r\n").context("the answer has no body")?;
        Ok(serde_json::from_str(body)?)
    }
}

impl Subject for Served {
    fn run(&mut self, jobs: u64) -> anyhow::Result<Sample> {
        let next = AtomicU64::new(self.jobs);
        self.jobs += jobs;
        let client = || {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let own = numbers.take_while(|&number| number < self.jobs);
            own.map(|number| Ok((number, self.submit(number)?)))
                .collect::<anyhow::Result<Vec<_>>>()
        };
        let endings = thread::scope(|scope| {
            let clients: Vec<_> = (0..self.clients).map(|_| scope.spawn(client)).collect();
            Vec::from_iter(
                clients
                    .into_iter()
                    .map(|client| client.join().expect("it does not panic")),
            )
        });
        let status = self.await_idle()?;
        for ending in endings {
            for (number, status) in ending? {
                self.verify(number, status)?;
            }
        }
        _ = fs::remove_dir_all(self.folder.join("tables"));
        Ok(Sample {
            jobs: self.jobs,
            hooks: status["engine"]["counters"]["hooks"].as_u64().unwrap_or(0),
            // Only a process itself can count those.
            free_keys: 0,
            footprint: Footprint::settled(self.worker.0.id())?,
        })
    }

    fn finish(&mut self) -> anyhow::Result<()> {
        println!(
            "{} jobs were cancelled, and {} committed after their client was killed",
            self.cancelled, self.orphaned
        );
        let counters = &self.status()?["engine"]["counters"];
        ensure!(counters["pins"] == 0 && counters["failed_hooks"] == 0, "{counters}");
        kill_process(Pid::from_child(&self.worker.0), Signal::TERM)?;
        let status = self.worker.0.wait()?;
        ensure!(status.success(), "the worker's shutdown ended with {status}");
        Ok(())
    }
}
