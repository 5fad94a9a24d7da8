//! `&T`. Text and slices of numbers are lent in place, and the callee gets a copy of all else.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr};
use std::marker::{PhantomData, PhantomPinned};
use std::panic::Location;

use abi_stable::std_types::{RErr, ROk, RResult, RSlice, RStr, RVec};

use super::{Lend, List, Param};
use crate::Value;
use crate::interface::catalog::Catalog;

/// `&T`, where `T` may be a marker.
pub struct Shared<T: ?Sized>(PhantomData<T>);
/// `Cow<'_, T>`.
pub struct Cowed<T: ?Sized>(PhantomData<T>);

/// A viewed argument, for a reference to point to. Fields drop in order, and the first borrows from the second.
pub struct Viewed<P: Param>(Option<P::Sent<'static>>, P::Held, PhantomPinned);

impl<P: Param> Viewed<P> {
    #[inline]
    fn new(held: P::Held) -> Self {
        Self(None, held, PhantomPinned)
    }

    #[inline]
    fn view<'a>(&'a mut self) -> &'a P::Sent<'a> {
        // SAFETY: the types differ only in a lifetime. From now on `self` stays where it is until it is dropped.
        unsafe { (*(&raw mut self.0).cast::<Option<P::Sent<'a>>>()).insert(P::view(&mut self.1)) }
    }
}

// SAFETY: it is sent and received as `P` is.
unsafe impl<P: Lend> Param for Shared<P> {
    type Sent<'a> = &'a P::Sent<'a>;
    type Wire = P::Wire;
    type Held = Viewed<P>;
    type Codec = P::Codec;

    fn name(catalog: &mut Catalog) -> String {
        format!("&{}", P::name(catalog))
    }

    #[inline]
    fn send(argument: Self::Sent<'_>) -> P::Wire {
        P::send(P::lend(argument))
    }

    #[inline]
    unsafe fn receive(wire: P::Wire, place: &Location<'_>) -> Viewed<P> {
        // SAFETY: the caller's promise.
        Viewed::new(unsafe { P::receive(wire, place) })
    }

    #[inline]
    fn view(held: &mut Viewed<P>) -> Self::Sent<'_> {
        held.view()
    }
}

// SAFETY: the text is read only while it is borrowed.
unsafe impl Param for Shared<str> {
    type Sent<'a> = &'a str;
    type Wire = RStr<'static>;
    type Held = &'static str;
    type Codec = Self;

    fn name(_: &mut Catalog) -> String {
        "&str".to_owned()
    }

    #[inline]
    fn send(text: &str) -> Self::Wire {
        // SAFETY: it is valid text, and only `receive` reads it, during the call.
        unsafe { RStr::from_raw_parts(text.as_ptr(), text.len()) }
    }

    #[inline]
    unsafe fn receive(wire: Self::Wire, _: &Location<'_>) -> Self::Held {
        wire.as_str()
    }

    #[inline]
    fn view(held: &mut Self::Held) -> &str {
        held
    }
}

// SAFETY: plain elements are read only while they are borrowed, and others cross as a list.
unsafe impl<P: Lend> Param for Shared<[P]> {
    type Sent<'a> = &'a [P::Sent<'a>];
    type Wire = RResult<RSlice<'static, P::Wire>, RVec<P::Wire>>;
    type Held = Result<&'static [P::Sent<'static>], Box<Viewed<List<P>>>>;
    type Codec = Self;

    fn name(catalog: &mut Catalog) -> String {
        format!("&[{}]", P::name(catalog))
    }

    #[inline]
    fn send(items: Self::Sent<'_>) -> Self::Wire {
        if P::IS_PLAIN {
            // SAFETY: a plain type is its own wire form, and only `receive` reads the slice.
            ROk(unsafe { RSlice::from_raw_parts(items.as_ptr().cast(), items.len()) })
        } else {
            RErr(items.iter().map(|item| P::send(P::lend(item))).collect())
        }
    }

    #[inline]
    unsafe fn receive(wire: Self::Wire, place: &Location<'_>) -> Self::Held {
        // SAFETY: this undoes `send`, whose borrow outlives the result.
        unsafe {
            match wire {
                ROk(lent) => Ok(std::slice::from_raw_parts(lent.as_ptr().cast(), lent.len())),
                // Without the code for a list, here and in `view`, a call with plain items is inlined whole.
                RErr(copied) if P::IS_PLAIN => {
                    std::mem::forget(copied);
                    unreachable!("plain items are lent in place")
                }
                RErr(copied) => Err(Box::new(Viewed::new(List::<P>::receive(copied, place)))),
            }
        }
    }

    #[inline]
    fn view(held: &mut Self::Held) -> Self::Sent<'_> {
        match held {
            // SAFETY: a plain type has no lifetime.
            Ok(lent) => unsafe { std::slice::from_raw_parts(lent.as_ptr().cast(), lent.len()) },
            Err(_) if P::IS_PLAIN => unreachable!("plain items are lent in place"),
            Err(copied) => copied.view(),
        }
    }
}

macro_rules! as_owned {
    ($([$($generics:tt)*] $marker:ty, $target:ty: $sent:ty, $name:literal, $view:expr;)*) => {$(
        // SAFETY: the callee has its own copy.
        unsafe impl<$($generics)*> Param for $marker {
            type Sent<'a> = $sent;
            type Wire = <<$target as ToOwned>::Owned as Value>::Wire;
            type Held = <$target as ToOwned>::Owned;
            type Codec = Self::Held;

            fn name(catalog: &mut Catalog) -> String {
                format!($name, Self::Held::describe(catalog))
            }

            fn send(argument: Self::Sent<'_>) -> Self::Wire {
                <$target>::to_owned(&argument).lower()
            }

            unsafe fn receive(wire: Self::Wire, place: &Location<'_>) -> Self::Held {
                // SAFETY: the sender is mapped, since it is in the middle of this call.
                unsafe { Value::lift(wire, place) }
            }

            fn view(held: &mut Self::Held) -> Self::Sent<'_> {
                $view(std::borrow::Borrow::<$target>::borrow(&*held))
            }
        }
    )*};
}
pub(crate) use as_owned;

as_owned! {
    [] Shared<std::path::Path>, std::path::Path: &'a std::path::Path, "&{}", std::convert::identity;
    [] Shared<OsStr>, OsStr: &'a OsStr, "&{}", std::convert::identity;
    [] Shared<CStr>, CStr: &'a CStr, "&{}", std::convert::identity;
    [T: ToOwned<Owned: Value> + ?Sized + 'static] Cowed<T>, T: Cow<'a, T>, "Cow<{}>", Cow::Borrowed;
}

macro_rules! copied {
    ($([$($generics:tt)*] $marker:ty;)*) => {$(
        impl<$($generics)*> $crate::interface::param::Lend for $marker {
            #[inline]
            fn lend<'a>(reference: &'a Self::Sent<'a>) -> Self::Sent<'a> {
                reference
            }
        }
    )*};
}
pub(crate) use copied;

copied! {
    [] Shared<str>;
    [] Shared<std::path::Path>;
    [] Shared<OsStr>;
    [] Shared<CStr>;
    [P: Lend] Shared<P>;
    [P: Lend] Shared<[P]>;
}

impl<T: ToOwned<Owned: Value> + ?Sized + 'static> Lend for Cowed<T> {
    fn lend<'a>(argument: &'a Cow<'a, T>) -> Cow<'a, T> {
        Cow::Borrowed(argument)
    }
}
