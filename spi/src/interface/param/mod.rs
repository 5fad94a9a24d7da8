//! The ways in which an argument is passed. A value is moved, and for all else the macros pick a marker by its syntax.

mod compound;
mod mutable;
mod shared;

use std::panic::Location;

use abi_stable::StableAbi;
pub use compound::{Either, End, List, Optional, Pair};
pub use mutable::Mutable;
pub use shared::{Cowed, Shared};
pub(crate) use shared::{as_owned, copied};

use super::Value;
use super::bridge::Codec;
use super::catalog::Catalog;

/// An argument, a field of a struct that borrows, or a list of those.
///
/// A `'static` in `Self`, `Wire` or `Held` stands for the length of the call, which is all that `view`
/// ever hands out.
///
/// # Safety
///
/// Only this crate and its derive may implement it.
#[diagnostic::on_unimplemented(
    message = "an interface method cannot take `{Self}`",
    note = "use owned data or a reference, `#[derive(Value)]` on your own types, `#[cross(serde)]` for others, or a `Handle<dyn Trait>`",
    note = "a value behind a reference has to be `Clone`, and the items of a `&mut [T]` numbers"
)]
pub unsafe trait Param: 'static {
    /// The argument as the trait declares it.
    type Sent<'a>: 'a;
    /// The form that crosses.
    type Wire: StableAbi + 'static;
    /// What the callee keeps during the call.
    type Held;
    /// What carries its wire form to another process.
    type Codec: Codec<Self::Wire>;

    /// Whether `Wire` is `Sent`, so that a slice of it can be lent as it is.
    const IS_PLAIN: bool = false;

    /// Its type, as a signature spells it.
    fn name(catalog: &mut Catalog) -> String;
    /// The caller's step.
    fn send(argument: Self::Sent<'_>) -> Self::Wire;
    /// The callee's step.
    ///
    /// # Safety
    ///
    /// `wire` is from `send`, whose borrows last while the result is used or dropped. That does not move after `view`.
    unsafe fn receive(wire: Self::Wire, place: &Location<'_>) -> Self::Held;
    /// The argument again. Called once.
    fn view(held: &mut Self::Held) -> Self::Sent<'_>;
}

/// An argument that can be sent from behind a reference.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is copied for the call when it is behind a reference, and so has to be `Clone`"
)]
pub trait Lend: Param {
    /// Borrows what it borrows, and clones the rest.
    fn lend<'a>(argument: &'a Self::Sent<'a>) -> Self::Sent<'a>;
}

// SAFETY: a value borrows nothing.
#[diagnostic::do_not_recommend]
unsafe impl<T: Value> Param for T {
    type Sent<'a> = T;
    type Wire = T::Wire;
    type Held = Option<T>;
    type Codec = T;

    const IS_PLAIN: bool = T::PLAIN;

    fn name(catalog: &mut Catalog) -> String {
        T::describe(catalog)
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

#[diagnostic::do_not_recommend]
impl<T: Value + Clone> Lend for T {
    fn lend(value: &T) -> T {
        value.clone()
    }
}
