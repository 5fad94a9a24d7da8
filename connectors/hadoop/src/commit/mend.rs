//! Gives the files that the first release wrote the footer that they should have had.
//!
//! Each is copied to a staging folder, and the copy then takes its place and its name in one
//! rename. So the table has all of its rows at every moment, and no journal is needed.

use std::collections::BTreeSet;

use unmoor_hadoop_services::FileSystem;
use unmoor_records::{Error, Supervisor};

use super::lock::Access;
use super::recovery;
use super::staging::StagingFolder;
use crate::parquet::{Stored, explain};
use crate::table::destination::Destination;
use crate::table::existing::is_data;
use crate::table::folder::Folder;

/// Undoes interrupted commits, and mends each of the table's files that needs it. A dry run only counts those.
pub fn mend(to: &Destination, is_dry_run: bool) -> Result<(), Error> {
    let Destination {
        table,
        location,
        folder,
        ..
    } = to;
    if let Some(table) = to.missing_table() {
        return Err(Error::Invalid(format!("{table} does not exist")));
    }
    if table.is_none() && folder.files.status(&folder.path)?.is_none() {
        return Err(Error::Invalid(format!("{location} does not exist")));
    }
    if !is_dry_run {
        // An interrupted overwrite has put files aside, which will come back.
        recovery::recover(folder)?;
    }
    let counter = if is_dry_run { "files_to_mend" } else { "mended_files" };
    folder.supervisor.count(counter, 0);

    let mut left = BTreeSet::from([folder.path.clone()]);
    if let Some(table) = table {
        left.extend(table.partition_folders()?);
    }
    // In order, so that a folder comes before those within it, and none is visited twice.
    while let Some(parent) = left.pop_first() {
        for entry in folder.files.list(&parent)?.into_iter().filter(is_data) {
            folder.supervisor.go_on()?;
            let path = format!("{parent}/{}", entry.name);
            if entry.is_folder {
                left.insert(path);
            } else if mend_file(folder, &path, is_dry_run)? {
                folder.supervisor.count(counter, 1);
            } else {
                folder.supervisor.count("other_files", 1);
            }
        }
    }
    folder.supervisor.go_on()
}

/// Returns whether the file at `path` needed mending.
fn mend_file(table: &Folder, path: &str, is_dry_run: bool) -> Result<bool, Error> {
    let open = |path: &str| Stored::open(table.files.open(path)?).map_err(explain);
    let old = match open(path) {
        Ok(old) => old,
        // An overwrite has taken it meanwhile.
        Err(_) if table.files.status(path)?.is_none() => return Ok(false),
        Err(error) => {
            table
                .supervisor
                .warn(&format!("{path} is left as it is, since it cannot be read: {error}"));
            return Ok(false);
        }
    };
    if is_dry_run || !old.needs_mending() {
        return Ok(old.needs_mending());
    }
    let staging = StagingFolder::create(table.clone())?;
    let (name, output) = staging.new_files.create()?;
    let mut container = old.container(output).map_err(explain)?;
    let rows = old.rows();
    old.copy_to(&mut container).map_err(explain)?;
    container.close().map_err(explain)?.wait()?;
    let copy = staging.new_files.path_of(&name);
    if open(&copy)?.rows() != rows {
        return Err(Error::failed(format!(
            "{path} is left as it is, since its copy has other rows"
        )));
    }
    // Without the lock, the copy could bring back a file that an overwrite has just removed.
    let _lock = staging.lock(Access::Exclusive)?;
    table.files.replace(&copy, path)
}
