//! Joins a feed to a decoder.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use unmoor_columns::HiveType;
use unmoor_records::{Batch, Columns, Error, Reader};

use crate::decode::{ColumnSpec, Decoder, Inference};
use crate::feed::{Chunk, Feed, Input, Next};
use crate::settings::{Sample, Settings};

/// How long a read waits before it lets the job see whether it has been cancelled.
const TICK: Duration = Duration::from_millis(100);

/// A sample ends early at this size, since it is held in memory until it is decoded.
const MAX_SAMPLE_BYTES: usize = 256 << 20;

pub struct Documents {
    input: Input,
    sampled: VecDeque<Chunk>,
    feed: Feed,
    decoder: Decoder,
}

impl Documents {
    pub fn open(
        Settings { input, columns, sample, on_bad_value, zone }: Settings,
        wanted: Option<Columns>,
    ) -> Result<Self, Error> {
        let (mut feed, mut sampled) = (Feed::start(&input)?, VecDeque::new());
        let columns = match (columns, wanted) {
            (Some(declared), _) => declared,
            (None, Some(Columns(schema))) => {
                schema.fields().iter().map(|field| wanted_column(field)).collect::<Result<_, _>>()?
            }
            (None, None) => infer(&input, sample, &mut feed, &mut sampled)?,
        };
        Ok(Self { input, sampled, feed, decoder: Decoder::new(columns, on_bad_value, zone) })
    }
}

fn wanted_column(field: &arrow_schema::Field) -> Result<ColumnSpec, Error> {
    let kind = HiveType::from_arrow(field)
        .ok_or_else(|| Error::Invalid(format!("column `{}` has a type that cannot be read", field.name())))?;
    Ok(ColumnSpec::declared(field.name().clone(), vec![field.name().clone()], kind))
}

/// Leaves `sampled` and `feed` to yield every document, from the first.
fn infer(
    input: &Input,
    sample: Sample,
    feed: &mut Feed,
    sampled: &mut VecDeque<Chunk>,
) -> Result<Vec<ColumnSpec>, Error> {
    let mut inference = Inference::default();
    let mut left = if let Sample::First(count) = sample { count } else { u64::MAX };
    let (mut bytes, mut is_kept) = (0, true);
    while left > 0 {
        let chunk = match feed.next(TICK)? {
            Next::Chunk(chunk) => chunk,
            Next::NotYet => continue,
            Next::End => break,
        };
        chunk.for_each(|document, place| match left.checked_sub(1) {
            Some(rest) => {
                left = rest;
                inference.add(document).map_err(|problem| input.error(document, place, &problem))
            }
            None => Ok(()),
        })?;
        bytes += chunk.bytes();
        sampled.push_back(chunk);
        match sample {
            Sample::First(_) if bytes > MAX_SAMPLE_BYTES => break,
            // A small input is read only once.
            Sample::All if bytes > MAX_SAMPLE_BYTES / 8 => {
                sampled.clear();
                is_kept = false;
            }
            _ => {}
        }
    }
    if !is_kept {
        *feed = Feed::start(input)?;
    }
    Ok(inference.into_columns())
}

impl Reader for Documents {
    fn columns(&self) -> Columns {
        Columns(self.decoder.schema())
    }

    fn read(&mut self) -> Result<Option<Batch>, Error> {
        match self.sampled.pop_front().map_or_else(|| self.feed.next(TICK), |chunk| Ok(Next::Chunk(chunk)))? {
            Next::Chunk(chunk) => {
                chunk.for_each(|document, place| {
                    self.decoder.push(document).map_err(|problem| self.input.error(document, place, &problem))
                })?;
            }
            Next::NotYet => {}
            Next::End => {
                for path in self.decoder.unmatched() {
                    tracing::warn!("no document has the field `{path}`, so its column is all NULL");
                }
                return Ok(None);
            }
        }
        Ok(Some(Batch(self.decoder.finish()?)))
    }

    fn counts(&self) -> BTreeMap<String, u64> {
        self.decoder
            .counts()
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| (name.to_owned(), count))
            .collect()
    }
}

/// Reads an empty file, which starts the runtime and its threads as any job does.
pub fn exercise() -> Result<(), Error> {
    let input = Input::File("/dev/null".into());
    let settings = Settings {
        input,
        columns: None,
        sample: Sample::All,
        on_bad_value: crate::decode::OnBadValue::Fail,
        zone: None,
    };
    Documents::open(settings, None)?.read().map(drop)
}
