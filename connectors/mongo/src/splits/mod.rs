//! Divides a read, and opens its parts.

mod message;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

use bson::oid::ObjectId;
use message::{Extent, SplitData};
use unmoor_records::{Columns, Division, Error, Pruner, Split, Supervisor};
use unmoor_spi::Handle;

use crate::bad_values::Run;
use crate::columns::{self, Choice};
use crate::decode::{self, ColumnOrigin, Inference};
use crate::feed::{Input, Wanted, cuts};
use crate::marks::Sweep;
use crate::reader::Documents;
use crate::runtime;
use crate::sample::{Keep, Replay, Sample, Sampling};
use crate::settings::{Handling, Settings};

/// Less than this is read sooner than divided.
const MIN_SPLIT_BYTES: u64 = 8 << 20;

type GoOn<'a> = &'a (dyn Fn() -> Result<(), Error> + Sync);

#[derive(Default)]
pub struct Splits {
    /// What inference has parsed of the last division, by the ids of its splits.
    /// A split that is opened elsewhere, or again, is parsed again.
    sampled: Mutex<Vec<(ObjectId, Replay)>>,
    /// The ids of the last division's splits that have been opened.
    opened: Mutex<HashSet<ObjectId>>,
}

pub struct SplitPruner;

/// The parts of `input` for about `count` splits, or `None` if it is better read whole.
pub fn extents(
    input: &Input,
    handling: &Handling,
    count: u32,
    is_remote: bool,
    go_on: GoOn<'_>,
) -> Result<Option<Vec<Extent>>, Error> {
    if input.is_pipe() && is_remote {
        return Err(Error::Invalid(
            "a pipe can be read only once, and so by no task: save it to a file".to_owned(),
        ));
    }
    // On other machines, each would keep a record of its own.
    let needs_one_record = is_remote && handling.record.is_some();
    if count > 1 && !needs_one_record && !input.is_pipe() {
        let extents = cut(input, count, is_remote, go_on)?;
        if extents.len() > 1 {
            return Ok(Some(extents));
        }
    }
    if is_remote {
        cut(input, 1, is_remote, go_on).map(Some)
    } else {
        Ok(None)
    }
}

fn cut(input: &Input, count: u32, is_remote: bool, go_on: GoOn<'_>) -> Result<Vec<Extent>, Error> {
    match input {
        Input::Files(files) => cuts::divide(files, count.into(), MIN_SPLIT_BYTES, go_on)?
            .into_iter()
            .map(Extent::of_sections)
            .collect(),
        Input::Server(collection, _) => {
            let splits = runtime::finish(collection.divide(count as usize, is_remote), go_on)?;
            let read_view = Box::new(runtime::finish(collection.read_view(), go_on)?);
            Ok(splits
                .into_iter()
                .map(|ids| Extent::Ids(ids, read_view.clone()))
                .collect())
        }
    }
}

impl Splits {
    /// Makes a split of each of the `extents` of `input`, under one set of columns.
    pub fn divide(
        &self,
        input: &Input,
        sweep: Option<&Sweep>,
        extents: Vec<Extent>,
        choice: Choice,
        handling: &Handling,
        supervisor: &Handle<dyn Supervisor>,
    ) -> Result<Division, Error> {
        let takes_others = choice.takes_others();
        let sample = choice.sample;
        let shares: Vec<_> = extents.iter().map(|_| sweep.map(Sweep::add_share)).collect();
        let replay = |input, share| Replay::new(input, handling.legacy_uuid, share);
        let mut sampled = Vec::new();
        let columns = choice.choose(supervisor, |start, grows| {
            let sample = sample.unwrap_or_else(|| Sample::usual(input, grows));
            let sampling = Sampling::new(supervisor);
            let go_on = |documents| sampling.go_on_after(documents);
            if let Sample::First(_) = sample {
                // A sample that is not replayed hands nothing in, so any share will do.
                return replay(input.clone(), shares[0]).infer(start(), sample, Keep::Nothing, &go_on);
            }
            sampled = extents
                .iter()
                .zip(&shares)
                .map(|(extent, &share)| Ok(replay(extent.within(input)?, share)))
                .collect::<Result<_, Error>>()?;
            let inference = infer_at_once(&mut sampled, start, &go_on)?;
            sampling.finish(sample);
            Ok(inference)
        })?;

        let run = Run::begin(handling.record.as_deref());
        let splits: Vec<_> = extents
            .into_iter()
            .zip(shares)
            .map(|(extent, share)| SplitData::new(extent, share, input, &columns, takes_others, run.clone()))
            .collect();
        *self.sampled() = splits.iter().map(|split| split.id).zip(sampled).collect();
        self.opened().clear();
        let splits = splits.iter().map(SplitData::to_split).collect::<Result<_, _>>()?;
        Ok(Division {
            columns: Columns(decode::schema(&columns)),
            splits,
        })
    }

    pub fn open(&self, settings: Settings, schema: &Columns, split: &Split) -> Result<Documents, Error> {
        let Settings {
            mut input,
            columns: declared,
            handling,
            incremental,
            ..
        } = settings;
        let SplitData {
            id,
            extent,
            bounds,
            share,
            origins,
            used,
            takes_others,
            mut run,
            ..
        } = SplitData::of(split)?;
        let columns = columns::recall(declared, &columns::types(schema)?, origins);
        if decode::schema(&columns) != schema.0 {
            return Err(Error::Invalid("the split was made for other columns".to_owned()));
        }
        match (incremental, bounds, share, &mut input) {
            (None, None, None, _) => {}
            (Some(_), Some(bounds), None, Input::Server(collection, _)) => {
                *collection = collection.within(bounds).into()
            }
            (Some(_), None, Some(share), Input::Server(collection, _)) => {
                *collection = Sweep::of(share)?.input(collection).into()
            }
            // With neither, a job for what is new would read everything again.
            _ => return Err(Error::Invalid("the split was made for other options".to_owned())),
        }
        if takes_others {
            input.want_all_fields();
        }
        // The names of a table's columns may not be those of their fields.
        if let (Some(_), Input::Server(collection, _)) = (&used, &mut input)
            && !columns
                .iter()
                .any(|column| matches!(column.origin, ColumnOrigin::Table))
            && let Some(collection) = Arc::get_mut(collection)
        {
            collection.wanted = Wanted::by(&columns);
        }

        let sampled = self.sampled().extract_if(.., |(other, _)| *other == id).next();
        let feed = match sampled {
            // A pruned split asks its server for fewer fields than the sample has.
            Some((_, feed)) if feed.has_begun() && used.is_none() => feed,
            _ => Replay::new(extent.within(&input)?, handling.legacy_uuid, share),
        };
        run.is_repeat = !self.opened().insert(id);
        let documents = Documents::new(feed, columns, handling, run);
        Ok(match used {
            Some(_) => documents.ignoring_other_fields(),
            None if takes_others => documents.counting_other_fields(),
            None => documents,
        })
    }

    fn opened(&self) -> MutexGuard<'_, HashSet<ObjectId>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sampled(&self) -> MutexGuard<'_, Vec<(ObjectId, Replay)>> {
        self.sampled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pruner for SplitPruner {
    fn prune(&self, Division { columns, splits }: Division, used: Vec<u32>) -> Result<Division, Error> {
        let positions: Vec<_> = used.iter().map(|&at| at as usize).collect();
        let splits = splits
            .iter()
            .map(|split| SplitData::of(split)?.pruned(&used).to_split());
        Ok(Division {
            columns: Columns(columns.0.project(&positions)?.into()),
            splits: splits.collect::<Result<_, _>>()?,
        })
    }
}

/// Infers the columns of each split on a thread of its own.
fn infer_at_once(
    splits: &mut [Replay],
    start: &(dyn Fn() -> Inference + Sync),
    go_on_after: &(dyn Fn(u64) -> Result<(), Error> + Sync),
) -> Result<Inference, Error> {
    let keep = Keep::Share(splits.len() as u64);
    let failure = OnceLock::<Error>::new();
    let go_on = |documents| match failure.get() {
        Some(error) => Err(error.clone()),
        None => go_on_after(documents),
    };
    let infer = |split: &mut Replay| {
        split
            .infer(start(), Sample::All, keep, &go_on)
            .inspect_err(|error| _ = failure.set(error.clone()))
    };
    thread::scope(|scope| {
        let spawn = |split| {
            thread::Builder::new()
                .name("mongo-infer".to_owned())
                .spawn_scoped(scope, || infer(split))
        };
        let threads: Vec<_> = splits.iter_mut().map(spawn).collect();
        let mut all = start();
        for thread in threads {
            let joined = thread
                .map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?
                .join();
            all.merge(joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
                .map_err(Error::Failed)?;
        }
        Ok(all)
    })
}
