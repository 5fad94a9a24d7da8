//! What a connector can ask of, and tell, the job that it works for.

use std::path::{Path, PathBuf};

use unmoor_spi::interface;

use crate::Error;

/// Whoever runs the job.
#[interface(name = "unmoor.Supervisor", impl_for_handle)]
pub trait Supervisor {
    /// Fails once the job is to stop. A call that may take long asks now and then, and passes the error on.
    fn go_on(&self) -> Result<(), Error>;

    /// Reports a doubt about the job's options, such as one that is ignored. A strict job then fails, so say it
    /// before the commit.
    fn warn(&self, message: &str);

    /// Adds to one of the counts in the job's result.
    fn count(&self, name: &str, number: u64);

    /// Reports something harmless, which fails no job.
    fn note(&self, message: &str) {
        tracing::info!("{message}");
    }

    /// Call it before a commit that would lose, double or change data. It fails unless the job allows the loss
    /// of this `name`, such as `dropped_fields`. `message` says what would happen, and how to avoid that.
    fn ask_to_lose(&self, _name: &str, message: &str) -> Result<(), Error> {
        Err(Error::failed(message))
    }

    /// Reports a loss that the connector's own options have asked for.
    fn lost(&self, message: &str) {
        tracing::warn!("{message}");
    }

    /// Does what [`go_on`](Supervisor::go_on) does, and shows as progress that so many more rows have been sampled or
    /// merged. The job itself counts the rows that a reader gives.
    fn go_on_after(&self, _rows: u64) -> Result<(), Error> {
        self.go_on()
    }

    /// Whether anybody sees the job's progress. If not, an estimate is worth no question to a server.
    fn is_watched(&self) -> bool {
        false
    }

    /// Says about how many rows the source will give. A later estimate replaces an earlier one.
    fn expect_rows(&self, _rows: u64) {}

    /// The value of an environment variable that the job's options name, under a key that ends in `_env`. A worker
    /// has that from whoever has submitted the job.
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    /// Call it before loading a library that the job's options name, and load the path that it returns. A worker allows only
    /// those that its operator has listed.
    fn ask_to_load(&self, library: &Path) -> Result<PathBuf, Error> {
        Ok(library.to_owned())
    }

    /// Offers text that is meant for the user's standard output. If this returns false, the connector prints it itself.
    fn take_output(&self, _text: &str) -> bool {
        false
    }
}

/// Stands in where an engine gives no [`Supervisor`]. It logs what it hears, and allows no loss.
#[derive(Clone, Copy, Debug)]
pub struct Unsupervised;

impl Supervisor for Unsupervised {
    fn go_on(&self) -> Result<(), Error> {
        Ok(())
    }

    fn warn(&self, message: &str) {
        tracing::warn!("{message}");
    }

    fn count(&self, _: &str, _: u64) {}
}
