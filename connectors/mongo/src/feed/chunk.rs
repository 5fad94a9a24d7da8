//! Some documents in one buffer, as they pass from a feed to the decoder.

use std::borrow::Cow;
use std::ops::Range;

use bson::RawDocument;
use mongodb::raw_batch_cursor::RawBatch;
use unmoor_records::Error;

use crate::value::{Value, elements, fingerprint};

/// The size of a file's chunk: so small that it is still in the processor's cache when it is decoded.
const CHUNK_BYTES: usize = 128 << 10;

/// A chunk, an error, or `None` for the end. A producer that just stops, as after a panic, has not read everything.
pub type Message = Result<Option<Chunk>, Error>;

/// Where in a section of a file a document starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Line(u64),
    Offset(u64),
}

/// Splits a file into documents.
pub trait Framer: Send + Sync {
    /// Appends the next document to `bson` and says where it was, or returns `None` at the end.
    fn next(&mut self, bson: &mut Vec<u8>) -> Result<Option<Place>, (Place, String)>;

    /// Appends any sound documents that are at hand already, in one step, and notes the range and the place of each.
    fn next_at_hand(
        &mut self,
        _bson: &mut Vec<u8>,
        _ranges: &mut Vec<Range<usize>>,
        _places: &mut Vec<Place>,
    ) -> Result<(), (Place, String)> {
        Ok(())
    }
}

pub struct Chunk {
    buffer: Buffer,
    ranges: Vec<Range<usize>>,
    /// For documents from a file: the number of its section, and where in that each was.
    pub section: usize,
    pub places: Vec<Place>,
}

enum Buffer {
    Reply(RawBatch),
    Own(Vec<u8>),
}

impl Chunk {
    /// The next documents of a file, in the room that `bytes` has. It is empty at the end.
    pub fn gather(framer: &mut dyn Framer, section: usize, mut bytes: Vec<u8>) -> Result<Self, (Place, String)> {
        let mut ranges = Vec::new();
        let mut places = Vec::new();
        bytes.clear();
        while let start @ ..CHUNK_BYTES = bytes.len()
            && let Some(place) = framer.next(&mut bytes)?
        {
            ranges.push(start..bytes.len());
            places.push(place);
            framer.next_at_hand(&mut bytes, &mut ranges, &mut places)?;
        }
        Ok(Self {
            buffer: Buffer::Own(bytes),
            ranges,
            section,
            places,
        })
    }

    /// A chunk whose `bytes` are whole documents. Those of a file each have one of `places`.
    pub fn of_file(bytes: Vec<u8>, section: usize, places: Vec<Place>) -> Self {
        let mut ranges = Vec::with_capacity(places.len());
        let mut start = 0;
        while let Some(length) = bytes[start..].first_chunk() {
            let end = start + u32::from_le_bytes(*length) as usize;
            ranges.push(start..end);
            start = end;
        }
        Self {
            buffer: Buffer::Own(bytes),
            ranges,
            section,
            places,
        }
    }

    pub fn of_reply(reply: RawBatch) -> Result<Self, Error> {
        let base = reply.as_raw_document().as_bytes().as_ptr().addr();
        let mut ranges = Vec::new();
        for item in reply.doc_slices().map_err(Error::failed)? {
            let document = item.map_err(Error::failed)?.as_document();
            let bytes = document
                .ok_or_else(|| Error::failed("the server sent something other than a document"))?
                .as_bytes();
            let start = bytes.as_ptr().addr() - base;
            ranges.push(start..start + bytes.len());
        }
        Ok(Self {
            buffer: Buffer::Reply(reply),
            ranges,
            section: 0,
            places: Vec::new(),
        })
    }

    /// Gives up the chunk's memory for the next chunk, which then needs no new pages.
    pub fn into_room(self) -> Vec<u8> {
        match self.buffer {
            Buffer::Reply(_) => Vec::new(),
            Buffer::Own(bytes) => bytes,
        }
    }

    /// The chunk after an `edit` of its [`bytes`](Self::bytes) that moves nothing.
    pub fn edited(self, edit: impl FnOnce(&mut [u8])) -> Self {
        let mut bytes = match self.buffer {
            Buffer::Reply(reply) => reply.as_raw_document().as_bytes().to_vec(),
            Buffer::Own(bytes) => bytes,
        };
        edit(&mut bytes);
        Self {
            buffer: Buffer::Own(bytes),
            ..self
        }
    }

    /// A reply's documents before `at`, and a copy of the rest.
    pub fn split_at(mut self, at: usize) -> (Self, Self) {
        let rest = self
            .ranges
            .split_off(at)
            .into_iter()
            .flat_map(|range| &self.bytes()[range])
            .copied()
            .collect();
        (self, Self::of_file(rest, 0, Vec::new()))
    }

    /// Keeps those of a reply's documents whose [`comparable_id`](Self::comparable_id) passes.
    pub fn retain(&mut self, mut passes: impl FnMut(u64) -> bool) {
        let kept = (0..self.len()).filter(|&at| self.comparable_id(at).is_none_or(&mut passes));
        self.ranges = kept.map(|at| self.ranges[at].clone()).collect();
    }

    /// Keeps those of a reply's documents that pass.
    pub fn try_retain(&mut self, mut passes: impl FnMut(&RawDocument) -> Result<bool, Error>) -> Result<(), Error> {
        let mut kept = 0;
        for at in 0..self.len() {
            if passes(self.document(at)?)? {
                self.ranges.swap(kept, at);
                kept += 1;
            }
        }
        self.ranges.truncate(kept);
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.buffer {
            Buffer::Reply(reply) => reply.as_raw_document().as_bytes(),
            Buffer::Own(bytes) => bytes,
        }
    }

    /// Its documents one after another, without what a reply has around them.
    pub fn joined(&self) -> Cow<'_, [u8]> {
        let length: usize = self.ranges.iter().map(Range::len).sum();
        if length == self.bytes().len() {
            return self.bytes().into();
        }
        let mut joined = Vec::with_capacity(length);
        for range in &self.ranges {
            joined.extend_from_slice(&self.bytes()[range.clone()]);
        }
        joined.into()
    }

    pub fn len(&self) -> usize {
        self.ranges.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    #[inline]
    pub fn document(&self, at: usize) -> Result<&RawDocument, Error> {
        RawDocument::from_bytes(&self.bytes()[self.ranges[at].clone()]).map_err(Error::failed)
    }

    pub fn id(&self, at: usize) -> Option<Value<'_>> {
        elements(self.document(at).ok()?)
            .flatten()
            .find(|(key, _)| *key == "_id")
            .map(|(_, id)| id)
    }

    /// A fingerprint of a document's `_id`, which is equal for ids that the server takes for equal.
    pub fn comparable_id(&self, at: usize) -> Option<u64> {
        self.document(at).ok()?.get("_id").ok()?.map(fingerprint)
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Offset(offset) => write!(f, "offset {offset}"),
        }
    }
}
