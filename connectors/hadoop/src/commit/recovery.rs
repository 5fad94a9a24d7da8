//! Clears away the staging folders of jobs that have ended, and undoes their commits if those were interrupted.

use unmoor_hadoop_services::FileSystem;
use unmoor_records::{Error, Supervisor};

use super::journal::{self, Journal};
use super::owner::{self, Owner};
use crate::table::folder::Folder;

/// What a staging folder had when it was taken over.
pub enum Found {
    Journal,
    NoJournal,
    /// Another job has taken the folder first.
    Nothing,
}

/// Clears away what ended jobs left, and returns the staging folders of those that still run.
pub fn recover(table: &Folder) -> Result<Vec<String>, Error> {
    let mut running = Vec::new();
    for name in staging_names(table)? {
        let path = format!("{}/{name}", table.staging_area());
        let idle_time = || Ok(table.files.idle_time(&path)?.unwrap_or_default());
        if !Owner::has_ended(&name, idle_time)? {
            running.push(path);
            continue;
        }
        tracing::info!("clearing away {path}, whose job has ended");
        match take_over(table, &path)? {
            Found::Journal => {
                table.supervisor.count("undone_commits", 1);
                table
                    .supervisor
                    .note(&format!("the commit of an interrupted job on {} is undone", table.path));
            }
            Found::NoJournal => {}
            // Another job is undoing it, under another name.
            Found::Nothing => running.push(path),
        }
    }
    Ok(running)
}

/// Whether some job has begun its commit, and has neither ended nor undone it.
pub fn has_open_commit(table: &Folder) -> Result<bool, Error> {
    for name in staging_names(table)? {
        if table
            .files
            .status(&format!("{}/{name}/{}", table.staging_area(), journal::FILE))?
            .is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Undoes and deletes the staging folder at `path`, unless someone else gets there first.
pub fn take_over(table: &Folder, path: &str) -> Result<Found, Error> {
    let owner = Owner::new()?;
    let own = format!("{}/{}", table.staging_area(), owner.name);
    // So it does not look abandoned under its new name. If it has gone, the rename says so.
    _ = table.files.touch(path);
    // The rename picks one winner, and fails any request of the old owner's that is still on its way.
    if !table.files.rename(path, &own)? {
        return Ok(Found::Nothing);
    }
    let _heartbeat = table.files.keep_fresh(&own, owner::HEARTBEAT)?;
    let had_journal = Journal::undo(table, &own)?;
    if let Err(error) = discard(table, &own) {
        tracing::warn!("the next job on this table will clear away {own}: {error}");
    }
    Ok(if had_journal { Found::Journal } else { Found::NoJournal })
}

/// Deletes a staging folder. One that still has replaced files goes to the trash, if there is one.
pub fn discard(table: &Folder, staging: &str) -> Result<(), Error> {
    if table
        .files
        .list(staging)?
        .iter()
        .any(|entry| entry.name.starts_with(journal::ASIDE))
    {
        table.files.trash(staging)?;
    }
    table.files.delete(staging, true)?;
    Ok(())
}

fn staging_names(table: &Folder) -> Result<Vec<String>, Error> {
    let entries = table.files.list(&table.staging_area())?.into_iter();
    Ok(entries
        .filter(|entry| entry.is_folder && Owner::is_name(&entry.name))
        .map(|entry| entry.name)
        .collect())
}
