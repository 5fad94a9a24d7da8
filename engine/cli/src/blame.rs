//! Says which connector a job's error came from.

use unmoor_records::{Error, Supervisor};
use unmoor_spi::{CallError, Handle};

use crate::notes::Notes;

#[derive(Clone)]
pub struct Blame {
    pub connector: String,
    pub notes: Notes,
}

impl Blame {
    /// For the connector to report to.
    pub fn supervisor(&self) -> Handle<dyn Supervisor> {
        Handle::new(self.notes.clone())
    }

    /// For a method that can fail.
    pub fn result<T>(&self, called: Result<Result<T, Error>, CallError>) -> Result<T, Error> {
        self.value(called)?.map_err(|error| self.name(error))
    }

    /// For a method that an older connector lacks, and a newer one may decline.
    pub fn offer<T>(&self, called: Result<Result<Option<T>, Error>, CallError>) -> Result<Option<T>, Error> {
        self.or(called, || Ok(None))?.map_err(|error| self.name(error))
    }

    /// For a method that an older connector lacks.
    pub fn or<T>(&self, called: Result<T, CallError>, default: impl FnOnce() -> T) -> Result<T, Error> {
        match called {
            Err(CallError::Missing { .. }) => Ok(default()),
            called => self.value(called),
        }
    }

    pub fn value<T>(&self, called: Result<T, CallError>) -> Result<T, Error> {
        called.map_err(|error| self.name(error.into()))
    }

    pub fn name(&self, error: Error) -> Error {
        match error {
            // It only passed the supervisor's word on.
            _ if self.notes.go_on().err().as_ref() == Some(&error) => error,
            Error::Invalid(message) => Error::Invalid(format!("{}: {message}", self.connector)),
            Error::Failed(message) => Error::Failed(format!("{}: {message}", self.connector)),
        }
    }
}
