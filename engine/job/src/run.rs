//! Runs one job, from its lease to its release.

use std::time::Instant;

use unmoor_engine::{Engine, Lease, LoadError};
use unmoor_records::{Error, Options, Supervisor};

use crate::clients::{ConnectorConfig, SinkClient, SourceClient};
use crate::confinement::check_paths;
use crate::coordinator::{self, Outcome};
use crate::executor::{Context, Executor};
use crate::file::{Filler, Job};
use crate::options::{Mode, RunOptions};
use crate::reporter::Reporter;
use crate::result::JobResult;
use crate::retry::explain_load;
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
        self.check_runnable()?;
        let reporter = self.reporter(options).watching(lease.loader());
        let outcome = self.coordinate(&Threads, lease, options, &reporter)?;
        Ok(outcome.committed.rows)
    }

    /// Has the job's sink undo interrupted commits, and repair what its earlier releases wrote.
    pub fn mend(&self, engine: &Engine, options: &RunOptions) -> JobResult {
        self.in_own_loader(engine, 1, options, &[&self.sink], |lease, reporter| {
            self.sink_client(lease, reporter)?.mend(options.mode == Mode::DryRun)?;
            Ok(Outcome::default())
        })
    }

    /// The result of this job, if it fails before anything is loaded.
    pub fn failed(&self, number: u64, error: Error) -> JobResult {
        JobResult {
            source_table: self.source_table().map(str::to_owned),
            ..JobResult::failed(number, error)
        }
    }

    pub(crate) fn reporter(&self, options: &RunOptions) -> Reporter {
        Reporter::of_job(
            self.policy.clone(),
            options.progress.clone(),
            self.confinement.clone(),
            self.source_table(),
        )
    }

    fn check_runnable(&self) -> Result<(), Error> {
        if self.has_tables() {
            let problem = "a file with `${source.table}` is many jobs, and only one can be run here";
            return Err(Error::Invalid(problem.to_owned()));
        }
        let refusal = self.table.as_ref().and_then(|table| table.refusal.clone());
        refusal.map_or(Ok(()), Err)
    }

    pub(crate) fn check_placeholders(&self, configs: &[&ConnectorConfig], reporter: &Reporter) -> Result<(), Error> {
        for problem in self.placeholders(configs)? {
            reporter
                .ask_to_lose("placeholders", &problem)
                .map_err(Error::for_good)?;
        }
        Ok(())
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
        if let Err(error) = self.check_runnable() {
            return self.failed(number, error);
        }
        let source_table = self.source_table().map(str::to_owned);
        let start = Instant::now();
        let label = number.to_string();
        let lease = match engine.acquire(&label, configs.iter().map(|config| &config.connector)) {
            Ok(lease) => lease,
            Err(error) => {
                return JobResult {
                    duration: start.elapsed(),
                    source_table,
                    ..failed_load(engine, number, error)
                };
            }
        };

        let reporter = self.reporter(options).watching(lease.loader());
        // Shared loaders log within the span of their caller.
        let outcome = tracing::error_span!("job", job = label).in_scope(|| {
            self.check_placeholders(configs, &reporter)?;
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
            source_table,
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
            sources.push(self.source_client(lease, config, reporter)?);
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

    pub(crate) fn source_client(
        &self,
        lease: &Lease,
        config: &ConnectorConfig,
        reporter: &Reporter,
    ) -> Result<SourceClient, Error> {
        let mut source = SourceClient::find(lease, config, reporter)?;
        let options = self.filled(config, &|template| source.fill(template))?;
        source.config.options = match &self.table {
            Some(table) => table.narrow(&options),
            None => options,
        };
        Ok(source)
    }

    pub(crate) fn sink_client(&self, lease: &Lease, reporter: &Reporter) -> Result<SinkClient, Error> {
        let mut sink = SinkClient::find(lease, &self.sink, reporter)?;
        sink.config.options = self.filled(&self.sink, &|template| sink.fill(template))?;
        Ok(sink)
    }

    fn filled(&self, config: &ConnectorConfig, filler: Filler<'_>) -> Result<Options, Error> {
        let options = self.variables.fill(&config.options, filler)?;
        if self.confinement.is_some() {
            check_paths(&options)?;
        }
        Ok(options)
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

fn failed_load(engine: &Engine, number: u64, error: unmoor_engine::Error) -> JobResult {
    let mut result = JobResult::failed(number, explain_load(engine, &error));
    if let unmoor_engine::Error::Load(LoadError::Failed { report, .. }) = error {
        result.release = Some(*report);
    }
    result
}
