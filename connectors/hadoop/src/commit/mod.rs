//! Publishing staged files, so that a job that stops at any point can be undone.
//!
//! A job stages in `TABLE/.unmoor/OWNER/`, which readers skip. To commit, it
//!
//! 1. takes its turn, since an overwrite must not overlap any other commit;
//! 2. writes a [`Journal`] of the moves to come;
//! 3. adds any new columns, and moves old files aside into its staging folder and new ones into place;
//! 4. tells the metastore;
//! 5. deletes the journal, which is the moment of commit;
//! 6. deletes its staging folder, and the old files with it unless there is a trash for those.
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
    /// Whether replaced files are still there, after a failure on their way to the trash.
    has_replaced_files: bool,
}

impl Folder {
    fn area(&self) -> String {
        format!("{}/{AREA}", self.path)
    }

    /// The names and the paths of the jobs' staging folders.
    fn staging_folders(&self) -> Result<Vec<(String, String)>, Error> {
        let entries = self.files.list(&self.area())??.into_iter();
        let names = entries.filter(|entry| entry.is_folder && Owner::is_name(&entry.name)).map(|entry| entry.name);
        Ok(names.map(|name| (name.clone(), format!("{}/{name}", self.area()))).collect())
    }

    /// Clears away what ended jobs left, and returns the folders of those that still run.
    pub fn recover(&self) -> Result<Vec<String>, Error> {
        let mut running = Vec::new();
        for (name, path) in self.staging_folders()? {
            if !Owner::has_ended(&name, || Ok(self.files.idle_time(&path)??.unwrap_or_default()))? {
                running.push(path);
                continue;
            }
            tracing::info!("clearing away {path}, whose job has ended");
            match self.take_over(&path)? {
                Found::Journal => {
                    self.supervisor.count("undone_commits", 1)?;
                    self.supervisor.note(&format!("the commit of an interrupted job on {} is undone", self.path))?;
                }
                Found::NoJournal => {}
                // Another job is undoing it, under another name.
                Found::Nothing => running.push(path),
            }
        }
        Ok(running)
    }

    /// Whether some job has begun its commit, and has neither ended nor undone it.
    pub fn is_unsettled(&self) -> Result<bool, Error> {
        for (_, path) in self.staging_folders()? {
            if self.files.status(&format!("{path}/{}", journal::FILE))??.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Undoes and deletes a staging folder, unless someone else gets there first.
    fn take_over(&self, path: &str) -> Result<Found, Error> {
        // The rename picks one winner, and fails any request of the old owner's that is still on its way.
        let owner = Owner::new()?;
        let own = format!("{}/{}", self.area(), owner.name);
        _ = self.files.touch(path)?;
        if !self.files.rename(path, &own)?? {
            return Ok(Found::Nothing);
        }
        let _heartbeat = self.files.keep_fresh(&own, owner::HEARTBEAT)??;
        let had_journal = Journal::undo(self, &own)?;
        if let Err(error) = self.discard(&own) {
            tracing::warn!("the next job on this table will clear away {own}: {error}");
        }
        Ok(if had_journal { Found::Journal } else { Found::NoJournal })
    }

    /// Deletes a staging folder. One that still has replaced files goes to the trash, if there is one.
    fn discard(&self, staging: &str) -> Result<(), Error> {
        if self.files.list(staging)??.iter().any(|entry| entry.name.starts_with(journal::ASIDE)) {
            self.files.trash(staging)??;
        }
        self.files.delete(staging, true)?.map(drop)
    }
}

/// What a staging folder had when it was taken over.
enum Found {
    Journal,
    NoJournal,
    Nothing,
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
            has_replaced_files: false,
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
    ///
    /// The inner error is of something that was to follow the commit.
    pub fn commit(
        &mut self,
        changes: Vec<Change>,
        alteration: Option<Alteration>,
        announce: impl FnOnce() -> Result<(), Error>,
    ) -> Result<Result<(), Error>, Error> {
        let journal = Journal::new(&self.table, changes, alteration);
        // One rename is a commit by itself, unless the metastore has to follow it.
        self.has_journal = self.table.metastore.is_some() || !journal.is_one_step();
        if !self.has_journal {
            if let Err(error) = journal.apply(&self.table, &self.path) {
                journal.has_moved(&self.table, &self.path).map_err(in_doubt)?.then_some(()).ok_or(error)?;
            }
            return Ok(journal.sync(&self.table).and(self.trash_displaced(&journal)));
        }
        journal.write(&self.table, &self.path)?;
        journal.apply(&self.table, &self.path)?;
        journal.sync(&self.table)?;
        announce()?;
        self.discard_journal()?;
        self.has_journal = false;
        Ok(self.table.files.sync(&self.path)?.and(self.trash_displaced(&journal)))
    }

    fn trash_displaced(&mut self, journal: &Journal) -> Result<(), Error> {
        journal.trash_displaced(&self.table, &self.path).inspect_err(|_| self.has_replaced_files = true)
    }

    /// Commits. If the answer is lost, it finds out whether it has.
    fn discard_journal(&self) -> Result<(), Error> {
        let error = match self.table.files.delete(&format!("{}/{}", self.path, journal::FILE), false)? {
            Ok(true) => return Ok(()),
            // The driver has asked twice, if the folder is still this job's.
            Ok(false) => None,
            Err(error) => Some(error),
        };
        if error.is_none() && self.table.files.status(&self.path)?.map_err(in_doubt)?.is_some() {
            return Ok(());
        }
        match (self.table.take_over(&self.path).map_err(in_doubt)?, error) {
            (Found::NoJournal, _) => Ok(()),
            (Found::Journal, Some(error)) => Err(error),
            (_, Some(error)) => Err(in_doubt(error)),
            (_, None) => Err(Error::failed("another job took this one for dead, and has undone its commit")),
        }
    }

    fn clear(&self) -> Result<(), Error> {
        if self.has_journal {
            self.table.take_over(&self.path)?;
        } else if self.has_replaced_files {
            self.table.discard(&self.path)?;
        } else {
            self.table.files.delete(&self.path, true)??;
        }
        // Each goes only if it is empty, which is the one failure to expect.
        _ = self.made.iter().all(|folder| matches!(self.table.files.delete(folder, false), Ok(Ok(_))));
        Ok(())
    }
}

fn in_doubt(error: Error) -> Error {
    Error::failed(format!("the commit may or may not have taken effect, so look before running the job again: {error}"))
}

impl Drop for Staging {
    fn drop(&mut self) {
        if let Err(error) = self.clear() {
            tracing::warn!("the next job on this table will clear away {}: {error}", self.path);
        }
    }
}
