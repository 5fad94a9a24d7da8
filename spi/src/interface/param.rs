//! The ways in which an argument is passed. The `interface` attribute picks one by its syntax.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::panic::Location;

use abi_stable::StableAbi;
use abi_stable::std_types::{RErr, ROk, ROption, RResult, RSlice, RSliceMut, RStr, RVec, Tuple2};

use super::Value;
use super::catalog::Catalog;

/// One argument, or a list of them as `(first, rest)` ending in `()`.
///
/// A `'static` in `Wire` or `Held` stands for the length of the call, which is all that `view`
/// ever hands out.
#[diagnostic::on_unimplemented(
    message = "an interface method cannot take this argument",
    note = "it can take a value, `&str`, `&T` or `&[T]` of a value that is `Clone`, an `Option` of those, or `&mut [u8]`"
)]
pub trait Param {
    /// The argument as the trait declares it.
    type Sent<'a>;
    /// The form that crosses.
    type Wire: StableAbi;
    /// What the callee keeps during the call.
    type Held;

    /// Adds the argument's type, as a signature spells it, to `names`.
    fn describe(catalog: &mut Catalog, names: &mut Vec<String>);
    /// The caller's step.
    fn send(argument: Self::Sent<'_>) -> Self::Wire;
    /// The callee's step.
    ///
    /// # Safety
    ///
    /// `wire` is from `send`, and the result is dropped before that call returns.
    unsafe fn receive(wire: Self::Wire, place: &Location<'_>) -> Self::Held;
    /// The argument again. Called once.
    fn view(held: &mut Self::Held) -> Self::Sent<'_>;
}

/// `T`.
pub struct Owned<T>(PhantomData<T>);
/// `&T`.
pub struct Shared<T: ?Sized>(PhantomData<T>);
/// `&mut T`.
pub struct Mutable<T: ?Sized>(PhantomData<T>);
/// An `Option` of a reference.
pub struct Optional<P>(PhantomData<P>);

impl<T: Value> Param for Owned<T> {
    type Sent<'a> = T;
    type Wire = T::Wire;
    type Held = Option<T>;

    fn describe(catalog: &mut Catalog, names: &mut Vec<String>) {
        names.push(T::describe(catalog));
    }

    fn send(value: T) -> T::Wire {
        value.lower()
    }

    unsafe fn receive(wire: T::Wire, place: &Location<'_>) -> Option<T> {
        // SAFETY: the sender is mapped, since it is in the middle of this call.
        Some(unsafe { T::lift(wire, place) })
    }

    fn view(held: &mut Option<T>) -> T {
        held.take().expect("an argument is viewed once")
    }
}

impl<T: Value + Clone> Param for Shared<T> {
    type Sent<'a> = &'a T;
    type Wire = T::Wire;
    type Held = T;

    fn describe(catalog: &mut Catalog, names: &mut Vec<String>) {
        names.push(format!("&{}", T::describe(catalog)));
    }

    fn send(value: &T) -> T::Wire {
        value.clone().lower()
    }

    unsafe fn receive(wire: T::Wire, place: &Location<'_>) -> T {
        // SAFETY: the sender is mapped, since it is in the middle of this call.
        unsafe { T::lift(wire, place) }
    }

    fn view(held: &mut T) -> &T {
        held
    }
}

impl Param for Shared<str> {
    type Sent<'a> = &'a str;
    type Wire = RStr<'static>;
    type Held = &'static str;

    fn describe(_: &mut Catalog, names: &mut Vec<String>) {
        names.push("&str".to_owned());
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

impl<T: Value + Clone> Param for Shared<[T]> {
    type Sent<'a> = &'a [T];
    /// Plain elements are lent in place, and others copied.
    type Wire = RResult<RSlice<'static, T::Wire>, RVec<T::Wire>>;
    type Held = Cow<'static, [T]>;

    fn describe(catalog: &mut Catalog, names: &mut Vec<String>) {
        names.push(format!("&[{}]", T::describe(catalog)));
    }

    fn send(items: &[T]) -> Self::Wire {
        if T::PLAIN {
            // SAFETY: a plain type is its own wire form, and only `receive` reads the slice.
            ROk(unsafe { RSlice::from_raw_parts(items.as_ptr().cast(), items.len()) })
        } else {
            RErr(items.to_vec().lower())
        }
    }

    unsafe fn receive(wire: Self::Wire, place: &Location<'_>) -> Self::Held {
        // SAFETY: this undoes `send`, whose borrow outlives the result.
        unsafe {
            match wire {
                ROk(lent) => Cow::Borrowed(std::slice::from_raw_parts(lent.as_ptr().cast(), lent.len())),
                RErr(copied) => Cow::Owned(Vec::lift(copied, place)),
            }
        }
    }

    fn view(held: &mut Self::Held) -> &[T] {
        held
    }
}

impl Param for Mutable<[u8]> {
    type Sent<'a> = &'a mut [u8];
    type Wire = RSliceMut<'static, u8>;
    type Held = &'static mut [u8];

    fn describe(_: &mut Catalog, names: &mut Vec<String>) {
        names.push("&mut [u8]".to_owned());
    }

    fn send(bytes: &mut [u8]) -> Self::Wire {
        // SAFETY: only `receive` uses it, while the caller's exclusive borrow lasts.
        unsafe { RSliceMut::from_raw_parts_mut(bytes.as_mut_ptr(), bytes.len()) }
    }

    unsafe fn receive(wire: Self::Wire, _: &Location<'_>) -> Self::Held {
        wire.into_mut_slice()
    }

    fn view(held: &mut Self::Held) -> &mut [u8] {
        held
    }
}

impl<P: Param> Param for Optional<P> {
    type Sent<'a> = Option<P::Sent<'a>>;
    type Wire = ROption<P::Wire>;
    type Held = Option<P::Held>;

    fn describe(catalog: &mut Catalog, names: &mut Vec<String>) {
        let mut inner = Vec::new();
        P::describe(catalog, &mut inner);
        names.push(format!("Option<{}>", inner.concat()));
    }

    fn send(argument: Self::Sent<'_>) -> Self::Wire {
        argument.map(P::send).into()
    }

    unsafe fn receive(wire: Self::Wire, place: &Location<'_>) -> Self::Held {
        // SAFETY: the caller's promise covers the content.
        wire.into_option().map(|wire| unsafe { P::receive(wire, place) })
    }

    fn view(held: &mut Self::Held) -> Self::Sent<'_> {
        held.as_mut().map(P::view)
    }
}

impl Param for () {
    type Sent<'a> = ();
    type Wire = ();
    type Held = ();

    fn describe(_: &mut Catalog, _: &mut Vec<String>) {}
    fn send((): ()) {}
    unsafe fn receive((): (), _: &Location<'_>) {}
    fn view((): &mut ()) {}
}

impl<P: Param, Rest: Param> Param for (P, Rest) {
    type Sent<'a> = (P::Sent<'a>, Rest::Sent<'a>);
    type Wire = Tuple2<P::Wire, Rest::Wire>;
    type Held = (P::Held, Rest::Held);

    fn describe(catalog: &mut Catalog, names: &mut Vec<String>) {
        P::describe(catalog, names);
        Rest::describe(catalog, names);
    }

    fn send((first, rest): Self::Sent<'_>) -> Self::Wire {
        Tuple2(P::send(first), Rest::send(rest))
    }

    unsafe fn receive(Tuple2(first, rest): Self::Wire, place: &Location<'_>) -> Self::Held {
        // SAFETY: the caller's promise covers every argument.
        unsafe { (P::receive(first, place), Rest::receive(rest, place)) }
    }

    fn view((first, rest): &mut Self::Held) -> Self::Sent<'_> {
        (P::view(first), Rest::view(rest))
    }
}
