//! Plans one job's read: which documents it has, which columns, and whether it is one stream or several splits.

use std::sync::Arc;

use unmoor_records::{Columns, Error, Needs, Plan, Request, Scan, Supervisor, Unsupervised};
use unmoor_spi::Handle;

use crate::bad_values::Run;
use crate::columns::{self, Choice};
use crate::conclusion::ReadConclusion;
use crate::decode::{self, ColumnSpec};
use crate::feed::{Input, Section};
use crate::marks::Sweep;
use crate::reader::Documents;
use crate::sample::{Keep, Replay, Sample, Sampling};
use crate::settings::{self, Handling, Settings};
use crate::splits::{self, SplitPruner, Splits};

pub struct MongoScan {
    pub settings: Settings,
    pub splits: Arc<Splits>,
    pub supervisor: Handle<dyn Supervisor>,
}

impl Scan for MongoScan {
    fn needs(&self) -> Result<Needs, Error> {
        let mark_name = self
            .settings
            .incremental
            .as_ref()
            .map(|incremental| incremental.name.clone());
        Ok(Needs {
            mark_name,
            adds_columns: true,
        })
    }

    fn plan(self, request: Request) -> Result<Plan, Error> {
        let Self {
            settings,
            splits,
            supervisor,
        } = self;
        let Settings {
            mut input,
            columns: declared,
            sample,
            handling,
            incremental,
            warnings,
        } = settings;
        for warning in &warnings {
            supervisor.warn(warning);
        }
        supervisor.go_on()?;

        let mut conclusion = ReadConclusion::new(supervisor.clone());
        let mut mark = None;
        let mut sweep = None;
        if let (Some(incremental), Input::Server(collection, _)) = (&incremental, &input) {
            // A dry run reads no rows, so only a survey can tell it of odd documents.
            let may_sweep = !request.is_remote && !request.is_dry_run;
            let surveyed = incremental.survey(collection, request.loaded, may_sweep, &supervisor)?;
            input = Input::Server(surveyed.collection.into(), None);
            sweep = surveyed.sweep;
            mark = surveyed.end;
            conclusion.confirmation = surveyed.confirmation;
        }

        let is_declared = declared.is_some();
        let choice = Choice {
            declared,
            wanted: request.wanted,
            sample,
        };
        if choice.takes_others() {
            input.want_all_fields();
        }
        let extents = splits::extents(&input, &handling, request.splits, request.is_remote, &|| {
            supervisor.go_on()
        })?;
        input.warn_of_obstacle(&supervisor)?;
        input.announce(&supervisor)?;
        supervisor.go_on()?;

        let (plan, columns) = match extents {
            None => plan_whole(input, sweep.as_deref(), choice, handling, &supervisor)?,
            Some(extents) => {
                let division = splits.divide(&input, sweep.as_deref(), extents, choice, &handling, &supervisor)?;
                let plan = Plan::divided(division.columns.clone(), division.splits);
                (
                    Plan {
                        pruner: Some(Handle::new(SplitPruner)),
                        ..plan
                    },
                    division.columns,
                )
            }
        };
        let declaration = if is_declared { None } else { declaration(&columns) };
        Ok(Plan {
            mark,
            conclusion: Some(Handle::new(conclusion)),
            declaration,
            ..plan
        })
    }
}

/// Plans one stream. What inference reads of it is kept, and not read again.
fn plan_whole(
    input: Input,
    sweep: Option<&Sweep>,
    choice: Choice,
    handling: Handling,
    supervisor: &Handle<dyn Supervisor>,
) -> Result<(Plan, Columns), Error> {
    let takes_others = choice.takes_others();
    let sample = choice.sample;
    let mut feed = Replay::new(input, handling.legacy_uuid, sweep.map(Sweep::add_share));
    let specs: Vec<ColumnSpec> = choice.choose(supervisor, |start, grows| {
        let sample = sample.unwrap_or_else(|| Sample::usual(&feed.input, grows));
        let sampling = Sampling::new(supervisor);
        let inference = feed.infer(start(), sample, Keep::Share(1), &|documents| {
            sampling.go_on_after(documents)
        })?;
        sampling.finish(sample);
        Ok(inference)
    })?;
    let columns = Columns(decode::schema(&specs));
    let run = Run::begin(handling.record.as_deref());
    let documents = Documents::new(feed, specs, handling, run);
    let documents = if takes_others {
        documents.counting_other_fields()
    } else {
        documents
    };
    Ok((Plan::whole(Handle::new(documents)), columns))
}

fn declaration(columns: &Columns) -> Option<String> {
    let types = columns::types(columns).ok()?;
    if types.is_empty() {
        None
    } else {
        Some(settings::declaration(&types))
    }
}

/// Reads an empty device, which starts the runtime and its threads as a server does.
pub fn exercise() -> Result<(), Error> {
    let settings = Settings {
        input: Input::Files(vec![Section::whole("/dev/null".into())]),
        columns: None,
        sample: Some(Sample::All),
        handling: Handling::default(),
        incremental: None,
        warnings: Vec::new(),
    };
    let scan = MongoScan {
        settings,
        splits: Arc::default(),
        supervisor: Handle::new(Unsupervised),
    };
    unmoor_records::read_whole(scan, None)?.read()??;
    Ok(())
}
