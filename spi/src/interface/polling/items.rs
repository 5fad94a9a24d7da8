//! Streams and futures that outlive the call that brought them.

use std::ffi::c_void;
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

use abi_stable::std_types::{ROption, Tuple3};
use futures_core::Stream;

use super::polled::{Keeper, Polled};
use super::task::{Once, accompanied, new_task};
use crate::abi::{Object, RawTask};
use crate::interface::adapters::Mapped;
use crate::interface::catalog::Catalog;
use crate::interface::conversions::record;
use crate::interface::described::{Described, as_itself, with_form};
use crate::interface::handle::{Tie, Tied, typed, typed_mut};
use crate::interface::settle::{Settled, settle};
use crate::interface::value::Companion;
use crate::{CallError, Handle, Value};

/// A stream of `T`s that stays with its maker, as a [`Value`].
///
/// An item is made only when it is asked for. The stream holds its maker's image as a [`Handle`]
/// does, until it ends or is dropped. A [`CallError`] is its last item.
pub struct Items<T>(Polled<Handle<dyn OwnsTask>, T>);

/// With a handle of its own, a task is freed also when its holder is swept.
#[crate::interface(name = "Stream")]
pub(crate) trait OwnsTask {}

struct Owner(RawTask);

impl OwnsTask for Owner {}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: the task is this side's own, and is polled only by who holds this.
        unsafe { (self.0.free)(self.0.data) }
    }
}

impl Keeper for Handle<dyn OwnsTask> {
    fn object(&self) -> &Object {
        &typed(self).object
    }
}

impl<T: Value> Items<T> {
    /// Puts `stream` where another side can poll it.
    #[track_caller]
    pub fn new(stream: impl Stream<Item = T> + Send + 'static) -> Self {
        // SAFETY: it is `Send`, borrows nothing, and gives `T`s. The handle frees it.
        unsafe {
            let task = new_task(stream, false);
            Self::of(Some((Handle::new(Owner(task)), task)))
        }
    }

    /// # Safety
    ///
    /// The handle owns the task, whose items have the description of `T`.
    #[track_caller]
    unsafe fn of(live: Option<(Handle<dyn OwnsTask>, RawTask)>) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Polled::new(live, "Stream", "poll_next") })
    }
}

impl<T> Stream for Items<T> {
    type Item = Result<T, CallError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        Pin::new(&mut self.0).poll_next(context)
    }
}

impl<T> fmt::Debug for Items<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Items").finish_non_exhaustive()
    }
}

// SAFETY: the task goes on pointing at its maker, and the handle that crosses with it keeps that mapped.
unsafe impl<T: Value> Value for Items<T> {
    /// The last is there to have its layout compared.
    type Wire = ROption<Tuple3<Object, RawTask, PhantomData<T::Wire>>>;

    fn describe(catalog: &mut Catalog) -> String {
        format!("Items<{}>", T::describe(catalog))
    }

    fn lower(self) -> Self::Wire {
        self.0
            .live
            .map(|(owner, task)| Tuple3(owner.lower(), task, PhantomData))
            .into()
    }

    unsafe fn lift(wire: Self::Wire, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise covers the handle and the items.
        unsafe {
            Self::of(
                wire.into_option()
                    .map(|Tuple3(owner, task, _)| (Handle::lift(owner, place), task)),
            )
        }
    }

    const MAY_BE_TASK: bool = true;

    fn ending_with(mut self, companion: Box<dyn Companion>) -> Self {
        /// Fields drop in order, so the stream goes before its companion.
        struct Both(
            #[allow(dead_code, reason = "it is held")] Handle<dyn OwnsTask>,
            Box<dyn Companion>,
        );
        impl Companion for Both {
            fn during(&mut self, poll: &mut dyn FnMut()) {
                self.1.during(poll);
            }
        }
        extern "C" fn leave_to_its_handle(_: *mut c_void) {}

        // Another side's stream keeps nothing here, and only its own handle says whether it has been revoked.
        let Some((owner, task)) = self
            .0
            .live
            .take_if(|(owner, _)| Handle::owner(owner) == crate::loader())
        else {
            return self;
        };
        let task = accompanied(
            RawTask {
                free: leave_to_its_handle,
                ..task
            },
            Box::new(Both(owner, companion)),
        );
        // SAFETY: it gives the items of the task within, whose handle it keeps. The new handle frees it.
        unsafe { Self::of(Some((Handle::new(Owner(task)), task))) }
    }
}

as_itself!([T: Value] Items<T>);

impl<T> Tied for Items<T> {
    fn tied(mut self, call: Tie) -> Self {
        if let Some((owner, _)) = &mut self.0.live {
            typed_mut(owner).tie(call);
        }
        self
    }
}

macro_rules! boxed_streams {
    ($([$($auto:tt)*])*) => {$(
        record!([T: Value] Pin<Box<dyn Stream<Item = T> $($auto)*>> as Items<T>:
            |catalog| format!("BoxStream<{}>", T::describe(catalog)),
            |stream| Items::new(stream),
            |items| Box::pin(Settled::new(Ok(items), settle)));
        with_form!([T: Described<D>] Pin<Box<dyn Stream<Item = T> $($auto)*>> as Pin<Box<dyn Stream<Item = T::Form> $($auto)*>>:
            |items| Box::pin(Mapped::new(items, T::into_form)),
            |forms| Box::pin(Mapped::new(forms, T::from_form)));
    )*};
}

boxed_streams!([+ Send] [+ Send + Sync]);

type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// A `'static` future, which is a stream of which one item is taken.
pub struct OwnedFuture<T>(Items<T>);

impl<T: Value> OwnedFuture<T> {
    #[allow(missing_docs)]
    #[track_caller]
    pub fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Items::new(Once(future)))
    }

    /// Waits for the future that a call of this method has given.
    pub async fn outcome(
        started: Result<Self, CallError>,
        interface: &'static str,
        method: &'static str,
    ) -> Result<T, CallError> {
        let mut items = started?.0;
        items.0.rename(interface, method);
        let item = poll_fn(|context| Pin::new(&mut items).poll_next(context)).await;
        item.unwrap_or_else(|| Err(CallError::without_result(interface, method)))
    }
}

record!([T: Value] OwnedFuture<T> as Items<T>: |catalog| format!("BoxFuture<{}>", T::describe(catalog)),
    |future| future.0,
    |items| Self(items));
record!([T: Value] BoxFuture<T> as Items<T>: |catalog| format!("BoxFuture<{}>", T::describe(catalog)),
    |future| OwnedFuture::new(future).0,
    |items| Box::pin(async { settle(OwnedFuture::outcome(Ok(OwnedFuture(items)), "Future", "poll").await) }));
with_form!([T: Described<D>] BoxFuture<T> as BoxFuture<T::Form>:
    |future| Box::pin(async move { future.await.into_form() }),
    |future| Box::pin(async move { T::from_form(future.await) }));
