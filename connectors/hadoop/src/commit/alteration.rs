//! A commit's change to its table's columns.

use serde::{Deserialize, Serialize};
use unmoor_hadoop_services::{Column, Metastore};
use unmoor_records::Error;

use crate::table::folder::Folder;

#[derive(Serialize, Deserialize)]
pub struct Alteration {
    pub database: String,
    pub table: String,
    /// The columns as the metastore spells them.
    pub before: Vec<Column>,
    pub after: Vec<Column>,
}

impl Alteration {
    pub fn apply(&self, folder: &Folder) -> Result<(), Error> {
        if !self.swap(folder, &self.before, &self.after)? {
            return Err(Error::failed(format!(
                "{self} was changed by someone else during the commit"
            )));
        }
        Ok(())
    }

    /// Columns that someone has changed since are theirs, and stay.
    pub fn undo(&self, folder: &Folder) -> Result<(), Error> {
        self.swap(folder, &self.after, &self.before).map(drop)
    }

    fn swap(&self, folder: &Folder, from: &[Column], to: &[Column]) -> Result<bool, Error> {
        let metastore = folder.metastore.as_ref().ok_or_else(|| {
            Error::failed(format!(
                "an interrupted commit has added columns to {self}: run a job that names it, to undo that"
            ))
        })?;
        metastore.swap_columns(&self.database, &self.table, from, to)
    }
}

impl std::fmt::Display for Alteration {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "table {}.{}", self.database, self.table)
    }
}
