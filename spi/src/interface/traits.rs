//! What `#[interface]` implements.

use std::any::TypeId;

use super::catalog::Catalog;
use crate::abi::{Member, Method, Table};

/// `dyn Trait`, for a trait marked [`interface`](crate::interface).
///
/// # Safety
///
/// Only that attribute may implement it. It makes `Calls` a transparent wrapper of what a handle wraps.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an interface",
    label = "its methods could not be called from the other side",
    note = "put `#[unmoor_spi::interface]` on the trait, and name it here as `dyn Trait`",
    note = "on an associated type that is a value, write `#[cross(value)]`"
)]
pub unsafe trait Interface: 'static {
    /// The name under which it is exported and looked up.
    const NAME: &'static str;
    /// The trait's methods as a [`Handle`](crate::Handle) offers them, each of which can fail with a [`CallError`](crate::CallError).
    type Calls: Send + Sync;
    /// The same for a handle of the view `V`. It dereferences to those of each supertrait in turn, and then to `Rest`.
    #[doc(hidden)]
    type CallsOf<V: ?Sized, Rest>;
    /// One for each supertrait, and then one for each method. An object's table has the same order.
    #[doc(hidden)]
    const MEMBERS: &'static [fn(&mut Catalog) -> Member];
    /// Each looks for an interface's table, starting from that of one supertrait.
    #[doc(hidden)]
    const SUPERTRAITS: &'static [unsafe fn(Table, TypeId) -> Option<Table>];
    #[doc(hidden)]
    const IS_SHAREABLE: bool;
    #[doc(hidden)]
    #[cfg(unmoor_isolates)]
    const BRIDGE: &'static super::bridge::Bridge;
    /// They are at an address that no other interface and no other side has.
    #[doc(hidden)]
    fn signatures() -> &'static [u64];
}

/// What a [`Handle`](crate::Handle) can be a handle to: an [`Interface`], or a [`Unique`](crate::Unique) one.
///
/// # Safety
///
/// Only this crate may implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an interface",
    note = "put `#[unmoor_spi::interface]` on the trait, and name it here as `dyn Trait`"
)]
pub unsafe trait View: 'static {
    /// The interface whose table the object has.
    type Declared: Interface + ?Sized;
    /// Its methods, as the handle offers them.
    type Calls;
}

// SAFETY: the interface's own promise.
#[diagnostic::do_not_recommend]
unsafe impl<I: Interface + ?Sized> View for I {
    type Declared = I;
    type Calls = I::Calls;
}

/// Says that a `T` can stand behind a [`Handle`](crate::Handle) to this interface.
///
/// It implements the trait, and it is `Sync` if any method takes `&self`.
///
/// # Safety
///
/// Only the [`interface`](crate::interface) attribute may implement it.
#[diagnostic::on_unimplemented(message = "`{T}` does not implement the interface `{Self}`")]
pub unsafe trait ImplementedBy<T>: Interface {
    #[doc(hidden)]
    const TABLE: &'static [Method];
}

/// As [`ImplementedBy`], for a pointer to the trait object `O`.
///
/// # Safety
///
/// Only the [`interface`](crate::interface) attribute may implement it.
pub unsafe trait ServedBy<O: ?Sized>: Interface {
    /// A method that a trait object lacks refuses its call.
    const TABLE: &'static [Method];
}

/// An interface whose methods all take `&self`, so that its handles can be cloned.
///
/// # Safety
///
/// Only the [`interface`](crate::interface) attribute may implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has methods that take `&mut self` or `self`, so its handles cannot be cloned"
)]
pub unsafe trait Shareable: Interface {}
