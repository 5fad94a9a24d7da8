//! Divides a read, and opens its parts.

mod plan;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;

use unmoor_records::{Columns, Division, Error, Split, Supervisor, Tally};
use unmoor_spi::Handle;

use crate::bad_values::Spending;
use crate::decode::{self, Inference, Losses, Origin};
use crate::feed::{Input, Wanted, cuts};
use crate::reader::Documents;
use crate::sample::{Keep, Replay, Sample};
use crate::settings::Settings;
use crate::{columns, marks, runtime};
use plan::{Plan, Scope};

/// Less than this is read sooner than divided.
const MIN_SPLIT_BYTES: u64 = 8 << 20;

type GoOn<'a> = &'a (dyn Fn() -> Result<(), Error> + Sync);

#[derive(Default)]
pub struct Splits {
    /// What inference has parsed of the last division. A split that is opened elsewhere, or again, is parsed again.
    sampled: Mutex<Vec<(Split, Replay)>>,
}

impl Splits {
    pub fn divide(
        &self,
        Settings { mut input, columns, sample, handling, warnings, .. }: Settings,
        wanted: Option<Columns>,
        count: u32,
        supervisor: &Handle<dyn Supervisor>,
    ) -> Result<Option<Division>, Error> {
        // A split may be read twice, and would then list its bad values twice.
        if handling.record.is_some() && count > 1 {
            return Ok(None);
        }
        if input.is_pipe() && count == 1 {
            return Err(Error::Invalid(
                "a pipe can be read only once, and so by no task: save it to a file".to_owned(),
            ));
        }
        let takes_others = columns.as_ref().is_some_and(|declared| declared.takes_others(wanted.as_ref()));
        if takes_others {
            input.want_all_fields();
        }
        let go_on = || supervisor.go_on()?;
        let scopes = match scopes(&input, count.max(1), &go_on) {
            Ok(scopes) if scopes.len() < 2 && count > 1 => return Ok(None),
            scopes => scopes,
        };
        warnings.iter().try_for_each(|warning| supervisor.warn(warning))?;
        let scopes = go_on().and(scopes)?;
        input.warn_of_obstacle(supervisor)?;

        let mut sampled = Vec::new();
        let replay = |input| Replay::new(input, handling.legacy_uuid);
        let columns = columns::choose(columns, wanted, supervisor, |start, grows| {
            match sample.unwrap_or_else(|| Sample::usual(&input, grows)) {
                first @ Sample::First(_) => replay(input).infer(start(), first, Keep::Nothing, &go_on),
                Sample::All => {
                    sampled = scopes.iter().map(|scope| scope.within(&input).map(replay)).collect::<Result<_, _>>()?;
                    infer_at_once(&mut sampled, start, &go_on)
                }
            }
        })?;
        let splits: Vec<_> = scopes
            .into_iter()
            .map(|scope| Plan::new(scope, &columns, takes_others).pack())
            .collect::<Result<_, _>>()?;
        *self.sampled.lock().unwrap_or_else(PoisonError::into_inner) = splits.iter().cloned().zip(sampled).collect();
        Ok(Some(Division { columns: Columns(decode::schema(&columns)), splits }))
    }

    pub fn open(&self, mut settings: Settings, schema: &Columns, split: &Split) -> Result<Documents, Error> {
        let Plan { scope, origins, used, takes_others, .. } = Plan::unpack(split)?;
        let columns = columns::recall(settings.columns, &columns::types(schema)?, origins);
        if takes_others {
            settings.input.want_all_fields();
        }
        // The names of a table's columns may not be those of their fields.
        if let (Some(_), Input::Server(collection, _)) = (&used, &mut settings.input)
            && !columns.iter().any(|column| matches!(column.origin, Origin::Table))
            && let Some(collection) = Arc::get_mut(collection)
        {
            collection.wanted = Wanted::by(&columns);
        }
        if decode::schema(&columns) != schema.0 {
            return Err(Error::Invalid("the split was made for other columns".to_owned()));
        }
        let is_it = |(other, _): &mut (Split, Replay)| other == split;
        let sampled = self.sampled.lock().unwrap_or_else(PoisonError::into_inner).extract_if(.., is_it).next();
        let feed = match sampled {
            Some((_, feed)) if feed.has_begun() => feed,
            _ => Replay::new(scope.within(&settings.input)?, settings.handling.legacy_uuid),
        };
        let documents = Documents::of_split(feed, columns, settings.handling);
        Ok(match used {
            Some(_) => documents.ignoring_other_fields(),
            None if takes_others => documents.counting_other_fields(),
            None => documents,
        })
    }
}

pub fn prune(Division { columns, splits }: Division, used: &[u32]) -> Result<Division, Error> {
    let positions: Vec<_> = used.iter().map(|&at| at as usize).collect();
    let splits = splits.iter().map(|split| Plan::unpack(split)?.pruned(used).pack()).collect::<Result<_, _>>()?;
    Ok(Division { columns: Columns(columns.0.project(&positions)?.into()), splits })
}

pub fn conclude(tallies: &[Tally], supervisor: &Handle<dyn Supervisor>) -> Result<(), Error> {
    let (mut all, mut spent) = (Losses::default(), Spending::default());
    for Tally(bytes) in tallies {
        let not_ours = |error| Error::Invalid(format!("the tally is not one of this source's: {error}"));
        let (losses, spending, deliveries): (_, _, Option<_>) = serde_json::from_slice(bytes).map_err(not_ours)?;
        deliveries.into_iter().for_each(marks::deliver);
        all.merge(losses);
        spent = spent.and(spending);
    }
    spent.conclude(supervisor)?;
    all.report(supervisor)
}

fn scopes(input: &Input, count: u32, go_on: GoOn<'_>) -> Result<Vec<Scope>, Error> {
    match input {
        _ if input.is_pipe() => Ok(Vec::new()),
        Input::Files(files) => {
            cuts::divide(files, count.into(), MIN_SPLIT_BYTES, go_on)?.into_iter().map(Scope::of_sections).collect()
        }
        Input::Server(collection, _) => {
            let splits = runtime::finish(collection.divide(count as usize), go_on)?;
            let sight = Box::new(runtime::finish(collection.sight(), go_on)?);
            Ok(splits.into_iter().map(|ids| Scope::Ids(ids, sight.clone())).collect())
        }
    }
}

/// Each on a thread of its own.
fn infer_at_once(
    splits: &mut [Replay],
    start: &(dyn Fn() -> Inference + Sync),
    go_on: GoOn<'_>,
) -> Result<Inference, Error> {
    let (keep, failure) = (Keep::Share(splits.len() as u64), OnceLock::<Error>::new());
    let go_on = || failure.get().map_or_else(go_on, |error| Err(error.clone()));
    let infer = |split: &mut Replay| {
        split.infer(start(), Sample::All, keep, &go_on).inspect_err(|error| _ = failure.set(error.clone()))
    };
    thread::scope(|scope| {
        let spawn = |split| thread::Builder::new().name("mongo-infer".to_owned()).spawn_scoped(scope, || infer(split));
        let threads: Vec<_> = splits.iter_mut().map(spawn).collect();
        let mut all = start();
        for thread in threads {
            let joined = thread.map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?.join();
            all.merge(joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?).map_err(Error::Failed)?;
        }
        Ok(all)
    })
}
