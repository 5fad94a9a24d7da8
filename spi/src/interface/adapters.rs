//! What generated code converts arguments and results with, between the types that a trait names and those that cross.

use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;

/// A type whose first parameter can be converted. An alias such as `io::Result<T>` hides the others from a macro.
pub trait Contains {
    /// That parameter.
    type Item;
    /// The same type with another.
    type With<U>;
    /// Converts each item.
    fn map_items<U>(self, convert: impl FnMut(Self::Item) -> U) -> Self::With<U>;
}

macro_rules! contains {
    ($($container:ident<T $(, $rest:ident)?>: |$this:ident, $convert:ident| $mapped:expr;)*) => {$(
        impl<T $(, $rest)?> Contains for $container<T $(, $rest)?> {
            type Item = T;
            type With<U> = $container<U $(, $rest)?>;

            #[inline]
            fn map_items<U>(self, $convert: impl FnMut(T) -> U) -> Self::With<U> {
                let $this = self;
                $mapped
            }
        }
    )*};
}

contains! {
    Option<T>: |option, convert| option.map(convert);
    Result<T, E>: |result, convert| result.map(convert);
    Vec<T>: |items, convert| items.into_iter().map(convert).collect();
}

/// Calls `function`, whose closure has its types from the call.
#[inline]
pub fn apply<A, B>(argument: A, function: impl FnOnce(A) -> B) -> B {
    function(argument)
}

/// `false`, but not until `T` is known.
pub const fn is_never<T: ?Sized>() -> bool {
    false
}

/// What a method is given for an `impl AsRef<T>`.
pub struct Referred<T: ?Sized, B>(B, PhantomData<fn(&T)>);

impl<T: ?Sized, B> Referred<T, B> {
    #[allow(missing_docs)]
    pub fn new(inner: B) -> Self {
        Self(inner, PhantomData)
    }
}

impl<T: ?Sized, B: Borrow<T>> AsRef<T> for Referred<T, B> {
    fn as_ref(&self) -> &T {
        self.0.borrow()
    }
}

impl<T: ?Sized, B: Clone> Clone for Referred<T, B> {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl<T: ?Sized, B: fmt::Debug> fmt::Debug for Referred<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: ?Sized, B: fmt::Display> fmt::Display for Referred<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A stream whose items are converted.
pub struct Mapped<S, F>(S, F);

impl<S: Stream, F> Mapped<S, F> {
    #[allow(missing_docs)]
    pub fn new<U>(stream: S, convert: F) -> Self
    where
        F: Fn(S::Item) -> U,
    {
        Self(stream, convert)
    }
}

impl<S: Unpin, F> Unpin for Mapped<S, F> {}

impl<S: Stream, F: Fn(S::Item) -> U, U> Stream for Mapped<S, F> {
    type Item = U;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<U>> {
        // SAFETY: the stream is pinned whenever `self` is, and nothing moves it.
        let (stream, convert) = unsafe {
            let Self(stream, convert) = self.get_unchecked_mut();
            (Pin::new_unchecked(stream), convert)
        };
        stream.poll_next(context).map(|item| item.map(convert))
    }
}
