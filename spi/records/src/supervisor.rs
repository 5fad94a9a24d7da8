//! What a connector can ask of, and tell, the job that it works for.

use unmoor_spi::interface;

use crate::Error;

/// Whoever runs the job.
#[interface(name = "unmoor.Supervisor")]
pub trait Supervisor {
    /// Fails once the job is to stop. A call that may take long asks now and then, and passes the error on.
    fn go_on(&self) -> Result<(), Error>;

    /// Reports something that is dropped, changed or guessed. A strict job then fails, so say it
    /// before the commit.
    fn warn(&self, message: &str);

    /// Adds to one of the counts in the job's result.
    fn count(&self, name: &str, number: u64);
}

/// Stands in where an engine gives no [`Supervisor`]. It logs warnings, and never stops the job.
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
