//! Runs one job, from its lease to its release.

use std::path::Path;
use std::time::Instant;

use unmoor_engine::{Engine, Lease, LoadError};
use unmoor_records::{Error, Filled, Options, Sink, Source, Supervisor, Template};
use unmoor_spi::{CallError, Handle, Interface, LookupError};

use crate::blame::Blame;
use crate::job_file::{Job, Side};
use crate::job_result::JobResult;
use crate::notes::{Notes, Reported};
use crate::placeholders;
use crate::transfer::{Reading, Transfer, Writing};
use crate::watch::Watch;

type Work = fn(&Job, &Lease, &Watch, &Notes, &mut JobResult) -> Result<(), Error>;

impl Job {
    /// Runs this as job `number`. Its loader is released however it ends.
    pub fn run(&self, engine: &Engine, number: u64, watch: &Watch) -> JobResult {
        self.supervise(engine, number, watch, &[&self.source, &self.sink], Self::transfer)
    }

    /// Runs this in a loader that has its [`connectors`](Self::connectors).
    pub fn run_in(&self, lease: &Lease, watch: &Watch) -> Result<(), Error> {
        let notes = Notes::new(watch.is_cancelled.clone(), self.is_strict);
        self.transfer(lease, watch, &notes, &mut JobResult::default())
    }

    /// The source's and the sink's.
    pub fn connectors(&self) -> [&Path; 2] {
        [&self.source.connector, &self.sink.connector]
    }

    /// Has the sink repair what its earlier releases wrote.
    pub fn mend(&self, engine: &Engine, watch: &Watch) -> JobResult {
        self.supervise(engine, 1, watch, &[&self.sink], |job, lease, watch, notes, _| {
            let (sink, of_sink) = job.sink.get::<dyn Sink>(lease, notes)?;
            let options = job.fill(&job.sink, &of_sink, |template| sink.fill(template))?;
            of_sink.result(sink.mend(&options, watch.is_dry_run, Handle::new(notes.clone())))
        })
    }

    /// Does `work` in a loader with the connectors of `sides`.
    fn supervise(&self, engine: &Engine, number: u64, watch: &Watch, sides: &[&Side], work: Work) -> JobResult {
        let (mut result, start) = (JobResult { job: number, ..JobResult::default() }, Instant::now());
        let (label, notes) = (number.to_string(), Notes::new(watch.is_cancelled.clone(), self.is_strict));
        match engine.acquire(&label, sides.iter().map(|side| &side.connector)) {
            Ok(lease) => {
                // Shared loaders log within the span of their caller.
                result.error = tracing::error_span!("job", job = label).in_scope(|| {
                    let checked = sides.iter().try_for_each(|side| self.warn_of_placeholders(side, &notes));
                    checked
                        .and_then(|()| notes.go_on())
                        .and_then(|()| work(self, &lease, watch, &notes, &mut result))
                        .err()
                });
                result.release = Some(engine.release(lease));
            }
            Err(error) => {
                let message = error.to_string();
                (result.error, result.release) = match error {
                    unmoor_engine::Error::Load(LoadError::Failed { report, .. }) => {
                        (Some(Error::Failed(message)), Some(*report))
                    }
                    unmoor_engine::Error::Load(LoadError::TooManyPinned { .. }) => (Some(Error::Failed(message)), None),
                    _ => (Some(Error::Invalid(message)), None),
                };
            }
        }
        let Reported { warnings, counts } = std::mem::take(&mut *notes.reported());
        JobResult { ok: result.error.is_none(), warnings, counts, duration: start.elapsed(), ..result }
    }

    /// Looks at the job file's own words, and at no variable's value.
    fn warn_of_placeholders(&self, side: &Side, notes: &Notes) -> Result<(), Error> {
        placeholders::warnings(&self.variables.blank(&side.options)?).iter().for_each(|warning| notes.warn(warning));
        Ok(())
    }

    /// The options of `side`, whose connector fills in the variables if it is new enough.
    fn fill(
        &self,
        side: &Side,
        blame: &Blame<'_>,
        fill: impl Fn(&Template) -> Result<Filled, CallError>,
    ) -> Result<Options, Error> {
        self.variables.fill(&side.options, &|template| blame.or(fill(template), || template.as_words()))
    }

    fn transfer(&self, lease: &Lease, watch: &Watch, notes: &Notes, result: &mut JobResult) -> Result<(), Error> {
        let (source, of_source) = self.source.get::<dyn Source>(lease, notes)?;
        let (sink, of_sink) = self.sink.get::<dyn Sink>(lease, notes)?;
        let options = self.fill(&self.source, &of_source, |template| source.fill(template))?;
        let source = Reading { source, options, blame: of_source };
        let options = self.fill(&self.sink, &of_sink, |template| sink.fill(template))?;
        let sink = Writing { sink, options, blame: of_sink };
        Transfer { source, sink, watch, notes }.run(result)
    }
}

impl Side {
    /// The export of this side's own connector, though the other may have one too.
    #[track_caller]
    fn get<'a, I: Interface + ?Sized>(
        &self,
        lease: &Lease,
        notes: &'a Notes,
    ) -> Result<(Handle<I>, Blame<'a>), LookupError> {
        let path = self.connector.canonicalize().ok().filter(|_| self.connector.is_absolute());
        let is_mine = |info: &unmoor_engine::ConnectorInfo| {
            Some(&info.path) == path.as_ref() || self.connector == info.manifest.name
        };
        let (handle, connector) = match lease.connectors().into_iter().find(is_mine) {
            Some(info) => (lease.get_from(&info.manifest.name)?, info.manifest.name),
            None => (lease.get()?, self.connector.display().to_string()),
        };
        Ok((handle, Blame { connector, notes }))
    }
}
