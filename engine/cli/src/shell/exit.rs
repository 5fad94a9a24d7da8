//! How the command ends.

use std::process::ExitCode;

use super::terminal;

/// The exit status.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    #[default]
    Success = 0,
    /// A failed job, or a verdict other than clean.
    Failure = 1,
    /// Bad usage, a bad job file, or a file that is no connector.
    Usage = 2,
}

impl Exit {
    /// Prints the error, if there is one.
    pub fn code(result: anyhow::Result<Self>) -> ExitCode {
        ExitCode::from(result.unwrap_or_else(|error| {
            terminal::note(format!("error: {error:#}"));
            Self::Usage
        }) as u8)
    }
}
