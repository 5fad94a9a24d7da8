//! Runs one job, from its lease to its release.

use std::path::Path;
use std::time::Instant;

use unmoor_engine::{Engine, Lease, LoadError, Unfit};
use unmoor_records::{Error, Filled, Options, Supervisor, Template};
use unmoor_spi::CallError;

use crate::blame::Blame;
use crate::job_file::Job;
use crate::job_result::JobResult;
use crate::notes::Notes;
use crate::sides::{Parties, Side, Writing};
use crate::watch::Watch;
use crate::{placeholders, transfer};

impl Job {
    /// Runs this as job `number`. Its loader is released however it ends.
    pub fn run(&self, engine: &Engine, number: u64, watch: &Watch) -> JobResult {
        self.run_by(engine, number, watch, |parties, result| self.transfer(parties, result))
    }

    /// The same, with a `mover` to take the rows from the sources to the commit.
    pub fn run_by(
        &self,
        engine: &Engine,
        number: u64,
        watch: &Watch,
        mover: impl FnOnce(Parties<'_>, &mut JobResult) -> Result<(), Error>,
    ) -> JobResult {
        let sides: Vec<_> = self.sides().collect();
        self.supervise(engine, number, watch, &sides, |lease, notes, result| {
            mover(self.parties(lease, watch, notes)?, result)
        })
    }

    /// Runs this in a loader that has its [`connectors`](Self::connectors).
    pub fn run_in(&self, lease: &Lease, watch: &Watch) -> Result<(), Error> {
        let notes = Notes::new(watch.is_cancelled.clone(), self.policy.clone());
        self.transfer(self.parties(lease, watch, &notes)?, &mut JobResult::default())
    }

    /// The sources', and then the sink's.
    pub fn connectors(&self) -> impl Iterator<Item = &Path> {
        self.sides().map(|side| &*side.connector)
    }

    /// Its statement, in which `fill` spells the variables' values.
    pub fn sql(&self, fill: fn(&Template) -> Filled) -> Result<Option<String>, Error> {
        let Some(query) = &self.query else { return Ok(None) };
        Ok(self.variables.fill(query, &|template| Ok(fill(template)))?.text("sql")?.map(str::to_owned))
    }

    /// Has the sink repair what its earlier releases wrote.
    pub fn mend(&self, engine: &Engine, watch: &Watch) -> JobResult {
        self.supervise(engine, 1, watch, &[&self.sink], |lease, notes, _| {
            let Writing { sink, side, blame } = self.writing(lease, notes)?;
            blame.result(sink.mend(&side.options, watch.is_dry_run, blame.supervisor()))
        })
    }

    fn sides(&self) -> impl Iterator<Item = &Side> {
        self.sources.iter().chain([&self.sink])
    }

    /// Does `work` in a loader with the connectors of `sides`.
    fn supervise(
        &self,
        engine: &Engine,
        number: u64,
        watch: &Watch,
        sides: &[&Side],
        work: impl FnOnce(&Lease, &Notes, &mut JobResult) -> Result<(), Error>,
    ) -> JobResult {
        let (mut result, start) = (JobResult { job: number, ..JobResult::default() }, Instant::now());
        let (label, notes) = (number.to_string(), Notes::new(watch.is_cancelled.clone(), self.policy.clone()));
        match engine.acquire(&label, sides.iter().map(|side| &side.connector)) {
            Ok(lease) => {
                // Shared loaders log within the span of their caller.
                result.error = tracing::error_span!("job", job = label).in_scope(|| {
                    let checked = sides
                        .iter()
                        .map(|side| &side.options)
                        .chain(&self.query)
                        .try_for_each(|options| self.refuse_placeholders(options, &notes));
                    checked.and_then(|()| notes.go_on()).and_then(|()| work(&lease, &notes, &mut result)).err()
                });
                result.release = Some(engine.release(lease));
            }
            Err(error) => {
                let message = error.to_string();
                (result.error, result.release) = match error {
                    unmoor_engine::Error::Load(LoadError::Failed { report, .. }) => {
                        (Some(Error::Failed(message)), Some(*report))
                    }
                    // These pass.
                    unmoor_engine::Error::Load(
                        LoadError::TooManyPinned { .. }
                        | LoadError::Refused { reason: Unfit::Limit(_) | Unfit::Changed, .. },
                    ) => (Some(Error::Failed(message)), None),
                    _ => (Some(Error::Invalid(message)), None),
                };
            }
        }
        JobResult { ok: result.error.is_none(), reported: notes.take(), duration: start.elapsed(), ..result }
    }

    /// A partition that is called `{{ ds }}` would be replaced every night.
    fn refuse_placeholders(&self, options: &Options, notes: &Notes) -> Result<(), Error> {
        let in_options = placeholders::in_options(&self.variables.blank(options)?);
        let in_values = self.variables.values().filter_map(|(name, value)| placeholders::in_value(name, value));
        let mut problems = in_options.into_iter().chain(in_values);
        problems.try_for_each(|problem| notes.ask_to_lose("placeholders", &problem).map_err(Error::for_good))
    }

    /// The connector of `side` fills in the variables, if it is new enough.
    fn fill(
        &self,
        side: &mut Side,
        blame: &Blame,
        fill: impl Fn(&Template) -> Result<Filled, CallError>,
    ) -> Result<(), Error> {
        side.options =
            self.variables.fill(&side.options, &|template| blame.or(fill(template), || template.as_words()))?;
        Ok(())
    }

    fn writing(&self, lease: &Lease, notes: &Notes) -> Result<Writing, Error> {
        let mut writing = self.sink.writing(lease, notes)?;
        self.fill(&mut writing.side, &writing.blame, |template| writing.sink.fill(template)).map(|()| writing)
    }

    fn parties<'a>(&self, lease: &'a Lease, watch: &'a Watch, notes: &'a Notes) -> Result<Parties<'a>, Error> {
        let reading = |side: &Side| {
            let mut reading = side.reading(lease, notes)?;
            self.fill(&mut reading.side, &reading.blame, |template| reading.source.fill(template)).map(|()| reading)
        };
        let sources = self.sources.iter().map(reading).collect::<Result<_, Error>>()?;
        Ok(Parties { sources, sink: self.writing(lease, notes)?, lease, watch, notes })
    }

    fn transfer(&self, parties: Parties<'_>, result: &mut JobResult) -> Result<(), Error> {
        match &self.query {
            Some(query) => {
                Err(query.invalid("sql", "needs the command `unmoor-cluster`, whose `run` takes no cluster"))
            }
            None => transfer::run(parties, result),
        }
    }
}
