//! Reads the documents that columns are inferred from, and keeps them to be decoded.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

use crate::decode::Inference;
use crate::feed::{Chunk, Feed, Format, Input, Next, Spool};
use crate::marks::{Share, Sieve};
use crate::value::ByteOrder;

/// The size at which a sample of a given number of documents ends early.
const MAX_SAMPLE_BYTES: u64 = 256 << 20;

/// The most of a sample that stays in memory. More is put in a temporary file, or read again.
const MAX_KEPT_BYTES: u64 = 20 << 20;

/// Asking whether to go on can be a call to another process, and chunks come far more often than this.
const BETWEEN_QUESTIONS: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sample {
    First(u64),
    All,
}

/// Passes the number of documents that are sampled on to the job.
pub struct Sampling<'a> {
    supervisor: &'a Handle<dyn Supervisor>,
    documents: AtomicU64,
}

impl<'a> Sampling<'a> {
    pub fn new(supervisor: &'a Handle<dyn Supervisor>) -> Self {
        let documents = AtomicU64::new(0);
        Self { supervisor, documents }
    }

    pub fn go_on_after(&self, documents: u64) -> Result<(), Error> {
        self.documents.fetch_add(documents, Ordering::Relaxed);
        self.supervisor.go_on_after(documents)
    }

    /// A sample of all documents has counted them.
    pub fn finish(self, sample: Sample) {
        if sample == Sample::All {
            self.supervisor.expect_rows(self.documents.into_inner());
        }
    }
}

impl Sample {
    /// The default sample. What it lacks would be lost to a table that `grows`, or left behind a mark.
    pub fn usual(input: &Input, grows: bool) -> Self {
        match input {
            Input::Files(_) if !input.is_pipe() => Self::All,
            Input::Server(collection, _) if grows || collection.is_incremental() => Self::All,
            _ => Self::First(10_000),
        }
    }
}

/// How much of a sample is kept for its replay.
#[derive(Clone, Copy)]
pub enum Keep {
    Nothing,
    /// One in so many parts of the memory and the disk that are for samples.
    Share(u64),
}

/// An input's documents, first those that have been taken from it for the sample.
pub struct Replay {
    pub input: Input,
    legacy_uuid: Option<ByteOrder>,
    /// For the input of a sweep.
    share: Option<Share>,
    kept: VecDeque<Chunk>,
    spool: Option<Spool>,
    /// The pass over the input. It starts when it is first needed, so that no cursor waits for its reader.
    pass: Option<Pass>,
}

struct Pass {
    feed: Feed,
    sieve: Option<Sieve>,
}

impl Replay {
    pub fn new(input: Input, legacy_uuid: Option<ByteOrder>, share: Option<Share>) -> Self {
        Self {
            input,
            legacy_uuid,
            share,
            kept: VecDeque::new(),
            spool: None,
            pass: None,
        }
    }

    /// Whether the replay goes on with a pass that has begun, and so will not open its input afresh.
    pub fn has_begun(&self) -> bool {
        self.pass.is_some()
    }

    /// The next chunk, from the sample first and then from the input. `room` is memory that the chunk may reuse.
    pub fn next(&mut self, room: Vec<u8>) -> Result<Next, Error> {
        if let Some(chunk) = self.kept.pop_front() {
            return Ok(Next::Chunk(chunk));
        }
        self.spool.take_if(|spool| spool.is_empty());
        if let Some(spool) = &mut self.spool {
            return Ok(spool.pop(room).map_err(cannot_spool)?.map_or(Next::NotYet, Next::Chunk));
        }
        let next = self.read(room)?;
        if let (Next::End, Some(pass)) = (&next, &mut self.pass)
            && let Some(sieve) = pass.sieve.take()
        {
            sieve.finish();
        }
        Ok(next)
    }

    /// Reads the `sample` into `inference`. Afterwards the replay yields every document, from the first.
    pub fn infer(
        &mut self,
        mut inference: Inference,
        sample: Sample,
        keep: Keep,
        go_on_after: &dyn Fn(u64) -> Result<(), Error>,
    ) -> Result<Inference, Error> {
        let (mut left, max_bytes) = match sample {
            Sample::First(count) => (count as usize, MAX_SAMPLE_BYTES),
            Sample::All => (usize::MAX, u64::MAX),
        };
        let share = |bytes: u64| {
            if let Keep::Share(sharers) = keep {
                bytes / sharers
            } else {
                0
            }
        };
        let is_pipe = self.input.is_pipe();
        let is_slow = !is_pipe && self.is_slow();
        // The disk is asked each time, since other jobs fill it too.
        let may_spool = |bytes| is_pipe || (is_slow && bytes <= share(Spool::spare_bytes()));
        let mut bytes = 0;
        let mut room = Vec::new();
        let mut has_all = true;
        let mut unreported = 0;
        let mut next_question = Instant::now();
        while left > 0 && bytes <= max_bytes {
            if Instant::now() >= next_question {
                go_on_after(std::mem::take(&mut unreported))?;
                next_question = Instant::now() + BETWEEN_QUESTIONS;
            }
            let chunk = match self.read(std::mem::take(&mut room))? {
                Next::Chunk(chunk) => chunk,
                Next::NotYet => continue,
                Next::End => break,
            };
            for at in 0..chunk.len().min(left) {
                inference
                    .add(chunk.document(at)?)
                    .map_err(|problem| self.input.error(&chunk, at, &problem))?;
                left -= 1;
                unreported += 1;
            }
            bytes += chunk.bytes().len() as u64;
            if bytes <= share(MAX_KEPT_BYTES) {
                self.kept.push_back(chunk);
                continue;
            }
            has_all = match (has_all && may_spool(bytes)).then(|| self.spool(&chunk)) {
                Some(Err(error)) if is_pipe => return Err(cannot_spool(error)),
                spooled => matches!(spooled, Some(Ok(()))),
            };
            if !has_all {
                (self.kept, self.spool) = Default::default();
            }
            room = chunk.into_room();
        }
        go_on_after(unreported)?;
        if !has_all {
            self.pass = None;
        }
        Ok(inference)
    }

    /// Whether the input is slower to read again than a spool. Only a dump that is not packed is not.
    fn is_slow(&self) -> bool {
        match &self.input {
            Input::Files(sections) => sections
                .iter()
                .any(|section| section.bare_format() != Some(Format::Dump)),
            Input::Server(..) => true,
        }
    }

    fn read(&mut self, room: Vec<u8>) -> Result<Next, Error> {
        let pass = self.pass.take().map_or_else(|| self.start(), Ok)?;
        let Pass { feed, sieve } = self.pass.insert(pass);
        let mut chunk = match feed.next(room)? {
            Next::Chunk(chunk) => chunk,
            other => return Ok(other),
        };
        // The sieve has to see each `_id` as the server has it.
        if let (Some(sieve), Input::Server(collection, _)) = (sieve, &self.input) {
            sieve.sift(&mut chunk).map_err(|error| collection.name_in(error))?;
        }
        if chunk.is_empty() {
            return Ok(Next::NotYet);
        }
        Ok(Next::Chunk(match self.legacy_uuid {
            Some(order) => order.standardise(chunk),
            None => chunk,
        }))
    }

    fn start(&self) -> Result<Pass, Error> {
        Ok(Pass {
            sieve: self.share.map(Sieve::new).transpose()?,
            feed: Feed::start(&self.input)?,
        })
    }

    fn spool(&mut self, chunk: &Chunk) -> io::Result<()> {
        let spool = self.spool.take().map_or_else(Spool::new, Ok)?;
        self.spool.insert(spool).push(chunk)
    }
}

fn cannot_spool(error: io::Error) -> Error {
    Error::failed(format!(
        "cannot keep the sample in {}: {error}",
        std::env::temp_dir().display()
    ))
}
