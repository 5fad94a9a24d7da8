//! The option `bad_values_file`: one line of JSON for each bad value.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use twox_hash::XxHash64;
use unmoor_records::Error;

use crate::feed::{Chunk, Input};
use crate::value::{Fault, text};

/// What the readers of one job need to share the file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    /// Tells this run's lines from those of others.
    name: String,
    /// The file's length when the run began.
    start: u64,
    /// Whether an earlier attempt at this reader's split may have written some of its lines.
    pub is_repeat: bool,
}

pub struct Record {
    path: PathBuf,
    file: File,
    run: String,
    /// For a repeat: the hashes of the lines that the run has written, and how often it has each.
    written: HashMap<u64, u64>,
}

impl Run {
    pub fn begin(path: Option<&Path>) -> Self {
        let file = path.and_then(|path| path.metadata().ok());
        Self {
            name: format!("{:.3}", jiff::Timestamp::now()),
            start: file.map_or(0, |file| file.len()),
            is_repeat: false,
        }
    }
}

impl Record {
    pub fn open(path: &Path, run: &Run) -> Result<Self, Error> {
        let failed = |error| cannot_write(path, error);
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(failed)?;
        }
        let file = File::options().create(true).append(true).open(path).map_err(failed)?;
        let mut record = Self {
            path: path.to_owned(),
            file,
            run: run.name.clone(),
            written: HashMap::new(),
        };
        if run.is_repeat && path.is_file() {
            record.recall(run.start).map_err(failed)?;
        }
        Ok(record)
    }

    /// Writes the `faults` of the document `at` that place in `chunk`. It is one write, so jobs may share the file.
    pub fn add(&mut self, input: &Input, chunk: &Chunk, at: usize, faults: &[Fault]) -> Result<(), Error> {
        let id = chunk.id(at).and_then(text::json);
        let mut lines = String::new();
        let place = input.place(chunk, at);
        for fault in faults {
            let Fault::BadValue { path, problem } = fault else {
                continue;
            };
            let line = json!({ "_id": id, "field": path.join("."), "reason": problem, "in": place, "run": self.run });
            let line = line.to_string();
            match self.written.get_mut(&hash(line.as_bytes())) {
                Some(count @ 1..) => *count -= 1,
                _ => lines.extend([&line, "\n"]),
            }
        }
        self.file
            .write_all(lines.as_bytes())
            .map_err(|error| cannot_write(&self.path, error))
    }

    /// Reads the lines from `start` on, so that none is written twice.
    fn recall(&mut self, start: u64) -> io::Result<()> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(start))?;
        for line in BufReader::new(file).split(b'\n') {
            *self.written.entry(hash(&line?)).or_default() += 1;
        }
        Ok(())
    }
}

fn hash(line: &[u8]) -> u64 {
    XxHash64::oneshot(0, line)
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::failed(format!(
        "cannot write the `bad_values_file` {}: {error}",
        path.display()
    ))
}
