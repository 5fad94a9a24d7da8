//! One job's staging folder.

use unmoor_hadoop_services::{FileSystem, Heartbeat};
use unmoor_records::Error;
use unmoor_spi::Handle;

use super::owner::{self, Owner};
use super::recovery;
use crate::table::folder::Folder;
use crate::write::files::NewFiles;

/// Dropping it undoes whatever was not committed, and deletes it.
pub struct StagingFolder {
    pub(super) table: Folder,
    pub new_files: NewFiles,
    pub(super) cleanup: Cleanup,
    /// Folders that were made for it, innermost first.
    made: Vec<String>,
    _owner: Owner,
    _heartbeat: Handle<dyn Heartbeat>,
}

/// What has to be done with a staging folder at its end.
#[derive(Clone, Copy)]
pub(super) enum Cleanup {
    Delete,
    /// It may have a journal.
    Undo,
    /// It has replaced files, which have not reached the trash.
    Trash,
}

impl StagingFolder {
    pub fn create(table: Folder) -> Result<Self, Error> {
        let mut made = vec![table.staging_area()];
        let mut ancestor = table.path.as_str();
        while !ancestor.is_empty() && table.files.status(ancestor)?.is_none() {
            made.push(ancestor.to_owned());
            ancestor = ancestor.rsplit_once('/').map_or("", |(parent, _)| parent);
        }
        let owner = Owner::new()?;
        let path = format!("{}/{}", table.staging_area(), owner.name);
        table.files.make_folder(&path, true)?;
        let heartbeat = table.files.keep_fresh(&path, owner::HEARTBEAT)?;
        let new_files = NewFiles::new(table.files.clone(), path, format!("part-{}", owner.id));
        Ok(Self {
            table,
            new_files,
            cleanup: Cleanup::Delete,
            made,
            _owner: owner,
            _heartbeat: heartbeat,
        })
    }

    pub fn path(&self) -> &str {
        &self.new_files.folder
    }

    fn clear(&self) -> Result<(), Error> {
        match self.cleanup {
            Cleanup::Delete => _ = self.table.files.delete(self.path(), true)?,
            Cleanup::Undo => _ = recovery::take_over(&self.table, self.path())?,
            Cleanup::Trash => recovery::discard(&self.table, self.path())?,
        }
        for folder in &self.made {
            // Each goes only if it is empty, which is the one failure to expect.
            if self.table.files.delete(folder, false).is_err() {
                break;
            }
        }
        Ok(())
    }
}

impl Drop for StagingFolder {
    fn drop(&mut self) {
        if let Err(error) = self.clear() {
            tracing::warn!("the next job on this table will clear away {}: {error}", self.path());
        }
    }
}
