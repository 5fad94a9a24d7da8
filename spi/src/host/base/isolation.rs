//! The limits of a loader that has a process of its own, and the ways in which that can end early.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Whether this process is one that a host has started for a loader. It is set before any thread starts.
pub(crate) static IS_GUEST: AtomicBool = AtomicBool::new(false);

/// The status of such a process that could not get ready. It is `EX_OSERR`.
pub(crate) const CANNOT_START: i32 = 71;

/// What a loader's own process may use. The default has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// The time from its load to its release. The release gets as much again.
    pub time: Option<Duration>,
    /// Its resident memory, in bytes.
    pub memory: Option<u64>,
}

/// Why a loader's own process has ended before its release was done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Crash {
    /// The signal with this number has ended it.
    Signal(i32),
    /// It has exited with this status.
    Exit(i32),
    /// It has reached [`Limits::time`], which was so many seconds.
    TimeLimit(f64),
    /// It has passed [`Limits::memory`], which was so many bytes.
    MemoryLimit(u64),
    /// The host has called [`Loader::kill`](crate::host::Loader::kill).
    Killed,
    /// The host has ended it for this, such as a load that went on long after its deadline.
    Broken(String),
}

pub(crate) fn is_guest() -> bool {
    IS_GUEST.load(Ordering::Relaxed)
}

impl Limits {
    /// These limits with one on time.
    pub fn time(self, time: Duration) -> Self {
        Self {
            time: Some(time),
            ..self
        }
    }

    /// These limits with one on memory.
    pub fn memory(self, bytes: u64) -> Self {
        Self {
            memory: Some(bytes),
            ..self
        }
    }
}

/// As it follows the connector's name in a sentence.
impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            #[cfg(unix)]
            Self::Signal(number) => {
                let status: std::process::ExitStatus = std::os::unix::process::ExitStatusExt::from_raw(*number);
                write!(f, "crashed with {}", status.to_string().replace(':', ""))
            }
            #[cfg(not(unix))]
            Self::Signal(number) => write!(f, "crashed with signal {number}"),
            Self::Exit(status) => write!(f, "exited with status {status}"),
            Self::TimeLimit(seconds) => write!(f, "was ended at its time limit of {seconds} s"),
            Self::MemoryLimit(bytes) => {
                let mebibytes = *bytes as f64 / f64::from(1 << 20);
                write!(f, "was ended for passing its memory limit of {mebibytes:.0} MiB")
            }
            Self::Killed => f.write_str("was killed by its host"),
            Self::Broken(misdeed) => write!(f, "was ended because {misdeed}"),
        }
    }
}
