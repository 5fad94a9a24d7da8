//! The callee's half of a future or a stream.

use std::cell::Cell;
use std::ffi::c_void;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use abi_stable::std_types::Tuple2;
use futures_core::Stream;

use super::waker::CalleesEnd;
use crate::Value;
use crate::abi::{Poller, RawTask, Step};
use crate::interface::catalog::Catalog;
use crate::interface::value::Companion;
use crate::panic::{contain, note};
use crate::runtime::{drop_within, within};

/// What a method that has been started returns: a task that gives one `T`, or any number of them.
pub struct Started<T, const IS_STREAM: bool>(pub(super) RawTask, PhantomData<T>);

// SAFETY: only `Typed` receives one, and uses it while it has the handle that holds its maker.
unsafe impl<T: Value, const IS_STREAM: bool> Value for Started<T, IS_STREAM> {
    /// The second is there to have its layout compared.
    type Wire = Tuple2<RawTask, PhantomData<T::Wire>>;

    fn describe(catalog: &mut Catalog) -> String {
        format!(
            "{}<{}>",
            if IS_STREAM { "Stream" } else { "Future" },
            T::describe(catalog)
        )
    }

    fn lower(self) -> Self::Wire {
        Tuple2(self.0, PhantomData)
    }

    unsafe fn lift(wire: Self::Wire, _: &Location<'_>) -> Self {
        Self(wire.0, PhantomData)
    }

    fn ending_with(self, companion: Box<dyn Companion>) -> Self {
        Self(accompanied(self.0, companion), PhantomData)
    }
}

/// A task that polls and frees `task`, and then drops `companion`.
pub(super) fn accompanied(task: RawTask, companion: Box<dyn Companion>) -> RawTask {
    type Accompanied = (RawTask, Box<dyn Companion>);
    unsafe extern "C" fn poll(data: *mut c_void, poller: &Poller, step: *mut c_void) {
        // SAFETY: it is the box made below, and the caller polls it as it would the task within.
        unsafe {
            let (task, companion) = &mut *data.cast::<Accompanied>();
            companion.during(&mut || (task.poll)(task.data, poller, step));
        }
    }
    unsafe extern "C" fn free(data: *mut c_void) {
        // SAFETY: called once, with the box made below.
        unsafe {
            let (task, _companion) = *Box::from_raw(data.cast::<Accompanied>());
            (task.free)(task.data);
        }
    }
    RawTask {
        data: Box::into_raw(Box::<Accompanied>::new((task, companion))).cast(),
        poll,
        free,
    }
}

/// Has the compiler check what the safety of a task rests on.
#[inline(always)]
pub fn is_send<T: Send>(value: T) -> T {
    value
}

/// # Safety
///
/// All that `future` keeps across a poll is `Send`, and it borrows only what the caller lent to this call.
#[inline(always)]
pub unsafe fn start_future<T: Value>(future: impl Future<Output = T>) -> Started<T, false> {
    // SAFETY: the caller's promise.
    Started(unsafe { new_task(Once(future), true) }, PhantomData)
}

/// For a method that makes its future itself. That runs now, as it would in a direct call: `future` then awaits [`pause`].
///
/// # Safety
///
/// As for [`start_future`].
pub unsafe fn start_made_future<T: Value>(future: impl Future<Output = T>) -> Started<T, false> {
    let mut future = Box::pin(future);
    _ = within(|| future.as_mut().poll(&mut Context::from_waker(Waker::noop())));
    // SAFETY: the caller's promise. The block drops the future as soon as that has finished.
    unsafe { start_future(async move { future.as_mut().await }) }
}

/// Ends the poll that runs a method. The caller's own first poll follows, so nothing has to be woken.
pub async fn pause() {
    let mut has_paused = false;
    poll_fn(|_| {
        if std::mem::replace(&mut has_paused, true) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}

/// For a stream or a result that borrows from the future that `start` returns, which gives it to its `Outlet`.
///
/// # Safety
///
/// As for [`start_future`].
pub unsafe fn start_stream<T: Value, F: Future<Output = ()>>(start: impl FnOnce(Outlet<T>) -> F) -> Started<T, true> {
    let item = Rc::new(Cell::new(None));
    let mut future = Box::pin(start(Outlet(item.clone())));
    // The method runs now, as one that subscribes to something has to.
    _ = within(|| future.as_mut().poll(&mut Context::from_waker(Waker::noop())));
    // SAFETY: the caller's promise. Both counts of the cell are in the task, and it is empty between polls.
    Started(unsafe { new_task(Drained { future, item }, false) }, PhantomData)
}

/// # Safety
///
/// `stream` may be sent to another thread, and what it borrows lasts until the task is freed or leaked.
#[inline(always)]
pub(super) unsafe fn new_task<S: Stream<Item: Value>>(stream: S, has_one_item: bool) -> RawTask {
    let task = Box::new(Task {
        caller: CalleesEnd::default(),
        stream,
        has_one_item,
        is_spent: false,
    });
    RawTask {
        data: Box::into_raw(task).cast(),
        poll: poll::<S>,
        free: free::<S>,
    }
}

/// Fields drop in order, so nothing that the stream does at its end wakes the caller.
struct Task<S> {
    caller: CalleesEnd,
    stream: S,
    has_one_item: bool,
    /// It is an `async` block that has finished, and so has nothing left to drop.
    is_spent: bool,
}

unsafe extern "C" fn poll<S: Stream<Item: Value>>(data: *mut c_void, poller: &Poller, step: *mut c_void) {
    // SAFETY: the caller has the task exclusively, and the stream never leaves its box.
    let (caller, stream, has_one_item, is_spent) = unsafe {
        let Task {
            caller,
            stream,
            has_one_item,
            is_spent,
        } = &mut *data.cast::<Task<S>>();
        (caller, Pin::new_unchecked(stream), *has_one_item, is_spent)
    };
    let polled = contain(
        || match within(|| caller.with_context(poller, |context| stream.poll_next(context))) {
            Poll::Pending => Step::Pending,
            Poll::Ready(None) => Step::End,
            Poll::Ready(Some(item)) => {
                *is_spent = has_one_item;
                Step::Item(item.lower())
            }
        },
    );
    let polled = polled.unwrap_or_else(|message| Step::Panicked(message.into()));
    // SAFETY: the caller made room for exactly this type.
    unsafe { step.cast::<Step<<S::Item as Value>::Wire>>().write(polled) }
}

unsafe extern "C" fn free<S>(data: *mut c_void) {
    // SAFETY: called once, with the box of `new_task`.
    let task = unsafe { Box::from_raw(data.cast::<Task<S>>()) };
    if let Err(message) = if task.is_spent {
        contain(|| drop(task))
    } else {
        drop_within(task)
    } {
        note!(
            WARN,
            "interface::object",
            "dropping a future or a stream panicked: {message}"
        );
    }
}

/// It is not polled after its item.
pub(super) struct Once<F>(pub F);

impl<F: Future> Stream for Once<F> {
    type Item = F::Output;

    #[inline(always)]
    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<F::Output>> {
        // SAFETY: the field is pinned whenever `self` is.
        unsafe { self.map_unchecked_mut(|once| &mut once.0) }
            .poll(context)
            .map(Some)
    }
}

/// Where a future leaves each item of a stream that it owns.
pub struct Outlet<T>(Rc<Cell<Option<T>>>);

impl<T> Outlet<T> {
    /// Gives one item, after a [`pause`], and then keeps its caller waiting until the task is freed.
    pub fn lend(self, item: T) -> impl Future<Output = ()> {
        self.0.set(Some(item));
        std::future::pending()
    }

    /// Polls `stream` once for each poll of its own, but for the first.
    pub async fn drain(self, stream: impl Stream<Item = T> + Send) {
        let mut stream = pin!(stream);
        let mut has_started = false;
        poll_fn(|context| {
            if std::mem::replace(&mut has_started, true) {
                let Some(item) = ready!(stream.as_mut().poll_next(context)) else {
                    return Poll::Ready(());
                };
                self.0.set(Some(item));
            }
            Poll::Pending
        })
        .await;
    }
}

struct Drained<F, T> {
    future: Pin<Box<F>>,
    item: Rc<Cell<Option<T>>>,
}

impl<F: Future<Output = ()>, T> Stream for Drained<F, T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        match (self.future.as_mut().poll(context), self.item.take()) {
            (Poll::Pending, None) => Poll::Pending,
            (_, item) => Poll::Ready(item),
        }
    }
}
