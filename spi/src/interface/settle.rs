//! How a proxy gives a [`CallError`] to a caller that does not expect one.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;

use super::{CallError, Value};

/// As the value's own error if it has one. Otherwise as the panic that the caller would have met, had the object been its own.
#[track_caller]
pub fn settle<T: Value>(outcome: Result<T, CallError>) -> T {
    match outcome.or_else(T::of_failure) {
        Ok(result) => result,
        Err(error) => panic!("{error}"),
    }
}

/// For a method that returns `R`. An inherent method comes before a trait's, so a `Result` gets the first.
///
/// Where the type is named, this finds a `From<CallError>` that the error's own derive could not, as that of a `Box`.
pub struct Settle<R>(pub PhantomData<R>);

impl<T, E: From<CallError>> Settle<Result<T, E>> {
    /// As the method's own error.
    pub fn settle(self, outcome: Result<Result<T, E>, CallError>) -> Result<T, E> {
        outcome.map_err(E::from)?
    }
}

impl<T, E> Settle<Result<T, E>> {
    /// Has the compiler refuse an error that could carry none.
    pub fn check(self)
    where
        E: CarriesCallError,
    {
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot carry a `CallError`",
    note = "write `impl From<CallError>` for the error, or in `remote!` give it `#[cross(call_error = function)]`"
)]
pub trait CarriesCallError: From<CallError> {}

#[diagnostic::do_not_recommend]
impl<E: From<CallError>> CarriesCallError for E {}

/// For all other results.
#[allow(missing_docs)]
pub trait SettleAnyValue<R: Value>: Sized {
    #[track_caller]
    fn settle(self, outcome: Result<R, CallError>) -> R {
        settle(outcome)
    }

    fn check(self) {}
}

impl<R: Value> SettleAnyValue<R> for Settle<R> {}

/// A stream whose items are settled, as is the failure of the call that should have given it.
pub struct Settled<S, T> {
    stream: Result<S, Option<CallError>>,
    settle: fn(Result<T, CallError>) -> T,
}

impl<S, T> Settled<S, T> {
    #[allow(missing_docs)]
    pub fn new(stream: Result<S, CallError>, settle: fn(Result<T, CallError>) -> T) -> Self {
        Self {
            stream: stream.map_err(Some),
            settle,
        }
    }
}

impl<S: Stream<Item = Result<T, CallError>> + Unpin, T> Stream for Settled<S, T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        let next = match &mut self.stream {
            Ok(stream) => Pin::new(stream).poll_next(context),
            Err(error) => Poll::Ready(error.take().map(Err)),
        };
        next.map(|item| item.map(self.settle))
    }
}
