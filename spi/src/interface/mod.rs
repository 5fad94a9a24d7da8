//! Calling Rust traits across images.
//!
//! A [`Value`] is *lowered* to a form with a stable layout by one side and at once *lifted* by the
//! other, which copies it into its own memory. Only a [`Handle`] keeps pointing at its maker, and
//! the host counts each one. Buffers, streams and trait objects have one inside.

pub(crate) mod adapters;
#[cfg(unmoor_isolates)]
pub(crate) mod bridge;
#[cfg(not(unmoor_isolates))]
#[path = "unbridged.rs"]
pub(crate) mod bridge;
mod buffer;
pub(crate) mod call;
pub(crate) mod catalog;
pub(crate) mod conversions;
mod crates;
mod depth;
pub(crate) mod described;
#[cfg(unix)]
mod descriptors;
mod digest;
#[cfg(feature = "serde")]
pub(crate) mod encoded;
pub(crate) mod error;
mod failures;
pub(crate) mod growth;
pub(crate) mod handle;
pub(crate) mod holder;
pub(crate) mod kept;
pub(crate) mod object;
pub(crate) mod objects;
pub(crate) mod param;
pub(crate) mod polling;
pub(crate) mod probe;
pub(crate) mod remote;
pub mod rules;
pub(crate) mod settle;
pub(crate) mod supertraits;
mod thread;
pub(crate) mod traits;
#[cfg(not(feature = "host"))]
mod unhosted;
mod unread;
pub(crate) mod value;

#[cfg(feature = "serde")]
pub use encoded::Serde;
pub use error::{CallError, LookupError};
pub use handle::Handle;
pub use polling::Items;
pub use traits::{ImplementedBy, Interface, Shareable};
#[cfg(feature = "host")]
pub(crate) use value::Companion;
pub use value::Value;
