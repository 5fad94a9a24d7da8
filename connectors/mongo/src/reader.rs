//! Joins a feed to a decoder.

use std::collections::BTreeMap;

use unmoor_columns::HiveType;
use unmoor_records::{Batch, Columns, Error, Reader, Supervisor, Unsupervised};
use unmoor_spi::Handle;

use crate::decode::{ColumnSpec, Decoder, OnBadValue, Origin};
use crate::feed::{Chunk, Input, Next};
use crate::sample::{Replay, Sample};
use crate::settings::Settings;

pub struct Documents {
    input: Input,
    feed: Replay,
    /// A chunk that has filled a batch, and how many of its documents have been decoded.
    unfinished: Option<(Chunk, usize)>,
    decoder: Decoder,
    /// `None` once it has heard the last warnings.
    supervisor: Option<Handle<dyn Supervisor>>,
}

impl Documents {
    pub fn open(
        Settings { input, columns, sample, on_bad_value, zone, warnings }: Settings,
        wanted: Option<Columns>,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Self, Error> {
        warnings.iter().try_for_each(|warning| supervisor.warn(warning))?;
        supervisor.go_on()??;
        let mut feed = Replay::start(&input)?;
        let columns = match (columns, wanted) {
            (Some(declared), _) => declared,
            (None, Some(Columns(schema))) => {
                schema.fields().iter().map(|field| wanted_column(field)).collect::<Result<_, _>>()?
            }
            (None, None) => feed.infer(&input, sample, &supervisor)?,
        };
        let decoder = Decoder::new(columns, on_bad_value, zone);
        Ok(Self { input, feed, unfinished: None, decoder, supervisor: Some(supervisor) })
    }

    /// Decodes from the document at `start`, until the chunk ends or the batch is full.
    fn decode(&mut self, chunk: Chunk, start: usize) -> Result<(), Error> {
        let mut stopped_at = None;
        for (document, at) in chunk.documents(start).zip(start..) {
            if self.decoder.is_full() {
                stopped_at = Some(at);
                break;
            }
            let (document, place) = document?;
            self.decoder.push(document).map_err(|problem| self.input.error(document, place, &problem))?;
        }
        self.unfinished = stopped_at.map(|at| (chunk, at));
        Ok(())
    }
}

fn wanted_column(field: &arrow_schema::Field) -> Result<ColumnSpec, Error> {
    let kind = HiveType::from_arrow(field)
        .ok_or_else(|| Error::Invalid(format!("column `{}` has a type that cannot be read", field.name())))?;
    Ok(ColumnSpec::named(field.name(), kind, Origin::Table))
}

impl Reader for Documents {
    fn columns(&self) -> Columns {
        Columns(self.decoder.schema())
    }

    fn read(&mut self) -> Result<Option<Batch>, Error> {
        match self.unfinished.take() {
            Some((chunk, start)) => self.decode(chunk, start)?,
            None => match self.feed.next()? {
                Next::Chunk(chunk) => self.decode(chunk, 0)?,
                Next::NotYet => {}
                Next::End => {
                    if let Some(supervisor) = self.supervisor.take() {
                        self.decoder.warnings().iter().try_for_each(|warning| supervisor.warn(warning))?;
                    }
                    return Ok(None);
                }
            },
        }
        Ok(Some(Batch(self.decoder.finish()?)))
    }

    fn counts(&self) -> BTreeMap<String, u64> {
        self.decoder.counts().filter(|(_, count)| *count > 0).map(|(name, count)| (name.to_owned(), count)).collect()
    }
}

/// Reads an empty file, which starts the runtime and its threads as any job does.
pub fn exercise() -> Result<(), Error> {
    let settings = Settings {
        input: Input::File("/dev/null".into()),
        columns: None,
        sample: Sample::All,
        on_bad_value: OnBadValue::Fail,
        zone: None,
        warnings: Vec::new(),
    };
    Documents::open(settings, None, Handle::new(Unsupervised))?.read().map(drop)
}
