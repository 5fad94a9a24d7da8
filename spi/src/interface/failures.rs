//! Errors as values. What crosses is the message of each in the chain, and the kind and code of an `io::Error`.

use std::error::Error;
use std::fmt;
use std::io::{self, ErrorKind};

use super::conversions::convert;

/// A chain that is longer has a circle in it.
const MAX_SOURCES: usize = 100;

/// Those that cross as themselves, by name. Any other arrives as `Other`.
const KINDS: [ErrorKind; 38] = {
    use ErrorKind::*;
    [
        AddrInUse,
        AddrNotAvailable,
        AlreadyExists,
        ArgumentListTooLong,
        BrokenPipe,
        ConnectionAborted,
        ConnectionRefused,
        ConnectionReset,
        CrossesDevices,
        Deadlock,
        DirectoryNotEmpty,
        ExecutableFileBusy,
        FileTooLarge,
        HostUnreachable,
        Interrupted,
        InvalidData,
        InvalidFilename,
        InvalidInput,
        IsADirectory,
        NetworkDown,
        NetworkUnreachable,
        NotADirectory,
        NotConnected,
        NotFound,
        NotSeekable,
        OutOfMemory,
        PermissionDenied,
        QuotaExceeded,
        ReadOnlyFilesystem,
        ResourceBusy,
        StaleNetworkFileHandle,
        StorageFull,
        TimedOut,
        TooManyLinks,
        UnexpectedEof,
        Unsupported,
        WouldBlock,
        WriteZero,
    ]
};

/// An error of another side's.
#[derive(thiserror::Error)]
#[error("{message}")]
struct Relayed {
    message: String,
    source: Option<Box<dyn Error + Send + Sync>>,
}

/// It is what `main` and `unwrap` print.
impl fmt::Debug for Relayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", messages(self).join(": "))
    }
}

fn messages(error: &dyn Error) -> Vec<String> {
    std::iter::successors(Some(error), |&error| error.source())
        .take(MAX_SOURCES)
        .map(ToString::to_string)
        .collect()
}

fn relayed(messages: Vec<String>) -> Box<dyn Error + Send + Sync> {
    let outermost = messages
        .into_iter()
        .rfold(None, |source, message| Some(Relayed { message, source }.into()));
    outermost.expect("a chain starts with its error")
}

fn kind(name: &str) -> ErrorKind {
    KINDS
        .into_iter()
        .find(|kind| format!("{kind:?}") == name)
        .unwrap_or(ErrorKind::Other)
}

convert!([] ErrorKind as String: |_| "ErrorKind", |kind| format!("{kind:?}"), |name| kind(&name));
convert!([] io::Error as Result<i32, (String, Vec<String>)>: |_| "IoError",
    |error| error.raw_os_error().ok_or_else(|| (format!("{:?}", error.kind()), messages(&error))),
    |parts| parts.map_or_else(|(name, chain)| Self::new(kind(&name), relayed(chain)), Self::from_raw_os_error));

macro_rules! boxed {
    ($($error:ty),*) => {$(
        convert!([] Box<$error> as Result<io::Error, Vec<String>>: |_| "BoxedError",
            |error| error.downcast().map(|error| *error).map_err(|error| messages(&*error)),
            |parts| parts.map_or_else(relayed, Into::into));
    )*};
}

boxed!(dyn Error, dyn Error + Send, dyn Error + Send + Sync);

#[cfg(feature = "anyhow")]
convert!([] anyhow::Error as Vec<String>: |_| "AnyhowError", |error| messages(&*error), |chain| Self::from_boxed(relayed(chain)));
