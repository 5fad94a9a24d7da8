//! When a task that has failed is tried again.

use unmoor_records::Error;

const MAX_ATTEMPTS: usize = 3;

/// The failures of one task so far.
#[derive(Default)]
pub struct Attempts {
    errors: Vec<Error>,
}

impl Attempts {
    /// Records a failure, and returns whether the task is worth another attempt.
    pub fn should_retry(&mut self, error: &Error) -> bool {
        // An error that comes twice is in the data, most likely.
        let is_repeated = self.errors.contains(error);
        self.errors.push(error.clone());
        matches!(error, Error::Failed(_)) && !is_repeated && self.errors.len() < MAX_ATTEMPTS
    }
}
