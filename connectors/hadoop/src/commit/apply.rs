//! Carries a plan out. With the lock, a job
//!
//! 1. writes a [`Journal`] of the moves to come;
//! 2. changes the table's columns, and moves old files aside into its staging folder and new ones into place;
//! 3. tells the metastore;
//! 4. deletes the journal, which is the moment of commit;
//! 5. moves the old files to the trash, removes emptied partitions, and signals its success.

use unmoor_hadoop_services::{FileSystem, Output};
use unmoor_records::Error;

use super::journal::{self, Journal};
use super::lock::Locked;
use super::plan::CommitPlan;
use super::recovery::{self, Found};
use super::staging::{Cleanup, StagingFolder};
use crate::table::folder::Folder;
use crate::table::hive::HiveTable;
use crate::table::place::Place;

pub const SUCCESS: &str = "_SUCCESS";

/// A job whose rows are in. It keeps its lock until it has finished.
pub struct Committed {
    staging: StagingFolder,
    journal: Journal,
    emptied: Vec<Place>,
    /// Whether the commit is known to outlast a loss of power.
    synced: Result<(), Error>,
}

impl Locked {
    /// Takes steps 1 to 4. `table` is `None` for a plain folder.
    pub fn commit(self, plan: CommitPlan, table: Option<&HiveTable>) -> Result<Committed, Error> {
        let CommitPlan {
            changes,
            alteration,
            written,
            emptied,
            changed,
        } = plan;
        let mut staging = self.staging;
        let folder = staging.table.clone();
        let journal = Journal::new(&folder, changes, alteration);

        // One rename is a commit by itself, unless the metastore has to follow it.
        let synced = if folder.metastore.is_none() && journal.is_one_step() {
            move_one_file(&journal, &staging)?;
            journal.sync(&folder)
        } else {
            staging.cleanup = Cleanup::Undo;
            journal.write(&folder, staging.path())?;
            journal.apply(&folder, staging.path())?;
            journal.sync(&folder)?;
            if let Some(table) = table {
                table.announce(&written, &changed)?;
            }
            delete_journal(&staging)?;
            folder.files.sync(staging.path())
        };
        staging.cleanup = Cleanup::Trash;
        Ok(Committed {
            staging,
            journal,
            emptied,
            synced,
        })
    }
}

impl Committed {
    /// Takes step 5. Each part is tried whatever became of the others, and the first error is returned.
    pub fn finish(mut self, table: Option<&HiveTable>, success_folders: &[String]) -> Result<(), Error> {
        let trashed = self.journal.trash_displaced(&self.staging.table, self.staging.path());
        if trashed.is_ok() {
            self.staging.cleanup = Cleanup::Delete;
        }
        let removed = remove_partitions(&self.staging.table, table, &self.emptied);
        let signalled = success_folders
            .iter()
            .try_for_each(|path| write_success_file(&self.staging.table, path));
        self.synced.and(trashed).and(removed).and(signalled)
    }
}

/// Commits a journal of one step without writing it. If the answer is lost, it finds out whether the file has moved.
fn move_one_file(journal: &Journal, staging: &StagingFolder) -> Result<(), Error> {
    let Err(error) = journal.apply(&staging.table, staging.path()) else {
        return Ok(());
    };
    if journal.has_moved(&staging.table, staging.path()).map_err(in_doubt)? {
        Ok(())
    } else {
        Err(error)
    }
}

/// Commits. If the answer is lost, it finds out whether it has.
fn delete_journal(staging: &StagingFolder) -> Result<(), Error> {
    let files = &staging.table.files;
    let error = match files.delete(&format!("{}/{}", staging.path(), journal::FILE), false) {
        Ok(true) => return Ok(()),
        Ok(false) => None,
        Err(error) => Some(error),
    };
    // The driver has asked twice, if the folder is still this job's.
    if error.is_none() && files.status(staging.path()).map_err(in_doubt)?.is_some() {
        return Ok(());
    }
    match (
        recovery::take_over(&staging.table, staging.path()).map_err(in_doubt)?,
        error,
    ) {
        (Found::NoJournal, _) => Ok(()),
        (Found::Journal, Some(error)) => Err(error),
        (Found::Nothing, Some(error)) => Err(in_doubt(error)),
        (_, None) => Err(Error::failed(
            "another job took this one for dead, and has undone its commit",
        )),
    }
}

fn in_doubt(error: Error) -> Error {
    Error::failed(format!(
        "the commit may or may not have taken effect, so look before running the job again: {error}"
    ))
}

/// Takes away partitions that have no rows left. A job that dies before this leaves them empty.
fn remove_partitions(folder: &Folder, table: Option<&HiveTable>, emptied: &[Place]) -> Result<(), Error> {
    if let Some(table) = table {
        let registered = emptied.iter().filter(|place| place.is_registered());
        table.drop_partitions(&registered.map(|place| place.name.clone()).collect::<Vec<_>>())?;
    }
    // Innermost first. One that holds anything else stays, which is the failure to expect.
    for place in emptied.iter().rev().filter(|place| !place.name.is_empty()) {
        _ = folder.files.delete(&place.location.path, false);
    }
    Ok(())
}

/// Tells those who wait for the table, or for one of the job's partitions.
fn write_success_file(Folder { files, .. }: &Folder, path: &str) -> Result<(), Error> {
    let file = format!("{path}/{SUCCESS}");
    files.make_folder(path, true)?;
    files.delete(&file, false)?;
    let Err(error) = files.create(&file).and_then(|mut output| output.close()) else {
        return Ok(());
    };
    // Another append may be as quick.
    if files.status(&file)?.is_some() {
        Ok(())
    } else {
        Err(error)
    }
}
