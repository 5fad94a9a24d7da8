//! When a task that has failed is tried again.

use unmoor_engine::{Engine, LoadError, Unfit};
use unmoor_records::{Error, did_you_mean};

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

/// Tells a load whose failure may pass from a job file that names no connector.
pub fn load_error(error: &unmoor_engine::Error) -> Error {
    let unmoor_engine::Error::Load(cause) = error else {
        return Error::Invalid(error.to_string());
    };
    match cause {
        LoadError::Failed { .. }
        | LoadError::TooManyPinned { .. }
        | LoadError::Process(_)
        | LoadError::Refused {
            reason: Unfit::Limit(_) | Unfit::Changed,
            ..
        } => Error::failed(error),
        _ => Error::Invalid(error.to_string()),
    }
}

/// As [`load_error`], and says what there is in place of a connector that is not found.
pub(crate) fn explain_load(engine: &Engine, error: &unmoor_engine::Error) -> Error {
    let unmoor_engine::Error::NotFound {
        name, needed_by: None, ..
    } = error
    else {
        return load_error(error);
    };
    let installed = engine.installed();
    if installed.is_empty() {
        return Error::Invalid(format!("{error}\nno connector is installed"));
    }
    let guess = did_you_mean(name, installed.iter().map(String::as_str));
    Error::Invalid(format!("{error}\nthese are installed: {}{guess}", installed.join(", ")))
}
