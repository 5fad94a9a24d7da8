//! Publishing staged files, so that a job that stops at any point can be undone.
//!
//! A job stages in `TABLE/.unmoor/OWNER/`, which readers skip. To commit, it
//!
//! 1. takes its turn, since an overwrite must not overlap any other commit;
//! 2. writes a [`Journal`] of the moves to come;
//! 3. moves old files aside into its staging folder, and new ones into place;
//! 4. tells the metastore;
//! 5. deletes the journal, which is the moment of commit;
//! 6. deletes its staging folder, and the old files with it.
//!
//! Whoever finds the folder of a job that has ended undoes its journal, if it has one. Undoing, and
//! not finishing, is what lets an operator run a failed job again without doubling its rows.

mod journal;
mod owner;

use std::time::{Duration, Instant};

use journal::{Journal, Move};
use owner::Owner;
use unmoor_hadoop_services::{FileSystem, Heartbeat, Output};
use unmoor_records::Error;
use unmoor_spi::Handle;

const AREA: &str = ".unmoor";

/// Long enough for a job that died on another machine to be found out.
const MAX_WAIT: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Append,
    Overwrite,
}

impl Mode {
    /// The name of the marker that a job has in its folder while it is committing.
    fn marker(self) -> &'static str {
        match self {
            Self::Append => "appending",
            Self::Overwrite => "overwriting",
        }
    }
}

/// A table's folder.
#[derive(Clone)]
pub struct Folder {
    pub files: Handle<dyn FileSystem>,
    pub path: String,
    /// Whether a metastore says that all in it is a table's data.
    pub is_table: bool,
}

/// One job's staging folder. Dropping it undoes whatever was not committed.
pub struct Staging {
    table: Folder,
    path: String,
    owner: Owner,
    _heartbeat: Handle<dyn Heartbeat>,
    /// Folders that were made for it, innermost first.
    made: Vec<String>,
    waiting_since: Option<Instant>,
    has_turn: bool,
    has_journal: bool,
}

impl Folder {
    fn area(&self) -> String {
        format!("{}/{AREA}", self.path)
    }

    /// Clears away what ended jobs left, and returns the folders of those that still run.
    pub fn recover(&self) -> Result<Vec<String>, Error> {
        let mut running = Vec::new();
        for entry in self.files.list(&self.area())?? {
            let path = format!("{}/{}", self.area(), entry.name);
            if Owner::has_ended(&entry.name, entry.age) {
                tracing::info!("clearing away {path}, whose job has ended");
                self.take_over(&path)?;
            } else {
                running.push(path);
            }
        }
        Ok(running)
    }

    /// Undoes and deletes a staging folder.
    fn take_over(&self, path: &str) -> Result<(), Error> {
        // The rename picks one winner, and fails any request of the old owner's that is still on its way.
        let owner = Owner::new()?;
        let own = format!("{}/{}", self.area(), owner.name);
        _ = self.files.touch(path)?;
        if self.files.rename(path, &own)?? {
            let _heartbeat = self.files.keep_fresh(&own, owner::HEARTBEAT)??;
            Journal::undo(self, &own)?;
            self.files.delete(&own, true)??;
        }
        Ok(())
    }

    /// What an overwrite replaces in `folder`.
    fn data_in(&self, folder: &str) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        for entry in self.files.list(folder)??.into_iter().filter(|entry| !entry.name.starts_with(['.', '_'])) {
            // A mistyped `path` must not cost someone their other files.
            let path = format!("{folder}/{}", entry.name);
            if !self.is_table
                && (entry.is_folder || !(entry.name.ends_with(".parquet") || self.files.read(&path, 4)?? == b"PAR1"))
            {
                return Err(Error::failed(format!(
                    "will not overwrite {folder}, since {} in it is not a Parquet file",
                    entry.name
                )));
            }
            names.push(entry.name);
        }
        Ok(names)
    }
}

impl Staging {
    pub fn begin(table: Folder) -> Result<Self, Error> {
        let mut made = vec![table.area()];
        let mut ancestor = table.path.as_str();
        while !ancestor.is_empty() && table.files.status(ancestor)??.is_none() {
            made.push(ancestor.to_owned());
            ancestor = ancestor.rsplit_once('/').map_or("", |(parent, _)| parent);
        }
        let owner = Owner::new()?;
        let path = format!("{}/{}", table.area(), owner.name);
        table.files.make_folder(&path, true)??;
        let heartbeat = table.files.keep_fresh(&path, owner::HEARTBEAT)??;
        Ok(Self {
            table,
            path,
            owner,
            _heartbeat: heartbeat,
            made,
            waiting_since: None,
            has_turn: false,
            has_journal: false,
        })
    }

    /// A new file, with a name that no other job's has.
    pub fn create(&self, number: usize) -> Result<(String, Handle<dyn Output>), Error> {
        let name = format!("part-{}-{number:05}.parquet", self.owner.id);
        let output = self.table.files.create(&format!("{}/{name}", self.path))??;
        Ok((name, output))
    }

    /// Returns whether this job may commit now. If not, it has waited a moment and may ask again.
    pub fn take_turn(&mut self, mode: Mode) -> Result<bool, Error> {
        if self.has_turn {
            return Ok(true);
        }
        let (files, marker) = (&self.table.files, format!("{}/{}", self.path, mode.marker()));
        // Marking before looking means that of two rivals, at least one sees the other.
        files.make_folder(&marker, false)??;
        let rivals = [Mode::Overwrite].into_iter().chain((mode == Mode::Overwrite).then_some(Mode::Append));
        for other in self.table.recover()?.iter().filter(|other| **other != self.path) {
            for rival in rivals.clone() {
                if files.status(&format!("{other}/{}", rival.marker()))??.is_some() {
                    files.delete(&marker, false)??;
                    return self.wait_for(other).map(|()| false);
                }
            }
        }
        self.has_turn = true;
        Ok(true)
    }

    fn wait_for(&mut self, rival: &str) -> Result<(), Error> {
        if self.waiting_since.get_or_insert_with(Instant::now).elapsed() > MAX_WAIT {
            return Err(Error::failed(format!("another job has been committing for 15 minutes, from {rival}")));
        }
        // At random, so that two who both stepped back do not meet again.
        std::thread::sleep(Duration::from_millis(5 + u64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 2));
        Ok(())
    }

    /// Moves staged files into their folders, calls `announce`, and commits.
    pub fn commit(
        mut self,
        mode: Mode,
        targets: Vec<(String, Vec<String>)>,
        announce: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut moves = Vec::new();
        for (folder, added) in targets {
            let displaced = if mode == Mode::Overwrite { self.table.data_in(&folder)? } else { Vec::new() };
            moves.push(Move::new(&self.table, &folder, added, displaced));
        }
        let journal = Journal::new(moves);
        // One rename is a commit by itself, unless the metastore has to follow it.
        self.has_journal = self.table.is_table || !journal.is_one_step();
        if self.has_journal {
            journal.write(&self.table, &self.path)?;
        }
        journal.apply(&self.table, &self.path)?;
        announce()?;
        if self.has_journal {
            Journal::discard(&self.table, &self.path)?;
        }
        self.has_journal = false;
        Ok(())
    }

    fn clear(&self) -> Result<(), Error> {
        if self.has_journal {
            self.table.take_over(&self.path)?;
        } else {
            self.table.files.delete(&self.path, true)??;
        }
        // Each goes only if it is empty, which is the one failure to expect.
        _ = self.made.iter().all(|folder| matches!(self.table.files.delete(folder, false), Ok(Ok(_))));
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if let Err(error) = self.clear() {
            tracing::warn!("the next job on this table will clear away {}: {error}", self.path);
        }
    }
}
