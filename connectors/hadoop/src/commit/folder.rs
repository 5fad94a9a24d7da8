//! The place that a commit changes.

use unmoor_hadoop_services::{FileSystem, Metastore};
use unmoor_spi::Handle;

/// A table's folder.
#[derive(Clone)]
pub struct Folder {
    pub files: Handle<dyn FileSystem>,
    pub path: String,
    /// The one that has to hear of each commit.
    pub metastore: Option<Handle<dyn Metastore>>,
}
