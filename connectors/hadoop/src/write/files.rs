//! Makes files in a staging folder.

use std::sync::atomic::{AtomicUsize, Ordering};

use unmoor_hadoop_services::{FileSystem, Output};
use unmoor_records::Error;
use unmoor_spi::Handle;

/// Ends the name of each file while it is staged. DuckDB's `**/*.parquet` also looks into hidden folders.
const STAGED: &str = ".staged";

pub struct NewFiles {
    pub files: Handle<dyn FileSystem>,
    pub folder: String,
    /// Starts the name of each file made here, and no one else's.
    prefix: String,
    count: AtomicUsize,
}

impl NewFiles {
    pub fn new(files: Handle<dyn FileSystem>, folder: String, prefix: String) -> Self {
        Self {
            files,
            folder,
            prefix,
            count: AtomicUsize::new(0),
        }
    }

    /// Creates a staged Parquet file, and returns its name and its output.
    pub fn create(&self) -> Result<(String, Handle<dyn Output>), Error> {
        self.create_as("parquet")
    }

    pub fn create_as(&self, ending: &str) -> Result<(String, Handle<dyn Output>), Error> {
        let name = self.next_name(ending);
        let output = self.files.create(&self.path_of(&name))?;
        Ok((name, output))
    }

    /// Stages a small file, and returns its name.
    pub fn write(&self, ending: &str, bytes: &[u8]) -> Result<String, Error> {
        let (name, mut output) = self.create_as(ending)?;
        output.write(bytes)?;
        output.close()?;
        Ok(name)
    }

    /// Gives a Parquet file that is in the folder already the next name, and returns that.
    pub fn adopt(&self, old_name: &str) -> Result<String, Error> {
        let name = self.next_name("parquet");
        must_move(&self.files, &self.path_of(old_name), &self.path_of(&name))?;
        Ok(name)
    }

    pub fn path_of(&self, name: &str) -> String {
        staged_path(&self.folder, name)
    }

    fn next_name(&self, ending: &str) -> String {
        format!(
            "{}-{:05}.{ending}",
            self.prefix,
            self.count.fetch_add(1, Ordering::Relaxed)
        )
    }
}

pub fn staged_path(staging: &str, name: &str) -> String {
    format!("{staging}/{name}{STAGED}")
}

pub fn must_move(files: &Handle<dyn FileSystem>, from: &str, to: &str) -> Result<(), Error> {
    if files.rename(from, to)? {
        Ok(())
    } else {
        Err(Error::failed(format!("the staged file {from} is missing")))
    }
}
