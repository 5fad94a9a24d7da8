//! A file of documents, or a range of one, whatever it is called and however it is packed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::Sender;
use unmoor_records::Error;

use super::archive::{self, Archive, Member, Selection};
use super::chunk::{Framer, Message, Place};
use super::dump::Dump;
use super::export::{Export, lines};

pub const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Section {
    pub path: PathBuf,
    /// The file's format and the range of bytes to read, or `None` to read the whole file.
    pub range: Option<(Format, Range<u64>)>,
    /// What to read of an archive.
    pub selection: Selection,
    /// The lines of the file before the range, once a message has needed them.
    pub counted_lines: OnceLock<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Dump,
    Export,
}

type Bytes = Box<dyn BufRead + Send + Sync>;

impl Section {
    pub fn whole(path: PathBuf) -> Self {
        Self {
            path,
            range: None,
            selection: Selection::default(),
            counted_lines: OnceLock::new(),
        }
    }

    /// Whether the file can be read only once.
    pub fn is_pipe(&self) -> bool {
        self.path.metadata().is_ok_and(|file| !file.is_file())
    }

    /// The format of a regular file whose bytes are its documents' own: neither gzipped, nor UTF-16, nor an archive.
    pub fn bare_format(&self) -> Option<Format> {
        let mut input = BufReader::new(File::open(&self.path).ok()?);
        let head = input.fill_buf().ok().filter(|head| !self.is_gzip(head))?;
        let format = self.format(head);
        let is_bare = !head.starts_with(&archive::MAGIC) && (format == Format::Dump || !is_utf16(head));
        is_bare.then_some(format)
    }

    /// The collections of a regular file, or `None` if it is no archive.
    pub fn members(&self) -> Result<Option<Vec<Member>>, Error> {
        let read = || {
            let mut input = self.unpack(None)?;
            if !input.fill_buf()?.starts_with(&archive::MAGIC) {
                return Ok(None);
            }
            archive::members(&mut Dump::new(input))
                .map(Some)
                .map_err(io::Error::other)
        };
        read().map_err(|error: io::Error| self.error(None, error))
    }

    /// The file as one value of JSON.
    pub fn json(&self) -> io::Result<serde_json::Value> {
        Ok(serde_json::from_reader(self.unpack(None)?)?)
    }

    /// About how many documents a regular file has, going by its start. `None` if that cannot tell.
    pub fn estimate(&self) -> Option<u64> {
        const SAMPLE_BYTES: u64 = 256 << 10;
        let length = self.path.metadata().ok()?.len();
        let start = Self {
            range: Some((self.bare_format()?, 0..SAMPLE_BYTES)),
            ..self.clone()
        };
        let mut framer = start.open(None).ok()?;
        let mut count = 0;
        while let Ok(Some(_)) = framer.next(&mut Vec::new()) {
            count += 1;
        }
        (count > 0).then(|| count * length.max(SAMPLE_BYTES) / SAMPLE_BYTES)
    }

    /// Opens the section for reading documents. With a `job`, the file is not waited for once that job has ended.
    pub fn open(&self, job: Option<&Sender<Message>>) -> io::Result<Box<dyn Framer>> {
        let (format, input): (_, Bytes) = match &self.range {
            Some((format, range)) => (*format, Box::new(read_range(&self.path, range.clone())?)),
            None => {
                let mut input = self.unpack(job)?;
                if input.fill_buf()?.starts_with(&archive::MAGIC) {
                    return Ok(Box::new(
                        Archive::open(input, &self.selection, self.is_pipe()).map_err(io::Error::other)?,
                    ));
                }
                (self.format(input.fill_buf()?), input)
            }
        };
        if self.selection != Selection::default() {
            return Err(io::Error::other(
                "it is no archive of mongodump's, so `database` and `collection` cannot apply to it",
            ));
        }
        if format == Format::Dump {
            return Ok(Box::new(Dump::new(input)));
        }
        // PowerShell's `>` writes UTF-16. Other bytes pass as they are, so that bad ones are reported.
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(input);
        let section = self.clone();
        Ok(Box::new(
            Export::new(text, BUFFER_BYTES).after(move || section.lines_before()),
        ))
    }

    /// Says where in the whole file `problem` is.
    pub fn error(&self, place: Option<Place>, problem: impl std::fmt::Display) -> Error {
        Error::failed(format!("{}: {problem}", self.name(place)))
    }

    pub fn name(&self, place: Option<Place>) -> String {
        let path = self.path.display();
        match place {
            None => path.to_string(),
            Some(Place::Line(line)) => format!("{path}, {}", Place::Line(self.lines_before() + line)),
            Some(Place::Offset(offset)) => format!("{path}, {}", Place::Offset(self.start() + offset)),
        }
    }

    fn start(&self) -> u64 {
        self.range.as_ref().map_or(0, |(_, range)| range.start)
    }

    fn lines_before(&self) -> u64 {
        // A whole file's count must stay empty, since its ranges are made from it.
        if self.start() == 0 {
            return 0;
        }
        *self.counted_lines.get_or_init(|| {
            let mut count = 0;
            if let Ok(mut before) = read_range(&self.path, 0..self.start()) {
                while let Ok(text @ [_, ..]) = before.fill_buf() {
                    let length = text.len();
                    count += lines(text);
                    before.consume(length);
                }
            }
            count
        })
    }

    fn unpack(&self, job: Option<&Sender<Message>>) -> io::Result<Bytes> {
        if self.path.is_dir() {
            return Err(io::Error::other(
                "it is a folder; name one collection's .bson or .json file, or give a pattern in `collections`",
            ));
        }
        // A named pipe would otherwise not open before it has a writer.
        let file = File::options()
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits().cast_signed())
            .open(&self.path)?;
        rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
        let mut input = match job {
            Some(job) => buffered(Abandonable { file, job: job.clone() }),
            None => buffered(file),
        };
        Ok(if self.is_gzip(input.fill_buf()?) {
            buffered(MultiGzDecoder::new(input))
        } else {
            input
        })
    }

    fn file_name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
    }

    fn is_gzip(&self, head: &[u8]) -> bool {
        // A dump whose first document has 559,903 bytes starts as gzip does.
        matches!(head, [0x1f, 0x8b, 8, flags, ..] if *flags != 0 || !self.file_name().ends_with(".bson"))
    }

    fn format(&self, head: &[u8]) -> Format {
        match (head, self.file_name().trim_end_matches(".gz").rsplit('.').next()) {
            (_, Some("bson")) => Format::Dump,
            (_, Some("json" | "jsonl" | "ndjson")) => Format::Export,
            // The top byte of a document's length, which no text has.
            ([_, _, _, 0 | 1, ..], _) if !is_utf16(head) => Format::Dump,
            _ => Format::Export,
        }
    }
}

fn is_utf16(head: &[u8]) -> bool {
    matches!(head, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}

fn buffered(input: impl Read + Send + Sync + 'static) -> Bytes {
    Box::new(BufReader::with_capacity(BUFFER_BYTES, input))
}

pub fn read_range(path: &Path, range: Range<u64>) -> io::Result<BufReader<io::Take<File>>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(range.start))?;
    Ok(BufReader::with_capacity(
        BUFFER_BYTES,
        file.take(range.end.saturating_sub(range.start)),
    ))
}

/// A file that is not waited for once the job has ended, as a quiet pipe would be for ever.
struct Abandonable {
    file: File,
    job: Sender<Message>,
}

impl Read for Abandonable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const TICK: Timespec = Timespec {
            tv_sec: 0,
            tv_nsec: 100_000_000,
        };
        while !self.job.is_closed() {
            if rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&TICK)))? > 0 {
                return self.file.read(buffer);
            }
        }
        Err(io::Error::other("the job has ended"))
    }
}
