//! What a source keeps beside its marks: one file for each name, swapped by the commit that has the rows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use unmoor_hadoop_services::FileSystem;
use unmoor_records::{Error, LoadedRows, Mark, Shelf, Supervisor};

use crate::parquet::Found;
use crate::table::folder::Folder;
use crate::write::files::NewFiles;

/// The shelf of one name in a table's folder. Its clones share what was put.
#[derive(Clone)]
pub struct FolderShelf {
    pub table: Folder,
    pub folder: String,
    /// The file that has each name's bytes, as of the last commit.
    pub committed: BTreeMap<String, String>,
    pub marks: Vec<Mark>,
    /// The partitions of the load that each mark ends.
    pub partitions: Vec<BTreeSet<String>>,
    pub other_marks: Vec<Mark>,
    pub pending: Arc<Mutex<Pending>>,
}

/// What this job has put. It waits in a nameless file, since a dry run must write nothing to the table.
#[derive(Default)]
pub struct Pending {
    spool: Option<File>,
    places: BTreeMap<String, Range<u64>>,
}

impl FolderShelf {
    /// Stages what was put, and returns each name's new file.
    pub fn stage(&self, to: &NewFiles) -> Result<BTreeMap<String, String>, Error> {
        let pending = self.pending();
        let stage = |(name, place): (&String, &Range<u64>)| Ok((name.clone(), to.write("bin", &pending.read(place)?)?));
        pending.places.iter().map(stage).collect()
    }

    fn rows_in(&self, partition: &str) -> Result<u64, Error> {
        self.table.supervisor.go_on()?;
        let folder = format!("{}/{partition}", self.table.path);
        let folder = folder.trim_end_matches('/');
        let mut rows = 0;
        for file in self
            .table
            .files
            .list(folder)?
            .iter()
            .filter(|entry| !entry.is_folder && entry.is_visible())
        {
            rows += Found::read(&self.table.files, &format!("{folder}/{}", file.name))?.map_or(0, |found| found.rows);
        }
        Ok(rows)
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pending {
    fn read(&self, place: &Range<u64>) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        if let Some(spool) = &self.spool {
            spool.read_exact_at(&mut bytes, place.start).map_err(cannot_spool)?;
        }
        Ok(bytes)
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let spool = self.spool.take().map_or_else(tempfile::tempfile, Ok)?;
        let spool = self.spool.insert(spool);
        let start = spool.seek(SeekFrom::End(0))?;
        spool.write_all(bytes)?;
        Ok(start..start + bytes.len() as u64)
    }
}

impl Shelf for FolderShelf {
    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let pending = self.pending();
        if let Some(place) = pending.places.get(name) {
            return pending.read(place).map(Some);
        }
        let Some(file) = self.committed.get(name) else {
            return Ok(None);
        };
        let path = format!("{}/{file}", self.folder);
        match self.table.files.read(&path, u64::MAX) {
            Err(_) if self.table.files.status(&path)?.is_none() => Err(Error::failed(format!(
                "{path} has gone, most likely since another run has loaded rows while this one ran: the next goes on from there"
            ))),
            bytes => bytes.map(Some),
        }
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let mut pending = self.pending();
        let place = pending.append(bytes).map_err(cannot_spool)?;
        pending.places.insert(name.to_owned(), place);
        Ok(())
    }

    fn marks(&self) -> Vec<Mark> {
        self.marks.clone()
    }

    fn rows(&self) -> Result<Vec<Option<LoadedRows>>, Error> {
        let loads = self.partitions.iter().enumerate();
        let last_loads: BTreeMap<_, _> = loads
            .flat_map(|(at, names)| names.iter().map(move |name| (name, at)))
            .collect();
        let mut rows = LoadedRows::default();
        let mut shared_until = 0;
        let mut all = Vec::new();
        for (at, names) in self.partitions.iter().enumerate() {
            for name in names {
                shared_until = shared_until.max(last_loads[name]);
                if last_loads[name] == at {
                    let count = self.rows_in(name)?;
                    rows.count += count;
                    rows.is_partial |= count == 0;
                }
            }
            all.push((shared_until <= at).then(|| std::mem::take(&mut rows)));
        }
        Ok(all)
    }

    fn other_marks(&self) -> Vec<Mark> {
        self.other_marks.clone()
    }
}

fn cannot_spool(error: io::Error) -> Error {
    Error::failed(format!(
        "cannot keep the source's roster in {}: {error}",
        std::env::temp_dir().display()
    ))
}
