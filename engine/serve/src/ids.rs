//! The ids that a worker has accepted. They are on disk, so that a request which is sent again after a restart does not run twice.
//!
//! The file has one id on each line. When it is full it becomes `FILE.old`, and a new one starts.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// At least so many of the latest ids are known.
const IDS_IN_A_FILE: usize = 100_000;

/// The ids that this worker and its predecessors have accepted.
pub struct AcceptedIds {
    path: PathBuf,
    ids_in_a_file: usize,
    newer: HashSet<u64>,
    older: HashSet<u64>,
    hasher: RandomState,
}

impl AcceptedIds {
    /// Reads the file at `path`, and makes it if it is missing.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::with_room(path, IDS_IN_A_FILE)
    }

    fn with_room(path: &Path, ids_in_a_file: usize) -> io::Result<Self> {
        let mut ids = Self {
            path: std::path::absolute(path)?,
            ids_in_a_file,
            newer: HashSet::new(),
            older: HashSet::new(),
            hasher: RandomState::new(),
        };
        ids.file()?;
        ids.newer = ids.read(&ids.path)?;
        ids.older = ids.read(&ids.old_path())?;
        Ok(ids)
    }

    pub(crate) fn contains(&self, id: &str) -> bool {
        let hash = self.hasher.hash_one(id.as_bytes());
        self.newer.contains(&hash) || self.older.contains(&hash)
    }

    /// Returns once `id` is on the disk.
    pub(crate) fn add(&mut self, id: &str) -> io::Result<()> {
        if self.newer.len() >= self.ids_in_a_file {
            self.file()?;
            fs::rename(&self.path, self.old_path())?;
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        let mut file = self.file()?;
        let length = file.metadata()?.len();
        // The line break comes first, to end a line that a crash has cut short.
        let written = file.write_all(format!("\n{id}").as_bytes());
        if let Err(error) = written.and_then(|()| file.sync_data()) {
            // The request is refused, and may be sent again.
            _ = file.set_len(length);
            return Err(error);
        }
        self.newer.insert(self.hasher.hash_one(id.as_bytes()));
        Ok(())
    }

    /// It is opened for each id, since a cleaner of temporary files may have removed it.
    fn file(&self) -> io::Result<File> {
        let file = File::options().append(true).create(true).mode(0o600).open(&self.path)?;
        if let Some(folder) = self.path.parent()
            && file.metadata()?.len() == 0
        {
            File::open(folder)?.sync_all()?;
        }
        Ok(file)
    }

    fn read(&self, path: &Path) -> io::Result<HashSet<u64>> {
        let mut hashes = HashSet::with_capacity(self.ids_in_a_file);
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(hashes),
            opened => opened?,
        };
        for line in BufReader::new(file).split(b'\n') {
            let id = line?;
            if !id.is_empty() {
                hashes.insert(self.hasher.hash_one(id.as_slice()));
            }
        }
        Ok(hashes)
    }

    fn old_path(&self) -> PathBuf {
        self.path.with_added_extension("old")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_ids_outlive_their_worker_and_a_line_that_was_cut_short() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ids");
        fs::write(&path, b"\ncut\0\xff").unwrap();
        for id in ["a", "b", "c", "d", "e", "f"] {
            AcceptedIds::with_room(&path, 3).unwrap().add(id).unwrap();
            assert!(AcceptedIds::with_room(&path, 3).unwrap().contains(id));
        }
        let ids = AcceptedIds::with_room(&path, 3).unwrap();
        let known = ["a", "b", "c", "d", "e", "f"].map(|id| ids.contains(id));
        assert_eq!(known, [false, false, true, true, true, true]);
    }
}
