//! `unmoor submit`.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use unmoor::shell::batch::{Batch, Flags, Lines, Place};
use unmoor::shell::{Exit, activity, places, terminal};
use unmoor_job::{Error, Job, JobResult};
use unmoor_serve::{Client, Request, Stage, Submission, Token, Trouble};

#[derive(clap::Args)]
pub struct Submit {
    #[command(flatten)]
    flags: Flags,
    /// Load each job's connectors in a process of their own, so that a crash ends only that job
    #[arg(long)]
    isolate: bool,
    /// The worker's socket [default: $UNMOOR_SOCKET, or ~/.local/state/unmoor/worker.sock]
    #[arg(long, value_name = "PATH", conflicts_with = "url")]
    socket: Option<PathBuf>,
    /// The worker's address, if it listens on TCP
    #[arg(long, value_name = "https://HOST:PORT", requires = "token_file")]
    url: Option<String>,
    /// The file that has the worker's token
    #[arg(long, value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
    /// Trust only the authority whose certificate is in this file
    #[arg(long, value_name = "PEM", requires = "url")]
    ca_file: Option<PathBuf>,
}

/// What the threads that follow submissions share.
struct Senders<'a> {
    batch: &'a Batch<'a>,
    client: Client,
    requests: Vec<Result<Request, Error>>,
    lines: Mutex<Lines>,
}

/// One submission, whose jobs get the numbers that `unmoor run` would have given them.
struct Following<'a> {
    senders: &'a Senders<'a>,
    file: usize,
    /// That of its first job, until it has one.
    unused_number: Option<u64>,
    /// By the names of their tables.
    numbers: BTreeMap<Option<String>, u64>,
    /// The keys of its lines of progress.
    shown: Vec<u64>,
    /// The tables whose jobs were at work when the worker last answered.
    running: Vec<Option<String>>,
    ended: usize,
    known_jobs: usize,
}

impl Submit {
    pub fn run(self) -> anyhow::Result<Exit> {
        let flags = &self.flags;
        let read = flags.values.read_to_send(&flags.files)?;
        if let [Err(error)] = &read[..] {
            return Err(error.clone().into());
        }
        let request =
            |(read, path): (Result<_, Error>, &PathBuf)| read.and_then(|(job, text)| self.request(path, &job, text));
        let requests = read.into_iter().zip(&flags.files).map(request).collect();
        let client = self.client()?;

        let batch = Batch::start(flags, Place::Worker)?;
        let senders = Senders {
            batch: &batch,
            client,
            requests,
            lines: Mutex::default(),
        };
        let lines = || senders.lines.lock().expect("nothing panics under it").clone();
        batch.drive(self.files_at_once(), || senders.work(), lines);
        Ok(batch.end(None))
    }

    /// They share `--concurrency` between them, for their tables.
    fn files_at_once(&self) -> u32 {
        self.flags.rounds().min(self.flags.concurrency.into()) as u32
    }

    fn client(&self) -> anyhow::Result<Client> {
        if let Some((url, token_file)) = self.url.as_ref().zip(self.token_file.as_ref()) {
            return Client::tcp(url, Token::read(token_file)?, self.ca_file.as_deref());
        }
        Client::unix(&places::socket(self.socket.as_deref())?)
    }

    /// It has only those of this process's variables that the job names.
    fn request(&self, path: &Path, job: &Job, text: String) -> Result<Request, Error> {
        let flags = &self.flags;
        let is_declared = |assignment: &&String| assignment.split_once('=').is_some_and(|(name, _)| job.declares(name));
        let with_value = |name: String| env::var(&name).ok().map(|value| (name, value));
        Ok(Request {
            text,
            path: Some(std::path::absolute(path).map_err(Error::failed)?),
            set: flags.values.set.iter().filter(is_declared).cloned().collect(),
            environment: job.environment_names().into_iter().filter_map(with_value).collect(),
            allow: flags.values.allow.clone(),
            strict: flags.strict,
            dry_run: flags.dry_run,
            isolate: self.isolate,
            threads: flags.threads,
            concurrency: Some(flags.concurrency / self.files_at_once()),
            time_limit: flags.time_limit,
            memory_limit: flags.memory_limit,
        })
    }
}

impl Senders<'_> {
    fn work(&self) {
        while let Some(file) = self.batch.next_file() {
            let mut following = Following {
                senders: self,
                file,
                unused_number: Some(self.batch.next_number()),
                numbers: BTreeMap::new(),
                shown: Vec::new(),
                running: Vec::new(),
                ended: 0,
                known_jobs: 1,
            };
            let ending = following.follow();
            following.show(Lines::new());
            if let Err(error) = ending {
                following.give_up(&error);
            }
        }
    }
}

impl Following<'_> {
    fn follow(&mut self) -> Result<(), Error> {
        let Senders {
            batch,
            client,
            requests,
            ..
        } = self.senders;
        let request = requests[self.file].as_ref().map_err(Error::clone)?;
        match client.run(
            request,
            || batch.progress.is_cancelled(),
            |submission| self.see(submission),
        ) {
            Ok(()) => Ok(()),
            Err(Trouble::Invalid(problem)) => Err(Error::Invalid(problem)),
            Err(other) => Err(Error::failed(other)),
        }
    }

    /// Fails the jobs that were at work, or else the file.
    fn give_up(mut self, error: &Error) {
        let batch = self.senders.batch;
        let mut tables = std::mem::take(&mut self.running);
        if tables.is_empty() {
            tables.push(None);
        }
        let others = self.known_jobs.saturating_sub(self.ended + tables.len()) as u64;
        for table in tables {
            let mut result = JobResult::failed(self.number_of(table.as_deref()), error.clone());
            result.source_table = table;
            batch.finish(self.file, result);
        }
        if others > 0 {
            terminal::note(format!(
                "error: nothing is known of {}",
                terminal::counted(others, "further table")
            ));
        }
    }

    fn see(&mut self, submission: Submission) {
        let batch = self.senders.batch;
        for mut result in submission.results {
            result.job = self.number_of(result.source_table.as_deref());
            batch.finish(self.file, result);
            self.ended += 1;
        }
        let jobs = self.ended + submission.running.len() + submission.waiting;
        batch.expect_further(jobs.saturating_sub(self.known_jobs) as u64);
        self.known_jobs = self.known_jobs.max(jobs);

        self.running = Vec::from_iter(submission.running.iter().map(|running| running.source_table.clone()));

        let mut lines = Lines::new();
        for running in &submission.running {
            let table = running.source_table.as_deref();
            // It may only be listing the tables, and that is no job.
            let number = match self.unused_number {
                Some(first) if table.is_none() => first,
                _ => self.number_of(table),
            };
            lines.insert(
                number,
                activity::describe(&batch.name(number, self.file, table), &running.activity),
            );
        }
        if let Some(number) = self.unused_number
            && submission.state == Stage::Queued
        {
            lines.insert(
                number,
                format!("{}: in the worker's queue", batch.name(number, self.file, None)),
            );
        }
        self.show(lines);
    }

    fn number_of(&mut self, table: Option<&str>) -> u64 {
        let next = || {
            self.unused_number
                .take()
                .unwrap_or_else(|| self.senders.batch.next_number())
        };
        *self.numbers.entry(table.map(str::to_owned)).or_insert_with(next)
    }

    fn show(&mut self, own: Lines) {
        let mut lines = self.senders.lines.lock().expect("nothing panics under it");
        lines.retain(|number, _| !self.shown.contains(number));
        self.shown = own.keys().copied().collect();
        lines.extend(own);
    }
}
