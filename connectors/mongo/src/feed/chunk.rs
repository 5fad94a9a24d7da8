//! Some documents in one buffer, as they pass from the runtime to the decoder.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;

use bson::RawDocument;
use mongodb::raw_batch_cursor::RawBatch;
use unmoor_records::Error;

/// The most documents in a chunk, and so the most rows in a batch.
pub const CHUNK_DOCUMENTS: usize = 8192;
const CHUNK_BYTES: usize = 4 << 20;

/// `None` marks the end. A producer that just stops, as after a panic, has not read everything.
pub type Message = Result<Option<Chunk>, Error>;

/// Where in a file a document starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Line(u64),
    Offset(u64),
}

/// Splits a file into documents.
pub trait Framer {
    /// Appends the next document to `bson` and says where it was, or returns `None` at the end.
    fn next(&mut self, bson: &mut Vec<u8>) -> Result<Option<Place>, (Place, String)>;
}

pub struct Chunk {
    buffer: Buffer,
    documents: Vec<(Range<usize>, Option<Place>)>,
}

enum Buffer {
    Reply(RawBatch),
    Own(Vec<u8>),
}

impl Chunk {
    /// The next documents of a file. It is empty at the end.
    pub fn gather(framer: &mut dyn Framer) -> Result<Self, (Place, String)> {
        let (mut bytes, mut documents) = (Vec::new(), Vec::new());
        while documents.len() < CHUNK_DOCUMENTS && bytes.len() < CHUNK_BYTES {
            let start = bytes.len();
            let Some(place) = framer.next(&mut bytes)? else { break };
            documents.push((start..bytes.len(), Some(place)));
        }
        Ok(Self { buffer: Buffer::Own(bytes), documents })
    }

    pub fn of_reply(reply: RawBatch) -> Result<Self, Error> {
        let (base, mut documents) = (reply.as_raw_document().as_bytes().as_ptr().addr(), Vec::new());
        for item in reply.doc_slices().map_err(Error::failed)? {
            let document = item.map_err(Error::failed)?.as_document();
            let bytes =
                document.ok_or_else(|| Error::failed("the server sent something other than a document"))?.as_bytes();
            let start = bytes.as_ptr().addr() - base;
            documents.push((start..start + bytes.len(), None));
        }
        Ok(Self { buffer: Buffer::Reply(reply), documents })
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.buffer {
            Buffer::Reply(reply) => reply.as_raw_document().as_bytes(),
            Buffer::Own(bytes) => bytes,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    /// Its documents, from the one at `start` on.
    pub fn documents(&self, start: usize) -> impl Iterator<Item = Result<(&RawDocument, Option<Place>), Error>> {
        self.documents[start..].iter().map(|(range, place)| {
            Ok((RawDocument::from_bytes(&self.bytes()[range.clone()]).map_err(Error::failed)?, *place))
        })
    }
}

/// Chunks that wait in a temporary file, which has no name.
pub struct Spool {
    file: File,
    /// Each with the length of its buffer, and without the buffer.
    chunks: VecDeque<(usize, Chunk)>,
    is_rewound: bool,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, chunks: VecDeque::new(), is_rewound: false })
    }

    /// Not after a `pop`.
    pub fn push(&mut self, chunk: Chunk) -> io::Result<()> {
        self.file.write_all(chunk.bytes())?;
        self.chunks.push_back((chunk.bytes().len(), Chunk { buffer: Buffer::Own(Vec::new()), ..chunk }));
        Ok(())
    }

    pub fn pop(&mut self) -> io::Result<Option<Chunk>> {
        if !std::mem::replace(&mut self.is_rewound, true) {
            self.file.rewind()?;
        }
        let Some((length, chunk)) = self.chunks.pop_front() else { return Ok(None) };
        let mut bytes = vec![0; length];
        self.file.read_exact(&mut bytes)?;
        Ok(Some(Chunk { buffer: Buffer::Own(bytes), ..chunk }))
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
