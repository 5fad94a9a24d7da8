//! Reads the documents that columns are inferred from, and keeps them to be decoded.

use std::collections::VecDeque;
use std::io;

use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

use crate::decode::{ColumnSpec, Inference};
use crate::feed::{Chunk, Feed, Input, Next, Spool};

/// A sample of so many documents ends early at this size.
const MAX_SAMPLE_BYTES: usize = 256 << 20;

/// More than this is read again, or for a pipe put in a temporary file.
const MAX_KEPT_BYTES: usize = 20 << 20;

#[derive(Clone, Copy)]
pub enum Sample {
    First(u64),
    All,
}

/// A feed, behind what has been taken from it for the sample.
pub struct Replay {
    kept: VecDeque<Chunk>,
    spool: Option<Spool>,
    feed: Feed,
}

impl Replay {
    pub fn start(input: &Input) -> Result<Self, Error> {
        Ok(Self { kept: VecDeque::new(), spool: None, feed: Feed::start(input)? })
    }

    pub fn next(&mut self) -> Result<Next, Error> {
        if let Some(chunk) = self.kept.pop_front() {
            return Ok(Next::Chunk(chunk));
        }
        match self.spool.as_mut().map(Spool::pop).transpose().map_err(cannot_spool)?.flatten() {
            Some(chunk) => Ok(Next::Chunk(chunk)),
            None => self.feed.next(),
        }
    }

    /// Afterwards it yields every document, from the first.
    pub fn infer(
        &mut self,
        input: &Input,
        sample: Sample,
        supervisor: &Handle<dyn Supervisor>,
    ) -> Result<Vec<ColumnSpec>, Error> {
        let (mut left, max_bytes) = match sample {
            Sample::First(count) => (count, MAX_SAMPLE_BYTES),
            Sample::All => (u64::MAX, usize::MAX),
        };
        let (mut inference, mut bytes, is_pipe) = (Inference::default(), 0, input.is_pipe());
        while left > 0 && bytes <= max_bytes {
            supervisor.go_on()??;
            let chunk = match self.feed.next()? {
                Next::Chunk(chunk) => chunk,
                Next::NotYet => continue,
                Next::End => break,
            };
            for document in chunk.documents(0).take(left.try_into().unwrap_or(usize::MAX)) {
                let (document, place) = document?;
                inference.add(document).map_err(|problem| input.error(document, place, &problem))?;
                left -= 1;
            }
            bytes += chunk.bytes().len();
            match (bytes <= MAX_KEPT_BYTES, is_pipe) {
                (true, _) => self.kept.push_back(chunk),
                (false, true) => self.spool(chunk).map_err(cannot_spool)?,
                (false, false) => self.kept.clear(),
            }
        }
        if bytes > MAX_KEPT_BYTES && !is_pipe {
            *self = Self::start(input)?;
        }
        inference.warnings().iter().try_for_each(|warning| supervisor.warn(warning))?;
        Ok(inference.into_columns())
    }

    fn spool(&mut self, chunk: Chunk) -> io::Result<()> {
        let spool = self.spool.take().map_or_else(Spool::new, Ok)?;
        self.spool.insert(spool).push(chunk)
    }
}

fn cannot_spool(error: io::Error) -> Error {
    Error::failed(format!("cannot keep the sample in {}: {error}", std::env::temp_dir().display()))
}
