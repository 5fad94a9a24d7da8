//! The calls whose future or result goes on after the caller has the call's own outcome.

use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_core::Stream;

use super::items::OwnsTask;
use super::polled::{Call, Polled, lacking_service};
use super::task::Started;
use crate::abi::Object;
use crate::interface::handle::{Tie, Typed};
use crate::interface::kept::{Copies, Lending};
use crate::interface::param::Param;
use crate::interface::traits::View;
use crate::{CallError, Handle, Interface, Value};

/// A call whose result borrows from it. It ends when this and each tie to it are dropped.
pub struct OpenCall<'a>(Option<Arc<dyn Send + Sync + 'a>>);

impl OpenCall<'_> {
    /// # Safety
    ///
    /// The result is dropped or leaked within the call's lifetime.
    pub(crate) unsafe fn tie(&self) -> Tie {
        let call = self.0.clone().expect("only a call that has started has a result");
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute::<Arc<dyn Send + Sync + '_>, Tie>(call) }
    }
}

/// The outcome of a call whose method is not async.
pub fn at_once<T>(call: impl Future<Output = T>) -> T {
    match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("the method awaits nothing"),
    }
}

/// What a first poll gave.
struct Early<T>(Poll<T>);

// SAFETY: a callee that can send an object which is not `Send` gives nothing at its first poll. Any other value that has
// just been lifted shares nothing with this thread.
unsafe impl<T> Send for Early<T> {}

impl<T> Early<T> {
    fn into_poll(self) -> Poll<T> {
        self.0
    }
}

impl<V: View + ?Sized> Typed<V> {
    /// Calls method number `index` of `I`, whose future is `'static`.
    ///
    /// The task gets an object of its own, which holds its maker's code and not the receiver. A callee may wait for the first
    /// poll to run the method, as it does for any other future. So that poll is made here, while the arguments are still lent.
    ///
    /// # Safety
    ///
    /// As for [`Self::call`].
    #[track_caller]
    pub unsafe fn owned_future<I: Interface + ?Sized, P: Param, T: Value>(
        &self,
        index: usize,
        method: &'static str,
        arguments: P::Sent<'_>,
    ) -> impl Future<Output = Result<T, CallError>> + Send + use<V, I, P, T> {
        let place = Location::caller();
        let start = || {
            let maker = self.object.maker();
            let maker = maker.ok_or_else(|| lacking_service(I::NAME, method, "owned-futures"))?;
            // SAFETY: the caller's promise. The task is that maker's, and its new handle frees it.
            unsafe {
                let task = self.call::<I, P, Started<T, false>>(index, method, arguments)?.0;
                let object = Object::for_task::<dyn OwnsTask>(maker, task, place);
                let keeper = Handle::<dyn OwnsTask>::lift(object, place);
                Ok(Polled::new(Some((keeper, task)), I::NAME, method))
            }
        };
        let mut call = Call(start().map_err(Some));
        let early = Early(Pin::new(&mut call).poll(&mut Context::from_waker(Waker::noop())));
        async move {
            if let Poll::Ready(outcome) = early.into_poll() {
                return outcome;
            }
            call.await
        }
    }

    /// Calls method number `index` of `I`, whose result [borrows](crate::interface::objects::Borrowed).
    ///
    /// # Safety
    ///
    /// As for [`Self::future`]. The objects in the result are used no longer than the handle and the arguments are borrowed.
    #[track_caller]
    pub unsafe fn borrowing<'a, I: Interface + ?Sized, P: Param, T: Value, A>(
        &'a self,
        index: usize,
        method: &'static str,
        arguments: P::Sent<'_>,
        copies: Copies,
        _: Lending<A>,
    ) -> impl Future<Output = (Result<T, CallError>, OpenCall<'a>)> + Send + use<'a, V, I, P, T, A> {
        // SAFETY: the caller's promise.
        let started = unsafe { self.start::<I, P, T, true>(index, method, arguments, copies) };
        async move {
            let mut polled = match started {
                Ok(polled) => polled,
                Err(error) => return (Err(error), OpenCall(None)),
            };
            let item = poll_fn(|context| Pin::new(&mut polled).poll_next(context)).await;
            let outcome = item.expect("such a task gives its result before it ends");
            (outcome, OpenCall(Some(Arc::new(polled))))
        }
    }
}
