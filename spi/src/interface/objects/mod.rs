//! Objects that cross under the names that an engine has for them: `Box<dyn Trait>`, `&dyn Trait` or `Self::Type`.
//!
//! Each is an [`Object`](crate::abi::Object) on the way, as a [`Handle`](crate::Handle) is. The sender serves its
//! pointer through the interface's table. The receiver gets a *proxy*: a type that implements the trait by calling a handle.
//!
//! **Which type is the proxy.** With `impl_for_handle` it is the handle itself. Otherwise the macro declares one, since a
//! type of ours would conflict with a blanket implementation of the user's.
//!
//! **Why a proxy can be trusted with less than a handle is.** A handle is `Send + Sync + 'static`, and a trait object may be
//! none of those. Its proxy is only ever seen as the same `dyn` type that was sent, which both sides have compared. It has
//! the view [`Hidden`], so that not even a trait that extends `Any` can get the handle out.

mod associated;
mod borrowed;
mod boxed;
mod lent;
mod pointer;
mod proxy;
pub(crate) mod standard;

pub use associated::{Made, Unique, into_own, own_mut, own_ref, unique};
pub use borrowed::Borrowed;
pub use boxed::Boxed;
pub use lent::Lent;
pub use pointer::{Dyn, Pointer};
pub use proxy::{Hidden, Proxied, Proxy, Wraps, handle_mut, handle_ref, into_handle, wrap};
