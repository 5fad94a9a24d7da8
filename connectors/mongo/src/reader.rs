//! Joins a feed to a decoder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use unmoor_records::{Batch, Columns, Error, Reader, Tally};

use crate::bad_values::{Record, Run, Spending};
use crate::conclusion::TallyData;
use crate::decode::{ColumnSpec, Decoder};
use crate::feed::{Chunk, Input, Next};
use crate::sample::Replay;
use crate::settings::Handling;

const BATCH_DOCUMENTS: usize = 8192;
const BATCH_BSON_BYTES: usize = 4 << 20;

pub struct Documents {
    feed: Replay,
    /// The last chunk, and how many of its documents have been decoded.
    chunk: Option<(Chunk, usize)>,
    decoder: Decoder,
    spending: Spending,
    /// The file for bad values. It is opened at the first read, which a dry run does not make.
    record_path: Option<PathBuf>,
    record: Option<Record>,
    run: Run,
}

impl Documents {
    pub fn new(
        feed: Replay,
        columns: Vec<ColumnSpec>,
        Handling {
            on_bad_value,
            budget,
            record,
            zone,
            ..
        }: Handling,
        run: Run,
    ) -> Self {
        let decoder = Decoder::new(columns, on_bad_value, zone);
        let spending = Spending::new(budget, on_bad_value, record.as_deref());
        Self {
            feed,
            chunk: None,
            decoder,
            spending,
            record_path: record,
            record: None,
            run,
        }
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
        let mut documents = 0;
        let mut bytes = 0;
        while documents < BATCH_DOCUMENTS && bytes < BATCH_BSON_BYTES && !self.decoder.is_full() {
            match &mut self.chunk {
                Some((chunk, at)) if *at < chunk.len() => {
                    let document = chunk.document(*at)?;
                    self.decoder
                        .push(document)
                        .map_err(|problem| self.feed.input.error(chunk, *at, &problem))?;
                    self.spending.documents += 1;
                    if let faults @ [_, ..] = self.decoder.faults() {
                        self.spending
                            .spend(|| self.feed.input.error(chunk, *at, &faults[0].to_string()).to_string());
                        if let Some(record) = &mut self.record {
                            record.add(&self.feed.input, chunk, *at, faults)?;
                        }
                        self.spending.check(false)?;
                    }
                    bytes += document.as_bytes().len();
                    documents += 1;
                    *at += 1;
                }
                // A reply is a batch, and does not wait for the next.
                _ if documents > 0 && matches!(self.feed.input, Input::Server(..)) => break,
                used => match self
                    .feed
                    .next(used.take().map(|(chunk, _)| chunk.into_room()).unwrap_or_default())?
                {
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
            self.record = Some(Record::open(&path, &self.run)?);
        }
        if self.decode()? {
            return Ok(Some(Batch(self.decoder.finish()?)));
        }
        Ok(None)
    }

    fn counts(&self) -> BTreeMap<String, u64> {
        let counts = self
            .decoder
            .counts()
            .chain([("resumed_reads", self.feed.input.resumptions())]);
        counts
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| (name.to_owned(), count))
            .collect()
    }

    fn tally(&self) -> Result<Tally, Error> {
        let deliveries = self.feed.input.deliveries();
        TallyData {
            losses: self.decoder.losses(),
            spending: self.spending.clone(),
            deliveries,
        }
        .to_tally()
    }
}
