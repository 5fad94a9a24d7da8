//! Runs one job, from its lease to its release.

use std::time::Instant;

use unmoor_engine::{Engine, Lease, LoadError};
use unmoor_records::{Error, Supervisor};

use crate::clients::{ConnectorConfig, SinkClient, SourceClient};
use crate::coordinator::{self, Outcome};
use crate::executor::{Context, Executor};
use crate::file::Job;
use crate::options::{Mode, RunOptions};
use crate::reporter::Reporter;
use crate::result::JobResult;
use crate::retry::load_error;
use crate::threads::Threads;

impl Job {
    /// Runs the job on this process's threads. `number` labels its loader, which is released however the job ends.
    pub fn run(&self, engine: &Engine, number: u64, options: &RunOptions) -> JobResult {
        self.run_on(&Threads, engine, number, options)
    }

    /// Runs the job, and lets `executor` move its rows from the sources to the sink.
    pub fn run_on(&self, executor: &impl Executor, engine: &Engine, number: u64, options: &RunOptions) -> JobResult {
        let configs: Vec<_> = self.configs().collect();
        self.in_own_loader(engine, number, options, &configs, |lease, reporter| {
            self.coordinate(executor, lease, options, reporter)
        })
    }

    /// Runs the job on this process's threads, in a loader that has its [`connectors`](Self::connectors).
    /// Returns the number of rows that it has committed.
    pub fn run_in(&self, lease: &Lease, options: &RunOptions) -> Result<u64, Error> {
        let outcome = self.coordinate(
            &Threads,
            lease,
            options,
            &self.reporter(options).watching(lease.loader()),
        )?;
        Ok(outcome.committed.rows)
    }

    /// Has the job's sink undo interrupted commits, and repair what its earlier releases wrote.
    pub fn mend(&self, engine: &Engine, options: &RunOptions) -> JobResult {
        self.in_own_loader(engine, 1, options, &[&self.sink], |lease, reporter| {
            self.sink_client(lease, reporter)?.mend(options.mode == Mode::DryRun)?;
            Ok(Outcome::default())
        })
    }

    pub(crate) fn reporter(&self, options: &RunOptions) -> Reporter {
        let progress = options.progress.clone();
        Reporter::new(self.policy.clone(), move || progress.is_cancelled())
    }

    /// Does `work` in a new loader that has the connectors of `configs`.
    fn in_own_loader(
        &self,
        engine: &Engine,
        number: u64,
        options: &RunOptions,
        configs: &[&ConnectorConfig],
        work: impl FnOnce(&Lease, &Reporter) -> Result<Outcome, Error>,
    ) -> JobResult {
        let start = Instant::now();
        let label = number.to_string();
        let lease = match engine.acquire(&label, configs.iter().map(|config| &config.connector)) {
            Ok(lease) => lease,
            Err(error) => {
                return JobResult {
                    duration: start.elapsed(),
                    ..failed_load(number, error)
                };
            }
        };

        let reporter = self.reporter(options).watching(lease.loader());
        // Shared loaders log within the span of their caller.
        let outcome = tracing::error_span!("job", job = label).in_scope(|| {
            for problem in self.placeholders(configs)? {
                reporter
                    .ask_to_lose("placeholders", &problem)
                    .map_err(Error::for_good)?;
            }
            reporter.go_on()?;
            work(&lease, &reporter)
        });
        let release = Some(engine.release(lease));

        let result = match outcome {
            Ok(outcome) => succeeded(number, outcome),
            Err(error) => JobResult::failed(number, error),
        };
        JobResult {
            release,
            reported: reporter.take(),
            duration: start.elapsed(),
            ..result
        }
    }

    fn coordinate(
        &self,
        executor: &impl Executor,
        lease: &Lease,
        options: &RunOptions,
        reporter: &Reporter,
    ) -> Result<Outcome, Error> {
        let mut sources = Vec::new();
        for config in &self.sources {
            let mut source = SourceClient::find(lease, config, reporter)?;
            source.config.options = self
                .variables
                .fill(&config.options, &|template| source.fill(template))?;
            sources.push(source);
        }
        let sink = self.sink_client(lease, reporter)?;
        coordinator::run(
            executor,
            &sources,
            &sink,
            &Context {
                job: self,
                options,
                reporter,
            },
        )
    }

    fn sink_client(&self, lease: &Lease, reporter: &Reporter) -> Result<SinkClient, Error> {
        let mut sink = SinkClient::find(lease, &self.sink, reporter)?;
        sink.config.options = self
            .variables
            .fill(&self.sink.options, &|template| sink.fill(template))?;
        Ok(sink)
    }
}

fn succeeded(
    number: u64,
    Outcome {
        committed,
        target,
        declaration,
        mark,
    }: Outcome,
) -> JobResult {
    JobResult {
        job: number,
        ok: true,
        rows: committed.rows,
        published: committed.published,
        target,
        columns_toml: declaration,
        mark: mark.map(|mark| mark.text),
        ..JobResult::default()
    }
}

fn failed_load(number: u64, error: unmoor_engine::Error) -> JobResult {
    let mut result = JobResult::failed(number, load_error(&error));
    if let unmoor_engine::Error::Load(LoadError::Failed { report, .. }) = error {
        result.release = Some(*report);
    }
    result
}
