//! Why a call or a lookup failed.

use crate::abi::Refusal;
use crate::panic::REFUSED;

/// Starts the message with which a proxy fails once its process has ended. The connector, a colon and the cause follow.
pub(crate) const CRASHED: &str = "a connector's process has ended: ";

/// The message with which a proxy fails after the release of its process.
pub(crate) const REVOKED: &str = "the connector's process was released";

/// Why a call through a [`Handle`](crate::Handle) gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum CallError {
    /// The method panicked, and the panic was caught on its own side.
    #[error("`{interface}::{method}` panicked: {message}")]
    Panicked {
        interface: &'static str,
        method: &'static str,
        message: String,
    },
    /// The object's side was built before this method was added.
    #[error("`{interface}::{method}` is missing: the other side was built against another version of `{interface}`")]
    Missing {
        interface: &'static str,
        method: &'static str,
    },
    /// The object's image is being unloaded, or has been.
    #[error("`{interface}::{method}` cannot be called: its connector was released")]
    Revoked {
        interface: &'static str,
        method: &'static str,
    },
    /// An argument or the result contains itself too many times over to be copied.
    #[error("`{interface}::{method}` failed: {}", super::depth::MESSAGE)]
    TooDeep {
        interface: &'static str,
        method: &'static str,
    },
    /// One side could not write or read a value, such as a variant that it does not know, or lacks what the call needs.
    #[error("`{interface}::{method}` failed: {message}")]
    Refused {
        interface: &'static str,
        method: &'static str,
        message: String,
    },
    /// The object was in a process of its own, which has crashed, has exited, or was ended at a limit.
    #[error("`{interface}::{method}` failed, since connector `{connector}` {cause}")]
    Crashed {
        interface: &'static str,
        method: &'static str,
        /// All those of the job, if it has several.
        connector: String,
        cause: String,
    },
}

impl CallError {
    /// For a task that has ended before its one item, as only that of a broken process does.
    #[cold]
    pub(super) fn without_result(interface: &'static str, method: &'static str) -> Self {
        let message = "it ended without a result".to_owned();
        Self::Refused {
            interface,
            method,
            message,
        }
    }

    /// For a call that ended in a panic with this message, on either side.
    #[cold]
    pub(super) fn of_panic(interface: &'static str, method: &'static str, message: String) -> Self {
        if let Some(why) = message.strip_prefix(REFUSED) {
            let message = why.to_owned();
            Self::Refused {
                interface,
                method,
                message,
            }
        } else if let Some((connector, cause)) = message.strip_prefix(CRASHED).and_then(|rest| rest.split_once(": ")) {
            Self::Crashed {
                interface,
                method,
                connector: connector.to_owned(),
                cause: cause.to_owned(),
            }
        } else if message == REVOKED {
            Self::Revoked { interface, method }
        } else if message == super::depth::MESSAGE {
            Self::TooDeep { interface, method }
        } else {
            Self::Panicked {
                interface,
                method,
                message,
            }
        }
    }
}

impl From<CallError> for std::io::Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Missing { .. } => Self::new(std::io::ErrorKind::Unsupported, error),
            _ => Self::other(error),
        }
    }
}

impl From<CallError> for String {
    fn from(error: CallError) -> Self {
        error.to_string()
    }
}

/// Why an exported interface could not be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "host", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum LookupError {
    /// Nothing that was searched exports it.
    #[error("`{interface}` is not exported by {searched}")]
    NotExported { interface: String, searched: String },
    /// More than one connector exports it, and none was named.
    #[error("`{interface}` is exported by {}: name the one that you want", connectors.join(" and "))]
    Ambiguous { interface: String, connectors: Vec<String> },
    /// The two sides were built against different definitions.
    #[error("connector `{connector}` was built against another `{interface}`: {difference}")]
    Mismatch {
        interface: String,
        connector: String,
        difference: String,
    },
    /// The exported expression panicked.
    #[error("connector `{connector}` panicked while making its `{interface}`: {message}")]
    Panicked {
        interface: String,
        connector: String,
        message: String,
    },
    /// The connector was in a process of its own, which has crashed, has exited, or was ended at a limit.
    #[error("`{interface}` cannot be had, since connector `{connector}` {cause}")]
    Crashed {
        interface: String,
        connector: String,
        cause: String,
    },
    /// The connector is in a process of its own, and this cannot be had from there. An address never can.
    #[error("`{name}` cannot be had from connector `{connector}`, which is in a process of its own: {why}")]
    Isolated {
        name: String,
        connector: String,
        why: String,
    },
}

impl Refusal {
    pub(crate) fn into_error(self, interface: &str) -> LookupError {
        let interface = interface.to_owned();
        match self {
            Self::Mismatch { connector, difference } => LookupError::Mismatch {
                interface,
                connector: connector.into(),
                difference: difference.into(),
            },
            Self::Panicked { connector, message } => LookupError::Panicked {
                interface,
                connector: connector.into(),
                message: message.into(),
            },
        }
    }
}
