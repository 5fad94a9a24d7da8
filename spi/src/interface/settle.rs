//! How a handle that implements its trait gives a [`CallError`] to a caller that does not expect one.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;

use super::CallError;
use crate::fork::Mutex;

/// For a method that returns `R`. An inherent method comes before a trait's, so a `Result` gets the first.
pub struct Settle<R>(pub PhantomData<R>);

impl<T, E> Settle<Result<T, E>> {
    /// As the method's own error.
    pub fn settle(self, outcome: Result<Result<T, E>, CallError>) -> Result<T, E>
    where
        E: CarriesCallError,
    {
        outcome.map_err(E::from)?
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot carry a `CallError`",
    note = "`impl_for_handle` needs `impl From<CallError> for {Self}`"
)]
pub trait CarriesCallError: From<CallError> {}

#[diagnostic::do_not_recommend]
impl<E: From<CallError>> CarriesCallError for E {}

/// For all other results.
pub trait SettleByPanic<R>: Sized {
    /// As the panic that the caller would have met, had the object been its own.
    #[track_caller]
    fn settle(self, outcome: Result<R, CallError>) -> R {
        match outcome {
            Ok(result) => result,
            Err(error) => panic!("{error}"),
        }
    }
}

impl<R> SettleByPanic<R> for Settle<R> {}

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

/// A copy that can stand in for the reference that a method returned.
#[diagnostic::on_unimplemented(
    message = "with `impl_for_handle`, the only reference that a method can return is `&str`: return a `{Self}`"
)]
pub trait Intern {
    /// Each distinct text is kept for good.
    fn intern(self) -> &'static str;
}

impl Intern for String {
    fn intern(self) -> &'static str {
        static TEXTS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut texts = TEXTS.locked();
        let text = texts.get(self.as_str()).copied().unwrap_or_else(|| self.leak());
        texts.insert(text);
        text
    }
}
