//! The option `bad_values_file`: one line of JSON for each bad value.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use unmoor_records::Error;

use crate::feed::{Chunk, Input};
use crate::value::{Fault, text};

pub struct Record {
    path: PathBuf,
    file: File,
    /// Tells this run's lines from those that were there.
    run: String,
}

impl Record {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let failed = |error| cannot_write(path, error);
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder).map_err(failed)?;
        }
        let file = File::options().create(true).append(true).open(path).map_err(failed)?;
        Ok(Self {
            path: path.to_owned(),
            file,
            run: format!("{:.3}", jiff::Timestamp::now()),
        })
    }

    /// Writes the `faults` of the document `at` that place in `chunk`. It is one write, so jobs may share the file.
    pub fn add(&mut self, input: &Input, chunk: &Chunk, at: usize, faults: &[Fault]) -> Result<(), Error> {
        let id = chunk.id(at).and_then(text::json);
        let mut lines = String::new();
        let place = input.place(chunk, at);
        for fault in faults {
            if let Fault::BadValue { path, problem } = fault {
                let line =
                    json!({ "_id": id, "field": path.join("."), "reason": problem, "in": place, "run": self.run });
                lines += &format!("{line}\n");
            }
        }
        self.file
            .write_all(lines.as_bytes())
            .map_err(|error| cannot_write(&self.path, error))
    }
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::failed(format!(
        "cannot write the `bad_values_file` {}: {error}",
        path.display()
    ))
}
