//! Publishing staged files, so that a job that stops at any point can be undone.
//!
//! A job stages in `TABLE/.unmoor/OWNER/`, which readers skip. To commit, it
//!
//! 1. takes its turn, since an overwrite must not overlap any other commit;
//! 2. writes a [`Journal`] of the moves to come;
//! 3. adds any new columns, and moves old files aside into its staging folder and new ones into place;
//! 4. tells the metastore;
//! 5. deletes the journal, which is the moment of commit;
//! 6. deletes its staging folder, and the old files with it.
//!
//! Whoever finds the folder of a job that has ended undoes its journal, if it has one. Undoing, and
//! not finishing, is what lets an operator run a failed job again without doubling its rows.

mod alteration;
mod files;
mod folder;
mod journal;
mod owner;

use std::collections::HashSet;
use std::time::{Duration, Instant};

pub use alteration::Alteration;
pub use files::NewFiles;
pub use folder::Folder;
pub use journal::Change;
use journal::Journal;
use owner::Owner;
use unmoor_hadoop_services::Heartbeat;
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

/// One job's staging folder. Dropping it undoes whatever was not committed.
pub struct Staging {
    table: Folder,
    path: String,
    pub new_files: NewFiles,
    _owner: Owner,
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
                if !self.take_over(&path)? {
                    // Another job is undoing it, under another name.
                    running.push(path);
                }
            } else {
                running.push(path);
            }
        }
        Ok(running)
    }

    /// Whether some job is committing, or has ended and left its staging folder.
    pub fn is_unsettled(&self) -> Result<bool, Error> {
        for entry in self.files.list(&self.area())?? {
            let journal = format!("{}/{}/{}", self.area(), entry.name, journal::FILE);
            if Owner::has_ended(&entry.name, entry.age) || self.files.status(&journal)??.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Undoes and deletes a staging folder. Returns false if someone else got there first.
    fn take_over(&self, path: &str) -> Result<bool, Error> {
        // The rename picks one winner, and fails any request of the old owner's that is still on its way.
        let owner = Owner::new()?;
        let own = format!("{}/{}", self.area(), owner.name);
        _ = self.files.touch(path)?;
        if !self.files.rename(path, &own)?? {
            return Ok(false);
        }
        let _heartbeat = self.files.keep_fresh(&own, owner::HEARTBEAT)??;
        Journal::undo(self, &own)?;
        self.files.delete(&own, true)?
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
            new_files: NewFiles::new(table.files.clone(), path.clone(), format!("part-{}", owner.id)),
            table,
            path,
            _owner: owner,
            _heartbeat: heartbeat,
            made,
            waiting_since: None,
            has_turn: false,
            has_journal: false,
        })
    }

    /// Returns whether this job may commit now. If not, it has waited a moment and may ask again.
    pub fn take_turn(&mut self, mode: Mode) -> Result<bool, Error> {
        if self.has_turn {
            return Ok(true);
        }
        // Marking before looking means that of two rivals, at least one sees the other.
        let marker = format!("{}/{}", self.path, mode.marker());
        self.table.files.make_folder(&marker, false)??;
        match self.rival(mode)? {
            Some(rival) => self.table.files.delete(&marker, false)?.and_then(|_| self.wait_for(&rival))?,
            None => self.has_turn = true,
        }
        Ok(self.has_turn)
    }

    /// Another job's folder, if this job may not commit beside it.
    fn rival(&self, mode: Mode) -> Result<Option<String>, Error> {
        let mut seen = HashSet::from([self.path.clone()]);
        // A folder that is being undone changes its name, and so can slip past one listing. New
        // jobs that keep arriving are no reason to look for ever: they will see this one's marker.
        for _ in 0..8 {
            let unseen: Vec<_> = self.table.recover()?.into_iter().filter(|other| seen.insert(other.clone())).collect();
            if unseen.is_empty() {
                break;
            }
            for other in unseen {
                // A job on another machine may be this one's dead predecessor, with half its rows in place.
                let may_be_dead = !Owner::is_on_this_machine(other.rsplit('/').next().unwrap_or_default());
                let signs = [
                    Some(Mode::Overwrite.marker()),
                    (mode == Mode::Overwrite).then(|| Mode::Append.marker()),
                    may_be_dead.then_some(journal::FILE),
                ];
                for sign in signs.into_iter().flatten() {
                    if self.table.files.status(&format!("{other}/{sign}"))??.is_some() {
                        return Ok(Some(other));
                    }
                }
            }
        }
        Ok(None)
    }

    fn wait_for(&mut self, rival: &str) -> Result<(), Error> {
        let first = || {
            tracing::info!("waiting for the commit from {rival} to end, or its job to be found dead");
            Instant::now()
        };
        if self.waiting_since.get_or_insert_with(first).elapsed() > MAX_WAIT {
            return Err(Error::failed(format!("another job has been committing for 15 minutes, from {rival}")));
        }
        // At random, so that two who both stepped back do not meet again.
        std::thread::sleep(Duration::from_millis(5 + u64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 2));
        Ok(())
    }

    /// Makes the changes, calls `announce`, and commits. The job keeps its turn until this is dropped.
    pub fn commit(
        &mut self,
        changes: Vec<Change>,
        alteration: Option<Alteration>,
        announce: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let journal = Journal::new(&self.table, changes, alteration);
        // One rename is a commit by itself, unless the metastore has to follow it.
        self.has_journal = self.table.metastore.is_some() || !journal.is_one_step();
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
