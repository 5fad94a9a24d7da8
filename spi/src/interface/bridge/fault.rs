//! Why a message did not get across.

use std::fmt::Display;
use std::io;

use crate::panic::REFUSED;

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub enum Fault {
    /// This call fails with the message, as if it had panicked. Other calls go on.
    Failed(String),
    /// The other side has sent what no sound program does.
    Broken(&'static str),
    /// The other side has closed its end.
    Gone,
}

impl Fault {
    pub fn refused(why: impl Display) -> Self {
        Self::Failed(format!("{REFUSED}{why}"))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => Self::Gone,
            _ => Self::refused(format_args!("it cannot be passed between the two processes: {error}")),
        }
    }
}

impl From<rustix::io::Errno> for Fault {
    fn from(error: rustix::io::Errno) -> Self {
        io::Error::from(error).into()
    }
}

/// Takes the other side for broken unless `condition` holds.
pub fn ensure(condition: bool, otherwise: &'static str) -> Result<()> {
    if condition {
        Ok(())
    } else {
        Err(Fault::Broken(otherwise))
    }
}
