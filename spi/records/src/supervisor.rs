//! What a connector can ask of, and tell, the job that it works for.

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
