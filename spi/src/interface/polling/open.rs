//! Calls that stay open after their result, because that [borrows](crate::interface::objects::Borrowed) from them.

use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use futures_core::Stream;

use crate::interface::handle::{Tie, Typed};
use crate::interface::kept::Lending;
use crate::interface::param::Param;
use crate::interface::traits::View;
use crate::{CallError, Interface, Value};

/// Such a call. It ends when this and each tie to it are dropped.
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

/// A time for which a call's handle and all of its arguments are borrowed.
#[derive(Clone, Copy)]
pub struct Scope<'a>(PhantomData<&'a ()>);

impl<'a> Scope<'a> {
    /// For an `impl Iterator` that captures every lifetime, which the compiler holds its caller to.
    pub const CAPTURED: Self = Self(PhantomData);

    #[allow(missing_docs)]
    pub fn of<V: ?Sized, A: 'a>(_: &'a Typed<V>, _: &Lending<A>) -> Self {
        Self(PhantomData)
    }
}

/// The outcome of a call whose method is not async.
pub fn at_once<T>(call: impl Future<Output = T>) -> T {
    match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("by its signature, the method awaits nothing"),
    }
}

impl<V: View + ?Sized> Typed<V> {
    /// Calls method number `index` of `I`, whose result borrows.
    ///
    /// # Safety
    ///
    /// As for [`Self::future`]. Each object in the result is given the lifetime of a [`Scope`] of this call.
    #[track_caller]
    pub unsafe fn open<'a, I: Interface + ?Sized, P: Param, T: Value, A, C: Send + Sync + 'a>(
        &'a self,
        index: usize,
        method: &'static str,
        arguments: P::Sent<'_>,
        copies: C,
        _: Lending<A>,
    ) -> impl Future<Output = (Result<T, CallError>, OpenCall<'a>)> + Send + use<'a, V, I, P, T, A, C> {
        // SAFETY: the caller's promise.
        let started = unsafe { self.start::<I, P, T, C, true>(index, method, arguments, copies) };
        async move {
            let mut polled = match started {
                Ok(polled) => polled,
                Err(error) => return (Err(error), OpenCall(None)),
            };
            let item = poll_fn(|context| Pin::new(&mut polled).poll_next(context)).await;
            let outcome = item.unwrap_or_else(|| Err(CallError::without_result(I::NAME, method)));
            (outcome, OpenCall(Some(Arc::new(polled))))
        }
    }
}
