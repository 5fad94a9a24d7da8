//! The one sequence of every job, whichever executor moves its rows.
//!
//! 1. Each source parses its options, and says what it needs of the sink.
//! 2. The sink begins a transaction, and says which columns and which rows it has.
//! 3. Each source plans its read, and the executor plans the tasks. A dry run ends here.
//! 4. The sink prepares for the rows, and the executor moves them.
//! 5. Each source judges its read as a whole.
//! 6. The sink stages what is left, and commits.
//!
//! An error at any step drops the sink's transaction, which then publishes nothing.

use unmoor_records::{
    Columns, Commit, Committed, Conclusion, Error, Intake, Intent, Load, Loaded, Mark, Needs, Opened, Plan, Request,
    Rows, Scan, Staging, Stream, Supervisor, Target, Transaction,
};
use unmoor_spi::Handle;

use crate::clients::{SinkClient, SourceClient};
use crate::executor::{Context, Executor, Input, Output, Parts, Planned, Splitting, TaskOutputs};
use crate::options::Mode;
use crate::progress::Phase;
use crate::tasks::ReadTask;

/// For a sink that has ended within its commit, and so could not say.
const IN_DOUBT: &str =
    "the commit may or may not have taken effect, so run `unmoor mend` and look before running the job again";

/// What a job that has succeeded has done.
#[derive(Debug, Default)]
pub struct Outcome {
    pub committed: Committed,
    /// What a dry run would have written.
    pub target: Option<Target>,
    /// A dry run's columns, as a job file would declare them.
    pub declaration: Option<String>,
    pub mark: Option<Mark>,
}

/// A source that has parsed its options.
struct Scanning<'a> {
    source: &'a SourceClient,
    scan: Handle<dyn Scan>,
    needs: Needs,
}

/// What is left of the sources' plans once the executor has their rows.
#[derive(Default)]
struct Reads<'a> {
    /// For each source, in their order.
    conclusions: Vec<(&'a SourceClient, Option<Handle<dyn Conclusion>>)>,
    mark: Option<Mark>,
    declaration: Option<String>,
}

pub fn run(
    executor: &impl Executor,
    sources: &[SourceClient],
    sink: &SinkClient,
    context: &Context<'_>,
) -> Result<Outcome, Error> {
    let Context { job, options, reporter } = context;
    let splitting = executor.admit(context)?;
    let scans: Vec<_> = sources.iter().map(Scanning::start).collect::<Result<_, _>>()?;

    let intent = Intent {
        needs: needs_of(&scans, job.is_query())?,
        is_dry_run: options.mode == Mode::DryRun,
    };
    let needs_marks = intent.needs.mark_name.is_some();
    let Opened {
        columns,
        loaded,
        mut transaction,
    } = sink.begin(intent)?;
    if needs_marks && loaded.is_none() {
        let problem = "this sink keeps no marks, so its source cannot read only what is new";
        return sink.attribute(Err(Error::Invalid(problem.to_owned())));
    }
    reporter.go_on()?;

    options.progress.enter(Phase::Sampling);
    // A query's sources have columns of their own.
    let wanted = if job.is_query() { None } else { columns };
    let (inputs, reads) = plan_reads(scans, wanted, loaded, splitting, options.mode == Mode::DryRun)?;
    let Planned { plan, columns, tasks } = executor.plan(inputs, context)?;
    if options.mode == Mode::DryRun {
        let target = sink.attribute(transaction.describe(columns))?;
        reporter.go_on()?;
        let declaration = if job.is_query() { None } else { reads.declaration };
        return Ok(Outcome {
            target: Some(target),
            declaration,
            mark: reads.mark,
            ..Outcome::default()
        });
    }

    options.progress.enter(Phase::Reading);
    let mark = reads.mark.clone();
    let load = Load {
        columns,
        mark: mark.clone(),
        tasks,
        at_once: options.threads.min(tasks).max(1),
    };
    let staged = match sink.attribute(transaction.prepare(load))? {
        Intake::Stream(mut stream) => {
            let mut write = |batch| sink.attribute(stream.write(batch));
            let outputs = executor.execute(plan, Output::Stream(&mut write), context)?;
            reads.conclude(&outputs)?;
            reporter.go_on()?;
            options.progress.enter(Phase::Merging);
            stream.stage()
        }
        Intake::Tasks(ticket, staging) => {
            let outputs = executor.execute(plan, Output::Tasks(sink, ticket), context)?;
            reads.conclude(&outputs)?;
            reporter.go_on()?;
            options.progress.enter(Phase::Merging);
            staging.stage(outputs.receipts)
        }
    };
    let commit = sink.attribute(staged)?;
    reporter.go_on()?;
    if options.mode == Mode::NoCommit {
        return Ok(Outcome::default());
    }
    options.progress.enter(Phase::Committing);
    // A commit that is cut short leaves a partial table until the next job.
    reporter.restart_time_limit();
    let committed = match sink.attribute(commit.commit()) {
        Err(error) if reporter.has_crashed() => return Err(Error::failed(format!("{IN_DOUBT}: {error}"))),
        committed => committed?,
    };
    Ok(Outcome {
        committed,
        mark,
        ..Outcome::default()
    })
}

impl<'a> Scanning<'a> {
    fn start(source: &'a SourceClient) -> Result<Self, Error> {
        let scan = source.scan()?;
        let needs = source.attribute(scan.needs())?;
        Ok(Self { source, scan, needs })
    }
}

/// What all of a job's sources together need of its sink.
fn needs_of(scans: &[Scanning<'_>], is_query: bool) -> Result<Needs, Error> {
    let mut names = scans.iter().filter_map(|scanning| scanning.needs.mark_name.clone());
    let mark_name = names.next();
    if names.next().is_some() {
        return Err(Error::Invalid(
            "only one of a job's sources can read only what is new".to_owned(),
        ));
    }
    Ok(Needs {
        mark_name,
        adds_columns: !is_query && scans.iter().all(|scanning| scanning.needs.adds_columns),
    })
}

fn plan_reads<'a>(
    scans: Vec<Scanning<'a>>,
    wanted: Option<Columns>,
    mut loaded: Option<Loaded>,
    Splitting { splits, is_remote }: Splitting,
    is_dry_run: bool,
) -> Result<(Vec<Input>, Reads<'a>), Error> {
    let mut inputs = Vec::new();
    let mut reads = Reads::default();
    for Scanning { source, scan, needs } in scans {
        let is_incremental = needs.mark_name.is_some();
        let loaded = if is_incremental { loaded.take() } else { None };
        let request = Request {
            wanted: wanted.clone(),
            loaded,
            splits,
            is_remote,
            is_dry_run,
        };
        let Plan {
            rows,
            mark,
            conclusion,
            pruner,
            declaration,
        } = source.attribute(scan.plan(request))?;
        let (columns, parts) = match rows {
            Rows::Divided(division) => (division.columns, Parts::Splits(division.splits)),
            // A task that opens the source anew would know nothing of the window.
            Rows::Whole(_) if is_incremental && is_remote => {
                let problem = "it has no splits, so a task cannot read only what is new";
                return source.attribute(Err(Error::Invalid(problem.to_owned())));
            }
            Rows::Whole(reader) => {
                let task = ReadTask::new(source, reader);
                (task.columns()?, Parts::Whole(task.into()))
            }
        };
        inputs.push(Input {
            source: source.reporting_to(&source.reporter),
            columns,
            parts,
            pruner,
            is_incremental,
        });
        reads.conclusions.push((source, conclusion));
        reads.declaration = declaration;
        if is_incremental {
            reads.mark = mark;
        }
    }
    Ok((inputs, reads))
}

impl Reads<'_> {
    fn conclude(self, outputs: &TaskOutputs) -> Result<(), Error> {
        for (position, (source, conclusion)) in self.conclusions.into_iter().enumerate() {
            let Some(mut conclusion) = conclusion else { continue };
            for (_, tallies) in outputs.passes.iter().filter(|(input, _)| *input == position) {
                source.attribute(conclusion.add_pass(tallies.clone()))?;
            }
            source.attribute(conclusion.confirm())?;
        }
        Ok(())
    }
}
