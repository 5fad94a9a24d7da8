//! What `#[interface]` and `#[derive(Value)]` ask of each type that they meet.
//!
//! You never need to name any of this. It is here so that the compiler's messages can.
//!
//! The macros check a type once, in a constant, and then name it only through that constant. The compiler says nothing
//! more about what depends on a constant that has failed, so one mistake gives one error, where the type is written.

use super::described::Described;
use super::handle::Tied;
use super::kept::Keepable;
use super::objects::Dyn;
use super::param::{Mutable, Param, Shared};
use super::remote::Via;
use super::{Interface, Value};

/// Leads back to the type itself, once its check has compiled.
pub trait Checked<const HAS_PASSED: bool> {
    /// `Self`.
    type It: ?Sized;
}

impl<T: ?Sized> Checked<true> for T {
    type It = T;
}

/// Checks a field or a result.
pub const fn crosses<T: Value>() -> bool {
    true
}

/// Checks the same where `with = D` applies.
pub const fn crosses_with<T: Described<D>, D>() -> bool {
    true
}

/// Checks a supertrait, or the bound of an associated type.
pub const fn is_interface<I: Interface + ?Sized>() -> bool {
    true
}

/// Checks the target of a reference that a proxy returns.
pub const fn is_kept<T: Keepable + ?Sized>() -> bool {
    true
}

/// Checks a supertrait of a trait that has `impl_for_handle`.
pub const fn is_for_handle<I: ForHandle + ?Sized>() -> bool {
    true
}

/// An interface that its handles implement.
#[diagnostic::on_unimplemented(
    message = "a handle does not implement `{Self}`, which this trait needs",
    note = "write `#[interface(impl_for_handle)]` on that trait too"
)]
pub trait ForHandle {}

macro_rules! rules {
    ($($(#[$attribute:meta])* $rule:ident $(<$with:ident>)?: [$($bounds:tt)*];)*) => {$(
        $(#[$attribute])*
        pub trait $rule $(<$with>)? {}

        #[diagnostic::do_not_recommend]
        impl<T: ?Sized, $($with)?> $rule $(<$with>)? for T where $($bounds)* {}
    )*};
}

rules! {
    /// A type with a lifetime, or a whole argument, that can be passed.
    #[diagnostic::on_unimplemented(
        message = "an interface method cannot take this argument",
        label = "no way of passing an argument fits it",
        note = "put `#[derive(Value)]` on your own type that borrows, and keep `&mut` out from behind `&`"
    )]
    Argument: [T: Param];

    /// A type that can be moved in as an argument: a value, or a type with a lifetime and `#[derive(Value)]`.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot cross between a host and a connector",
        label = "it is no value, so it could point into an image that is gone",
        note = "on your own struct or enum write `#[derive(Value)]`, and on your own trait `#[interface]`",
        note = "another crate's type needs `#[cross(serde)]`, `remote!`, or the feature `arrow`, `chrono`, `jiff`, `serde_json`, `url` or `uuid`"
    )]
    ByValue: [T: Param];

    /// A type that can be passed as `&T` or in a `&[T]`.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be passed by reference",
        label = "the callee gets a copy, so it has to be a value that is `Clone`",
        note = "write `#[derive(Clone, Value)]` on your own type, and for another crate's use `#[cross(serde)]` or `remote!`",
        note = "for a trait object write `&dyn Trait` or `&Arc<dyn Trait>`"
    )]
    ByReference: [Shared<T>: Param];

    /// The same where `with = D` applies.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be passed by reference",
        label = "the callee gets a copy, so it has to be `Clone`, and a value or described",
        note = "describe it in the `remote!` that declares `{D}`, or write `#[derive(Clone, Value)]` on your own type"
    )]
    ByReferenceWith<D>: [Shared<Via<D, T>>: Param];

    /// A type that can be passed as `&mut T`.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be passed by mutable reference",
        label = "it has to be a slice of numbers, a `dyn` interface, or a value that is `Clone`",
        note = "write `#[derive(Clone, Value)]` on your own type, and `&mut Vec<T>` for a slice of it"
    )]
    ByMutableReference: [Mutable<T>: Param];

    /// A result that can borrow from its call. This is that type with `'static` for its lifetime.
    #[diagnostic::on_unimplemented(
        message = "this result cannot borrow across a call",
        label = "it is not a `Box` of an interface, an iterator, a stream or a future, with items that are values",
        note = "return an owned value, or write `#[interface]` on the trait"
    )]
    Borrows<D>: [T: Described<D, Form: Tied>];

    /// The target of a reference that is returned.
    #[diagnostic::on_unimplemented(
        message = "a reference to `{Self}` cannot be returned",
        label = "the caller gets a copy, so it has to be `Clone`",
        note = "write `#[derive(Clone)]` on it, or return the value itself"
    )]
    Copied: [T: ToOwned];

    /// A trait object that can be lent, or be in a `Box` or an `Arc`.
    #[diagnostic::on_unimplemented(
        message = "a `{Self}` cannot cross between a host and a connector",
        label = "the other side has nothing that implements this trait in its place",
        note = "write `#[interface(impl_for_handle)]` on the trait and on its supertraits, or for another crate's use `remote!`",
        note = "if it has async methods, it has to be `Send`, and `Sync` for those that take `&self`"
    )]
    Object<D>: [T: Dyn<D>];
}

#[cfg(feature = "serde")]
rules! {
    /// A type that can have `#[cross(serde)]`.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot cross by serde",
        label = "it has to be `Serialize` and `DeserializeOwned`"
    )]
    BySerde: [T: serde::Serialize + serde::de::DeserializeOwned + 'static];
}

// These are not in the macro, since an error quotes the line of its function.

/// Checks for [`Argument`].
pub const fn is_argument<T: Argument + ?Sized>() -> bool {
    true
}

/// Checks for [`ByValue`].
pub const fn by_value<T: ByValue + ?Sized>() -> bool {
    true
}

/// Checks for [`ByReference`].
pub const fn by_reference<T: ByReference + ?Sized>() -> bool {
    true
}

/// Checks for [`ByReferenceWith`].
pub const fn by_reference_with<T: ByReferenceWith<D> + ?Sized, D>() -> bool {
    true
}

/// Checks for [`ByMutableReference`].
pub const fn by_mutable_reference<T: ByMutableReference + ?Sized>() -> bool {
    true
}

/// Checks for [`Object`].
pub const fn is_object<T: Object<D> + ?Sized, D>() -> bool {
    true
}

/// Checks for [`BySerde`].
#[cfg(feature = "serde")]
pub const fn by_serde<T: BySerde + ?Sized>() -> bool {
    true
}

/// Checks for [`Borrows`].
pub const fn borrows<T: Borrows<D> + ?Sized, D>() -> bool {
    true
}

/// Checks for [`Copied`].
pub const fn is_copied<T: Copied + ?Sized>() -> bool {
    true
}
