//! When a task that has failed is tried again.

use unmoor_records::Error;

const MAX_ATTEMPTS: usize = 3;

/// Whether a task that had these `earlier` errors, and now this one, is worth another attempt.
pub fn may_pass(error: &Error, earlier: &[Error]) -> bool {
    // One that comes twice is in the data, most likely.
    matches!(error, Error::Failed(_)) && !earlier.contains(error) && earlier.len() + 1 < MAX_ATTEMPTS
}
