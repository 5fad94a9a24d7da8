//! Opens a file of documents, whatever it is called and however it is packed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use tokio::sync::mpsc::Sender;
use unmoor_records::Error;

use super::dump::Dump;
use super::export::Export;
use super::{CHUNK_DOCUMENTS, Chunk, Message, Place};

const CHUNK_BYTES: usize = 4 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// MongoDB's own limit, with the 16 KiB of slack that its tools allow.
pub const MAX_DOCUMENT_BYTES: usize = (16 << 20) + (16 << 10);

/// Splits a file into documents.
pub trait Framer {
    /// Appends the next document to `bson` and says where it was, or returns `None` at the end.
    fn next(&mut self, bson: &mut Vec<u8>) -> Result<Option<Place>, (Place, String)>;
}

pub fn read(path: &Path, sender: &Sender<Message>) -> Result<(), Error> {
    let mut framer = open(path).map_err(|error| Error::failed(format!("{}: {error}", path.display())))?;
    loop {
        let (mut bytes, mut documents) = (Vec::new(), Vec::new());
        while documents.len() < CHUNK_DOCUMENTS && bytes.len() < CHUNK_BYTES {
            let next = framer
                .next(&mut bytes)
                .map_err(|(place, problem)| Error::failed(format!("{}, {place}: {problem}", path.display())))?;
            let Some(place) = next else { break };
            documents.push((bytes.len(), place));
        }
        if documents.is_empty() || sender.blocking_send(Ok(Some(Chunk::File { bytes, documents }))).is_err() {
            return Ok(());
        }
    }
}

fn open(path: &Path) -> io::Result<Box<dyn Framer>> {
    if path.is_dir() {
        return Err(io::Error::other("it is a folder; name one collection's .bson or .json file"));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut input: Box<dyn BufRead> = Box::new(BufReader::with_capacity(BUFFER_BYTES, File::open(path)?));
    // A dump whose first document has 559,903 bytes starts as gzip does.
    if matches!(input.fill_buf()?, [0x1f, 0x8b, 8, flags, ..] if *flags != 0 || !name.ends_with(".bson")) {
        input = Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(input)));
    }
    let is_dump = match (input.fill_buf()?, name.trim_end_matches(".gz").rsplit('.').next()) {
        ([0x6d, 0xe2, 0x99, 0x81, ..], _) => {
            return Err(io::Error::other("it is a mongodump archive; dump without --archive, and name the .bson file"));
        }
        (_, Some("bson")) => true,
        (_, Some("json" | "jsonl" | "ndjson")) | ([0xff, 0xfe, ..] | [0xfe, 0xff, ..], _) => false,
        // The top byte of a document's length, which no text has.
        (head, _) => matches!(head, [_, _, _, 0 | 1, ..]),
    };
    if is_dump {
        return Ok(Box::new(Dump::new(input)));
    }
    // PowerShell's `>` writes UTF-16. Other bytes pass as they are, so that bad ones are reported.
    let text: Box<dyn Read> =
        Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input));
    Ok(Box::new(Export::new(BufReader::with_capacity(BUFFER_BYTES, text))))
}
