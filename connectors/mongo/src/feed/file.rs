//! Opens a file of documents, whatever it is called and however it is packed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use bson::RawDocument;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use tokio::sync::mpsc::Sender;
use unmoor_records::Error;

use super::chunk::{Chunk, Framer, Message};
use super::dump::Dump;
use super::export::Export;

const BUFFER_BYTES: usize = 64 << 10;

pub fn read(path: &Path, sender: &Sender<Message>) -> Result<(), Error> {
    let name = path.display();
    let mut framer = open(path, sender).map_err(|error| Error::failed(format!("{name}: {error}")))?;
    loop {
        let chunk = Chunk::gather(&mut *framer)
            .map_err(|(place, problem)| Error::failed(format!("{name}, {place}: {problem}")))?;
        if chunk.documents(0).next().transpose()?.is_some_and(|(first, _)| is_bucket(first)) {
            return Err(Error::failed(format!(
                "{name}: it holds the packed buckets of a time-series collection, and not its measurements: \
                 read the collection from the server, with `uri`, or export it with mongoexport"
            )));
        }
        if chunk.is_empty() || sender.blocking_send(Ok(Some(chunk))).is_err() {
            return Ok(());
        }
    }
}

/// By its shape, since from MongoDB 8.3 on the file's name does not say.
fn is_bucket(document: &RawDocument) -> bool {
    let is_control = |control: &RawDocument| {
        control.get_i32("version").is_ok() && ["min", "max"].iter().all(|bound| control.get_document(bound).is_ok())
    };
    document.get_document("control").is_ok_and(is_control)
        && document.get_document("data").is_ok()
        && document
            .iter_elements()
            .flatten()
            .all(|field| ["_id", "control", "meta", "data"].contains(&field.key().as_str()))
}

/// A file that is not waited for once the job has ended, as a quiet pipe would be for ever.
struct Abandonable {
    file: File,
    job: Sender<Message>,
}

impl Read for Abandonable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
        while !self.job.is_closed() {
            if rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&TICK)))? > 0 {
                return self.file.read(buffer);
            }
        }
        Err(io::Error::other("the job has ended"))
    }
}

fn open(path: &Path, job: &Sender<Message>) -> io::Result<Box<dyn Framer>> {
    if path.is_dir() {
        return Err(io::Error::other("it is a folder; name one collection's .bson or .json file"));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    // A named pipe would otherwise not open before it has a writer.
    let file = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path)?;
    rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
    let file = Abandonable { file, job: job.clone() };
    let mut input: Box<dyn BufRead> = Box::new(BufReader::with_capacity(BUFFER_BYTES, file));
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
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    Ok(Box::new(Export::new(text, BUFFER_BYTES)))
}
