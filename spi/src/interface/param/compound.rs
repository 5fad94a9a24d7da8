//! Arguments that are made of others.

use std::marker::PhantomData;
use std::panic::Location;

use abi_stable::std_types::{ROption, RResult, RVec, Tuple2};

use super::{Lend, Param};
use crate::interface::catalog::Catalog;

/// The end of a list of arguments, or a struct or variant without fields.
pub struct End;
/// An argument and the rest of them, a pair that borrows, or two halves of a struct's fields.
pub struct Pair<P, Q>(PhantomData<(P, Q)>);
/// A `Result` that borrows, or two halves of an enum's variants.
pub struct Either<P, Q>(PhantomData<(P, Q)>);
/// An `Option` of something that borrows.
pub struct Optional<P>(PhantomData<P>);
/// A `Vec` of things that borrow.
pub struct List<P>(PhantomData<P>);

// SAFETY: there is nothing in it.
unsafe impl Param for End {
    type Sent<'a> = ();
    type Wire = ();
    type Held = ();
    type Codec = ();

    fn name(_: &mut Catalog) -> String {
        String::new()
    }

    fn send((): ()) {}
    unsafe fn receive((): (), _: &Location<'_>) {}
    fn view((): &mut ()) {}
}

// SAFETY: it holds only its content.
unsafe impl<P: Param, Q: Param> Param for Pair<P, Q> {
    type Sent<'a> = (P::Sent<'a>, Q::Sent<'a>);
    type Wire = Tuple2<P::Wire, Q::Wire>;
    type Held = (P::Held, Q::Held);
    type Codec = (P::Codec, Q::Codec);

    /// As it follows the receiver.
    fn name(catalog: &mut Catalog) -> String {
        format!(", {}{}", P::name(catalog), Q::name(catalog))
    }

    #[inline]
    fn send((first, rest): Self::Sent<'_>) -> Self::Wire {
        Tuple2(P::send(first), Q::send(rest))
    }

    #[inline]
    unsafe fn receive(Tuple2(first, rest): Self::Wire, place: &Location<'_>) -> Self::Held {
        // SAFETY: the caller's promise covers both.
        unsafe { (P::receive(first, place), Q::receive(rest, place)) }
    }

    #[inline]
    fn view((first, rest): &mut Self::Held) -> Self::Sent<'_> {
        (P::view(first), Q::view(rest))
    }
}

impl<P: Lend, Q: Lend> Lend for Pair<P, Q> {
    fn lend<'a>((first, second): &'a Self::Sent<'a>) -> Self::Sent<'a> {
        (P::lend(first), Q::lend(second))
    }
}

// SAFETY: it holds only its content.
unsafe impl<P: Param, Q: Param> Param for Either<P, Q> {
    type Sent<'a> = Result<P::Sent<'a>, Q::Sent<'a>>;
    type Wire = RResult<P::Wire, Q::Wire>;
    type Held = Result<P::Held, Q::Held>;
    type Codec = Result<P::Codec, Q::Codec>;

    fn name(catalog: &mut Catalog) -> String {
        format!("{} | {}", P::name(catalog), Q::name(catalog))
    }

    #[inline]
    fn send(argument: Self::Sent<'_>) -> Self::Wire {
        argument.map(P::send).map_err(Q::send).into()
    }

    #[inline]
    unsafe fn receive(wire: Self::Wire, place: &Location<'_>) -> Self::Held {
        // SAFETY: the caller's promise covers the content.
        unsafe {
            wire.into_result()
                .map(|wire| P::receive(wire, place))
                .map_err(|wire| Q::receive(wire, place))
        }
    }

    #[inline]
    fn view(held: &mut Self::Held) -> Self::Sent<'_> {
        held.as_mut().map(P::view).map_err(Q::view)
    }
}

impl<P: Lend, Q: Lend> Lend for Either<P, Q> {
    fn lend<'a>(argument: &'a Self::Sent<'a>) -> Self::Sent<'a> {
        argument.as_ref().map(P::lend).map_err(Q::lend)
    }
}

// SAFETY: it holds only its content.
unsafe impl<P: Param> Param for Optional<P> {
    type Sent<'a> = Option<P::Sent<'a>>;
    type Wire = ROption<P::Wire>;
    type Held = Option<P::Held>;
    type Codec = Option<P::Codec>;

    fn name(catalog: &mut Catalog) -> String {
        format!("Option<{}>", P::name(catalog))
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

impl<P: Lend> Lend for Optional<P> {
    fn lend<'a>(argument: &'a Self::Sent<'a>) -> Self::Sent<'a> {
        argument.as_ref().map(P::lend)
    }
}

// SAFETY: it holds only its content, and `RVec` is freed by its maker's code.
unsafe impl<P: Param> Param for List<P> {
    type Sent<'a> = Vec<P::Sent<'a>>;
    type Wire = RVec<P::Wire>;
    type Held = Vec<P::Held>;
    type Codec = Vec<P::Codec>;

    fn name(catalog: &mut Catalog) -> String {
        format!("Vec<{}>", P::name(catalog))
    }

    fn send(items: Self::Sent<'_>) -> Self::Wire {
        items.into_iter().map(P::send).collect()
    }

    unsafe fn receive(wire: Self::Wire, place: &Location<'_>) -> Self::Held {
        // SAFETY: the caller's promise covers each element.
        wire.into_iter()
            .map(|wire| unsafe { P::receive(wire, place) })
            .collect()
    }

    fn view(held: &mut Self::Held) -> Self::Sent<'_> {
        held.iter_mut().map(P::view).collect()
    }
}

impl<P: Lend> Lend for List<P> {
    fn lend<'a>(items: &'a Self::Sent<'a>) -> Self::Sent<'a> {
        items.iter().map(P::lend).collect()
    }
}
