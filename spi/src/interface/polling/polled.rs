//! The caller's half of a future or a stream.

use std::mem::MaybeUninit;
use std::panic::Location;
use std::pin::Pin;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use futures_core::Stream;

use super::task::Started;
use super::waker::CallersEnd;
use crate::abi::{Object, Poller, RawTask, Step};
use crate::image::additions::{PendingCall, weak_holds};
use crate::interface::handle::Typed;
use crate::interface::kept::Lending;
use crate::interface::param::Param;
use crate::interface::traits::View;
use crate::panic::contain;
use crate::{CallError, Interface, Value};

/// What keeps a task's code mapped.
pub(super) trait Keeper {
    fn object(&self) -> &Object;

    /// Called when the task may have taken something that only its end gives back.
    fn note_pending(&self, _method: &str) {}
}

/// The task of a call, and the handle that it was made through.
pub(super) struct Called<'a, C> {
    object: &'a Object,
    task: RawTask,
    pending: OnceLock<Option<PendingCall>>,
    /// What its arguments point into: `Copies`, or for most calls `()`.
    _copies: C,
}

impl<C> Keeper for Called<'_, C> {
    #[inline]
    fn object(&self) -> &Object {
        self.object
    }

    fn note_pending(&self, method: &str) {
        self.pending.get_or_init(|| PendingCall::begin(self.object, method));
    }
}

impl<C> Drop for Called<'_, C> {
    #[inline]
    fn drop(&mut self) {
        if !self.object.header().is_revoked.load(Ordering::Relaxed) {
            // SAFETY: the task is not used again, and the handle holds its code.
            unsafe { (self.task.free)(self.task.data) }
        }
    }
}

type Next<T> = Result<Poll<Option<T>>, String>;

/// The items of a task. It has no bound on `T`, which would keep the compiler from proving some futures `Send`.
pub(super) struct Polled<K, T> {
    /// Until its end or its failure.
    pub live: Option<(K, RawTask)>,
    end: CallersEnd,
    next: unsafe fn(RawTask, &Poller, &Location<'_>) -> Next<T>,
    interface: &'static str,
    method: &'static str,
    place: &'static Location<'static>,
}

// SAFETY: a task is made only of what is `Send`.
unsafe impl Send for RawTask {}
// SAFETY: nothing is done with one through a shared reference.
unsafe impl Sync for RawTask {}

impl<K, T: Value> Polled<K, T> {
    /// # Safety
    ///
    /// The task's items have the description of `T`. Its keeper holds its code, and frees it when dropped.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn new(live: Option<(K, RawTask)>, interface: &'static str, method: &'static str) -> Self {
        let end = CallersEnd::default();
        let place = Location::caller();
        Self {
            live,
            end,
            next: next::<T>,
            interface,
            method,
            place,
        }
    }
}

/// # Safety
///
/// The caller has `task` exclusively, whose items are `T`s, whose code is mapped, and which has not ended.
#[inline(always)]
unsafe fn next<T: Value>(task: RawTask, poller: &Poller, place: &Location<'_>) -> Next<T> {
    let mut step = MaybeUninit::<Step<T::Wire>>::uninit();
    // SAFETY: the caller's promise, and a poll always writes its step.
    unsafe {
        (task.poll)(task.data, poller, step.as_mut_ptr().cast());
        match step.assume_init() {
            Step::Pending => Ok(Poll::Pending),
            Step::Item(wire) => contain(|| Poll::Ready(Some(T::lift(wire, place)))),
            Step::End => Ok(Poll::Ready(None)),
            Step::Panicked(message) => Err(message.into()),
        }
    }
}

impl<K, T> Polled<K, T> {
    /// Has its errors name this method.
    pub fn rename(&mut self, interface: &'static str, method: &'static str) {
        self.interface = interface;
        self.method = method;
    }
}

impl<K, T> Unpin for Polled<K, T> {}

impl<K: Keeper, T> Stream for Polled<K, T> {
    type Item = Result<T, CallError>;

    #[inline(always)]
    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self {
            live: Some((keeper, task)),
            end,
            next,
            interface,
            method,
            place,
        } = &*self
        else {
            return Poll::Ready(None);
        };
        let next = match weak_holds() {
            _ if keeper.object().header().is_revoked.load(Ordering::Relaxed) => {
                Err(CallError::Revoked { interface, method })
            }
            None => Err(CallError::Refused {
                interface,
                method,
                message: "this host lacks the service `weak-holds`".to_owned(),
            }),
            // SAFETY: `new`'s promise. A task that has ended is no longer `live`.
            Some(hold) => end
                .lend(context.waker(), hold, |poller| unsafe { next(*task, poller, place) })
                .map_err(|message| CallError::of_panic(interface, method, message)),
        };
        let last = match next {
            Ok(Poll::Pending) => {
                keeper.note_pending(method);
                return Poll::Pending;
            }
            Ok(Poll::Ready(Some(item))) => return Poll::Ready(Some(Ok(item))),
            Ok(Poll::Ready(None)) => None,
            Err(error) => Some(Err(error)),
        };
        self.live = None;
        Poll::Ready(last)
    }
}

/// The future of a call, or the error that kept it from starting.
pub struct Call<'a, T, A, C>(Result<Polled<Called<'a, C>, T>, Option<CallError>>, Lending<A>);

impl<T, A, C> Call<'_, T, A, C> {
    /// For a method that makes its own future. That has run by now, and may have taken something.
    pub fn having_run(self) -> Self {
        if let Ok(Polled {
            live: Some((called, _)),
            method,
            ..
        }) = &self.0
        {
            called.note_pending(method);
        }
        self
    }
}

impl<T, A, C> Future for Call<'_, T, A, C> {
    type Output = Result<T, CallError>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let output = match &mut self.0 {
            Ok(polled) => {
                let output = std::task::ready!(Pin::new(&mut *polled).poll_next(context));
                polled.live = None;
                output
            }
            Err(error) => error.take().map(Err),
        };
        Poll::Ready(output.expect("a call is not polled after its end"))
    }
}

impl<V: View + ?Sized> Typed<V> {
    /// Starts the `async` method number `index` of `I`. The arguments may point into `copies`.
    ///
    /// # Safety
    ///
    /// As for [`Self::call`]. `A` is the arguments' type, and an exclusive borrow of the handle lasts as long as the result.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn future<'a, I: Interface + ?Sized, P: Param, T: Value, A, C: Send + Sync>(
        &'a self,
        index: usize,
        method: &'static str,
        arguments: P::Sent<'_>,
        copies: C,
        lending: Lending<A>,
    ) -> Call<'a, T, A, C> {
        // SAFETY: the caller's promise.
        let started = unsafe { self.start::<I, P, T, C, false>(index, method, arguments, copies) };
        Call(started.map_err(Some), lending)
    }

    /// Calls method number `index` of `I`, whose stream borrows.
    ///
    /// # Safety
    ///
    /// As for [`Self::future`].
    #[track_caller]
    pub unsafe fn stream<'a, I: Interface + ?Sized, P: Param, T: Value, A, C: Send + Sync>(
        &'a self,
        index: usize,
        method: &'static str,
        arguments: P::Sent<'_>,
        copies: C,
        _: Lending<A>,
    ) -> Result<impl Stream<Item = Result<T, CallError>> + Send + Sync + Unpin + use<'a, V, I, P, T, A, C>, CallError>
    {
        // SAFETY: the caller's promise.
        unsafe { self.start::<I, P, T, C, true>(index, method, arguments, copies) }
    }

    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn start<'a, I: Interface + ?Sized, P: Param, T: Value, C, const IS_STREAM: bool>(
        &'a self,
        index: usize,
        method: &'static str,
        arguments: P::Sent<'_>,
        copies: C,
    ) -> Result<Polled<Called<'a, C>, T>, CallError> {
        // SAFETY: the caller's promise, and the handle holds the task's code.
        unsafe {
            let task = self.call::<I, P, Started<T, IS_STREAM>>(index, method, arguments)?.0;
            let called = Called {
                object: &self.object,
                task,
                pending: OnceLock::new(),
                _copies: copies,
            };
            // The method of a stream has run by now.
            if IS_STREAM {
                called.note_pending(method);
            }
            Ok(Polled::new(Some((called, task)), I::NAME, method))
        }
    }
}
