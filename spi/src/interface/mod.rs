//! Calling Rust traits across images.
//!
//! A [`Value`] is *lowered* to a form with a stable layout by one side and at once *lifted* by the
//! other, which copies it into its own memory. Only a [`Handle`] keeps pointing at its maker, and
//! the host counts each one.

pub(crate) mod call;
pub(crate) mod catalog;
mod conversions;
pub(crate) mod handle;
mod object;
pub(crate) mod param;
#[cfg(not(feature = "host"))]
mod unhosted;
pub(crate) mod value;

pub use handle::Handle;
pub use value::Value;

use crate::abi::{Member, Method};
use catalog::Catalog;
use handle::Typed;

/// `dyn Trait`, for a trait marked [`interface`](crate::interface).
///
/// # Safety
///
/// Only that attribute may implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an interface",
    note = "put `#[unmoor_spi::interface]` on the trait, and name it here as `dyn Trait`"
)]
pub unsafe trait Interface: 'static {
    /// The name under which it is exported and looked up.
    const NAME: &'static str;
    /// The trait's methods as a [`Handle`] offers them, each of which can fail with a [`CallError`].
    type Calls: Send + Sync;
    #[doc(hidden)]
    const MEMBERS: &'static [fn(&mut Catalog) -> Member];
    #[doc(hidden)]
    fn signatures() -> &'static [u64];
    #[doc(hidden)]
    fn wrap(object: Typed<Self>) -> Self::Calls;
    #[doc(hidden)]
    fn unwrap(calls: Self::Calls) -> Typed<Self>;
    #[doc(hidden)]
    fn peek(calls: &Self::Calls) -> &Typed<Self>;
}

/// Says that a `T` can stand behind a [`Handle`] to this interface.
///
/// # Safety
///
/// Only the [`interface`](crate::interface) attribute may implement it.
#[diagnostic::on_unimplemented(message = "`{T}` does not implement the interface `{Self}`")]
pub unsafe trait ImplementedBy<T>: Interface {
    #[doc(hidden)]
    const TABLE: &'static [Method];
}

/// An interface whose methods all take `&self`, so that its handles can be cloned.
///
/// # Safety
///
/// Only the [`interface`](crate::interface) attribute may implement it.
#[diagnostic::on_unimplemented(message = "`{Self}` has `&mut self` methods, so its handles cannot be cloned")]
pub unsafe trait Shareable: Interface {}

/// Why a call through a [`Handle`] gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum CallError {
    /// The method panicked, and the panic was caught on its own side.
    #[error("`{interface}::{method}` panicked: {message}")]
    Panicked { interface: &'static str, method: &'static str, message: String },
    /// The object's side was built before this method was added.
    #[error("`{interface}::{method}` is missing: the other side was built against another version of `{interface}`")]
    Missing { interface: &'static str, method: &'static str },
    /// The object's image is being unloaded, or has been.
    #[error("`{interface}::{method}` cannot be called: its connector was released")]
    Revoked { interface: &'static str, method: &'static str },
}

/// Why an exported interface could not be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum LookupError {
    /// Nothing that was searched exports it.
    #[error("`{interface}` is not exported by {searched}")]
    NotExported { interface: String, searched: String },
    /// More than one connector exports it, and none was named.
    #[error("`{interface}` is exported by {}: name the one that you want", connectors.join(" and "))]
    Ambiguous { interface: String, connectors: Vec<String> },
    /// The two sides were built against different definitions.
    #[error("connector `{connector}` was built against another `{interface}`: {difference}")]
    Mismatch { interface: String, connector: String, difference: String },
    /// The exported expression panicked.
    #[error("connector `{connector}` panicked while making its `{interface}`: {message}")]
    Panicked { interface: String, connector: String, message: String },
}
