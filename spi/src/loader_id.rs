//! The name of a loader.

use std::fmt;

/// Tells one loader from every other that this process has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "host", derive(serde::Serialize, serde::Deserialize))]
pub struct LoaderId(pub(crate) u64);

impl LoaderId {
    /// Stands for the host, and for code that no host loaded.
    pub const HOST: Self = Self(0);
}

impl fmt::Display for LoaderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
