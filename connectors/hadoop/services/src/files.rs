//! HDFS and local folders, behind one interface.

use std::time::Duration;

use unmoor_records::Error;
use unmoor_spi::{Handle, Value, interface};

/// A file system. Paths are absolute, and are never decoded or expanded.
#[interface(name = "unmoor.hadoop.FileSystem", impl_for_handle)]
pub trait FileSystem {
    /// The status of the file or folder at `path`, or `None` if nothing is there.
    fn status(&self, path: &str) -> Result<Option<FileStatus>, Error>;

    /// What a folder holds; nothing if it does not exist.
    fn list(&self, folder: &str) -> Result<Vec<FileStatus>, Error>;

    /// Any few of a folder's entries that readers do not skip, however many it has.
    fn sample(&self, folder: &str) -> Result<Vec<FileStatus>, Error>;

    /// Makes a folder. Its parent must exist, unless `with_parents`.
    fn make_folder(&self, path: &str, with_parents: bool) -> Result<(), Error>;

    /// Makes a new file in a folder that exists.
    fn create(&self, path: &str) -> Result<Handle<dyn Output>, Error>;

    /// The last `limit` bytes of a file, or all of a shorter one.
    fn read(&self, path: &str, limit: u64) -> Result<Vec<u8>, Error>;

    /// Moves a file or folder in one step, to a name that is free. Returns false if `from` does not exist.
    fn rename(&self, from: &str, to: &str) -> Result<bool, Error>;

    /// Deletes a file or folder, and returns false if it does not exist. A folder must be empty, unless
    /// `with_contents`.
    fn delete(&self, path: &str, with_contents: bool) -> Result<bool, Error>;

    /// Sets a folder's modification time to now, by the file system's own clock.
    fn touch(&self, folder: &str) -> Result<(), Error>;

    /// Touches a folder every `period`, until the result is dropped.
    fn keep_fresh(&self, folder: &str, period: Duration) -> Result<Handle<dyn Heartbeat>, Error>;

    /// Opens a file to read parts of it.
    fn open(&self, path: &str) -> Result<Handle<dyn Input>, Error>;

    /// Gives the file `from` the owner and permissions of `to`, and puts it in its place in one step.
    /// Returns false if `to` does not exist.
    fn replace(&self, from: &str, to: &str) -> Result<bool, Error>;

    /// How long ago a folder was modified, by the file system's own clock. `None` if it does not exist.
    /// To read that clock, it touches the folder above.
    fn idle_time(&self, folder: &str) -> Result<Option<Duration>, Error>;

    /// Returns once the folder's entries, as they are now, would outlast a loss of power.
    fn sync(&self, folder: &str) -> Result<(), Error>;

    /// Moves a folder to the user's trash, and returns its path there. If there is no trash, the folder stays.
    fn trash(&self, folder: &str) -> Result<Option<String>, Error>;
}

/// A file that is being read.
#[interface(name = "unmoor.hadoop.Input", impl_for_handle)]
pub trait Input {
    /// The file's length in bytes.
    fn length(&self) -> u64;

    /// Reads exactly `length` bytes from `offset`, which must be within the file.
    fn read_at(&self, offset: u64, length: u64) -> Result<Vec<u8>, Error>;
}

/// A file that is being written.
#[interface(name = "unmoor.hadoop.Output", impl_for_handle)]
pub trait Output {
    /// Appends all of `bytes`.
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error>;

    /// Returns once the file is durable.
    fn close(&mut self) -> Result<(), Error>;

    /// Starts closing the file, so that several files can wait for their servers at once. `close` must follow.
    fn begin_close(&mut self) -> Result<(), Error>;
}

/// See [`FileSystem::keep_fresh`].
#[interface(name = "unmoor.hadoop.Heartbeat")]
pub trait Heartbeat {}

/// One entry of a folder.
#[derive(Clone, Debug, Value)]
pub struct FileStatus {
    /// The last part of its path.
    pub name: String,
    /// Whether it is a folder.
    pub is_folder: bool,
    /// How long ago it was modified, by this machine's clock.
    pub age: Duration,
}

impl FileStatus {
    /// How many entries [`FileSystem::sample`] returns at most.
    pub const SAMPLE: usize = 16;

    /// Whether Hadoop's readers take it for data.
    pub fn is_visible(&self) -> bool {
        !self.name.starts_with(['.', '_'])
    }
}
