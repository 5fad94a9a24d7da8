//! How the command ends.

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
