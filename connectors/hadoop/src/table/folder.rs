//! A table's folder, and the means to change it.

use unmoor_hadoop_services::{FileStatus, FileSystem, Metastore};
use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

#[derive(Clone)]
pub struct Folder {
    pub files: Handle<dyn FileSystem>,
    pub path: String,
    /// The metastore that has to hear of each commit.
    pub metastore: Option<Handle<dyn Metastore>>,
    /// The supervisor of the job that has opened the folder.
    pub supervisor: Handle<dyn Supervisor>,
}

impl Folder {
    /// The folder that has the jobs' staging folders.
    pub fn staging_area(&self) -> String {
        format!("{}/.unmoor", self.path)
    }

    /// Whether readers take this entry of `folder` for rows. Hive's own files have no ending.
    pub fn is_parquet(&self, folder: &str, entry: &FileStatus) -> Result<bool, Error> {
        if entry.is_folder || !entry.is_visible() {
            return Ok(false);
        }
        if entry.name.ends_with(".parquet") {
            return Ok(true);
        }
        let last_bytes = self.files.read(&format!("{folder}/{}", entry.name), 4)?;
        Ok(matches!(&last_bytes[..], b"PAR1" | b""))
    }
}
