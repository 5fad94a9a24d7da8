//! The place that a commit changes.

use unmoor_hadoop_services::{FileStatus, FileSystem, Metastore};
use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

/// A table's folder.
#[derive(Clone)]
pub struct Folder {
    pub files: Handle<dyn FileSystem>,
    pub path: String,
    /// The one that has to hear of each commit.
    pub metastore: Option<Handle<dyn Metastore>>,
    /// That of the job which has opened it.
    pub supervisor: Handle<dyn Supervisor>,
}

impl Folder {
    /// Whether readers take this entry of `folder` for rows. Hive's own files have no ending.
    pub fn is_parquet(&self, folder: &str, entry: &FileStatus) -> Result<bool, Error> {
        if entry.is_folder || !entry.is_visible() {
            return Ok(false);
        }
        let last_bytes = || self.files.read(&format!("{folder}/{}", entry.name), 4)?;
        Ok(entry.name.ends_with(".parquet") || matches!(&last_bytes()?[..], b"PAR1" | b""))
    }
}
