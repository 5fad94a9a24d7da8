//! The place that a commit changes.

use unmoor_hadoop_services::FileSystem;
use unmoor_spi::Handle;

/// A table's folder.
#[derive(Clone)]
pub struct Folder {
    pub files: Handle<dyn FileSystem>,
    pub path: String,
    /// Whether a metastore has to hear of each commit.
    pub is_table: bool,
}
