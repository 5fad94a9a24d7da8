//! Joins a feed to a decoder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use unmoor_records::{Batch, Columns, Error, Reader, Supervisor, Tally, Unsupervised};
use unmoor_spi::Handle;

use crate::bad_values::{Record, Spending};
use crate::decode::{ColumnSpec, Decoder};
use crate::feed::{Chunk, Input, Next, Section};
use crate::sample::{Keep, Replay, Sample};
use crate::settings::{Handling, Settings};
use crate::{columns, marks};

const BATCH_DOCUMENTS: usize = 8192;
const BATCH_BSON_BYTES: usize = 4 << 20;

pub struct Documents {
    feed: Replay,
    /// The last chunk, and how many of its documents have been decoded.
    chunk: Option<(Chunk, usize)>,
    decoder: Decoder,
    spending: Spending,
    /// It is opened at the first read, which a dry run does not make.
    record_path: Option<PathBuf>,
    record: Option<Record>,
    /// `None` once it has heard the last warnings, and for a split, whose tally has those.
    supervisor: Option<Handle<dyn Supervisor>>,
}

impl Documents {
    pub fn open(
        Settings { mut input, columns, sample, handling, warnings, .. }: Settings,
        wanted: Option<Columns>,
        supervisor: Handle<dyn Supervisor>,
    ) -> Result<Self, Error> {
        warnings.iter().try_for_each(|warning| supervisor.warn(warning))?;
        input.warn_of_obstacle(&supervisor)?;
        supervisor.go_on()??;
        let takes_others = columns.as_ref().is_some_and(|declared| declared.takes_others(wanted.as_ref()));
        if takes_others {
            input.want_all_fields();
        }
        let mut feed = Replay::new(input, handling.legacy_uuid);
        let columns = columns::choose(columns, wanted, &supervisor, |start, grows| {
            let sample = sample.unwrap_or_else(|| Sample::usual(&feed.input, grows));
            feed.infer(start(), sample, Keep::Share(1), &|| supervisor.go_on()?)
        })?;
        let documents = Self { supervisor: Some(supervisor), ..Self::of_split(feed, columns, handling) };
        Ok(if takes_others { documents.counting_other_fields() } else { documents })
    }

    pub fn of_split(
        feed: Replay,
        columns: Vec<ColumnSpec>,
        Handling { on_bad_value, budget, record, zone, .. }: Handling,
    ) -> Self {
        let decoder = Decoder::new(columns, on_bad_value, zone);
        let spending = Spending::new(budget, on_bad_value, record.as_deref());
        Self { feed, chunk: None, decoder, spending, record_path: record, record: None, supervisor: None }
    }

    /// For columns that are only some of those that the documents were found to have.
    pub fn ignoring_other_fields(mut self) -> Self {
        self.decoder.ignore_other_fields();
        self
    }

    /// For declared columns that are meant to leave nothing out, with those that follow them.
    pub fn counting_other_fields(mut self) -> Self {
        self.decoder.count_other_fields();
        self
    }

    /// Decodes a batch's documents, or those that have come so far. Returns false if the input has ended with none.
    fn decode(&mut self) -> Result<bool, Error> {
        let (mut documents, mut bytes) = (0, 0);
        while documents < BATCH_DOCUMENTS && bytes < BATCH_BSON_BYTES && !self.decoder.is_full() {
            match &mut self.chunk {
                Some((chunk, at)) if *at < chunk.len() => {
                    let document = chunk.document(*at)?;
                    self.decoder.push(document).map_err(|problem| self.feed.input.error(chunk, *at, &problem))?;
                    self.spending.documents += 1;
                    if let faults @ [_, ..] = self.decoder.faults() {
                        self.spending.spend(|| self.feed.input.error(chunk, *at, &faults[0].to_string()).to_string());
                        self.record
                            .iter_mut()
                            .try_for_each(|record| record.add(&self.feed.input, chunk, *at, faults))?;
                        self.spending.check(false)?;
                    }
                    (*at, documents, bytes) = (*at + 1, documents + 1, bytes + document.as_bytes().len());
                }
                // A reply is a batch, and does not wait for the next.
                _ if documents > 0 && matches!(self.feed.input, Input::Server(..)) => break,
                used => match self.feed.next(used.take().map(|(chunk, _)| chunk.into_room()).unwrap_or_default())? {
                    Next::Chunk(chunk) => *used = Some((chunk, 0)),
                    Next::NotYet => break,
                    Next::End => return Ok(documents > 0),
                },
            }
        }
        Ok(true)
    }
}

impl Reader for Documents {
    fn columns(&self) -> Columns {
        Columns(self.decoder.schema())
    }

    fn read(&mut self) -> Result<Option<Batch>, Error> {
        if let Some(path) = self.record_path.take() {
            self.record = Some(Record::open(&path)?);
        }
        if self.decode()? {
            return Ok(Some(Batch(self.decoder.finish()?)));
        }
        if let Some(supervisor) = self.supervisor.take() {
            self.spending.conclude(&supervisor)?;
            self.decoder.losses().report(&supervisor)?;
            self.feed.input.deliveries().into_iter().for_each(marks::deliver);
        }
        Ok(None)
    }

    fn counts(&self) -> BTreeMap<String, u64> {
        let counts = self.decoder.counts().chain([("resumed_reads", self.feed.input.resumptions())]);
        counts.filter(|(_, count)| *count > 0).map(|(name, count)| (name.to_owned(), count)).collect()
    }

    fn tally(&self) -> Result<Tally, Error> {
        let tally = (self.decoder.losses(), &self.spending, self.feed.input.deliveries());
        serde_json::to_vec(&tally).map(Tally).map_err(Error::failed)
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
    Documents::open(settings, None, Handle::new(Unsupervised))?.read().map(drop)
}
