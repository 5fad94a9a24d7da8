//! Why a job failed.

use std::fmt::Display;

use unmoor_spi::{CallError, LookupError};

/// Why a source or a sink gave up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, unmoor_spi::Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Error {
    /// The job's options are wrong, so trying again will not help.
    #[error("{0}")]
    Invalid(String),
    /// The data, a file or a server was not as it had to be.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// An [`Error::Failed`] that says `message`.
    pub fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// This error as an [`Error::Invalid`], for a fault that another try would meet again.
    pub fn for_good(self) -> Self {
        Self::Invalid(self.to_string())
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self::failed(error)
    }
}

impl From<LookupError> for Error {
    fn from(error: LookupError) -> Self {
        match error {
            LookupError::Crashed { .. } | LookupError::Isolated { .. } => Self::failed(error),
            _ => Self::Invalid(error.to_string()),
        }
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::failed(error)
    }
}
