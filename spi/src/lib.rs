//! Release hooks and interfaces for Rust libraries that really unload.
//!
//! A *connector* is a `cdylib` that calls [`connector!`]. It stops what it started in
//! hooks, which the host calls once, when the last lease on the connector ends:
//!
//! ```
//! unmoor_spi::connector!(name = "demo");
//! unmoor_spi::release_hook!(stop_pruner);
//!
//! fn stop_pruner() {
//!     // Tell the thread to stop, and join it.
//! }
//! # fn main() {}
//! ```
//!
//! A static of [`lazy!`] needs no hook, since it is dropped then. [`RetireIdleThreads`] is the hook for a dependency's threads.
//!
//! Connectors and hosts call each other through traits marked [`interface`]: a connector offers
//! one with [`export!`], and the caller holds a [`Handle`].
//!
//! With the `host` feature, the `host` module loads, calls and releases connectors. It also loads libraries that know
//! nothing of Unmoor, and those that declare their hooks in C or C++ with `include/unmoor.h`.
//!
//! Connectors are trusted native code. Nothing here is a sandbox.

#![allow(unsafe_code, reason = "this crate is where the project's unsafe code lives")]

// The macros name this crate as others do.
extern crate self as unmoor_spi;

mod abi;
mod declare;
mod fork;
mod hook;
#[cfg(feature = "host")]
pub mod host;
mod image;
mod interface;
mod lazy;
mod loader_id;
mod panic;
mod runtime;
mod symbol;

pub use hook::{HookError, ReleaseContext, ReleaseHook, RetireIdleThreads};
pub use image::additions::{hand_over, handed_over, host_version};
pub use image::link::loader;
pub use image::parents::shared;
#[cfg(feature = "serde")]
pub use interface::Serde;
pub use interface::described::Described;
pub use interface::objects::{Proxy, Unique};
pub use interface::traits::View;
pub use interface::{CallError, Handle, ImplementedBy, Interface, Items, LookupError, Shareable, Value, rules};
pub use lazy::{Lazy, LazyError};
pub use loader_id::LoaderId;
pub use runtime::set_runtime;
pub use symbol::{SymbolType, sibling_symbol};
pub use unmoor_macros::{Value, interface, remote};

/// The text of `unmoor.h`, for a build script to write where its C compiler looks.
pub const C_HEADER: &str = include_str!("../include/unmoor.h");

/// What the macros expand to. Not part of the public API.
#[doc(hidden)]
pub mod __private {
    #[cfg(not(feature = "serde"))]
    pub use crate::__without_serde as with_serde;
    pub use crate::abi::{ConnectorTable, LAZY_ORDER, Method, Object, Table};
    pub use crate::fork::{Condvar, Mutex, MutexGuard, Repair, generation};
    pub use crate::image::additions::Offered;
    pub use crate::image::allocator::PrivateHeap;
    pub use crate::image::entry::table;
    pub use crate::image::registry::{
        EXPORTS, Exercise, Export, Finished, Hook, Runnable, default_order, manifest, name_of,
    };
    pub use crate::interface::adapters::{Contains, Mapped, Referred, apply, is_never};
    #[cfg(unmoor_isolates)]
    pub use crate::interface::bridge::{Bridge, Receiver, bridge, inherited_stub, server, stub};
    pub use crate::interface::call::{serve, serve_nothing};
    pub use crate::interface::catalog::{Catalog, Member, generic_signatures, signatures};
    pub use crate::interface::conversions::InArc;
    pub use crate::interface::described::DescribedInArc;
    #[cfg(feature = "serde")]
    pub use crate::interface::encoded::{Encoded, EncodedRef, SerdeOk};
    pub use crate::interface::growth::{Added, FIELDS, NO_OTHER, Named};
    pub use crate::interface::handle::{Typed, typed, typed_mut};
    pub use crate::interface::holder::{Holder, Own};
    pub use crate::interface::kept::{Copies, FOR_GOOD, Keepable, Lending};
    pub use crate::interface::object::This;
    pub use crate::interface::objects::standard::Shown;
    pub use crate::interface::objects::{
        Borrowed, Boxed, Dyn, Hidden, Lent, Made, Pointer, Proxied, Wraps, handle_mut, handle_ref, into_handle,
        into_own, own_mut, own_ref, unique, wrap,
    };
    pub use crate::interface::param::{Cowed, Either, End, Lend, List, Mutable, Optional, Pair, Param, Shared};
    pub use crate::interface::polling::{
        OwnedFuture, Scope, Started, at_once, is_send, pause, start_future, start_made_future, start_stream,
    };
    pub use crate::interface::probe::{Lacking, Probe};
    pub use crate::interface::remote::{Carries, Descriptions, Mirror, Skipped, Via, With};
    pub use crate::interface::settle::{Settle, SettleAnyValue, Settled};
    pub use crate::interface::supertraits::{find, implemented_by, served_by};
    pub use crate::interface::traits::ServedBy;
    pub use crate::interface::value::Record;
    pub use crate::panic::refuse;
    pub use crate::runtime::{set_fallible_runtime, within};
    pub use crate::{
        __as_itself as as_itself, __forward_standard as forward_standard, __with_bridge as with_bridge, CallError,
        Described, Handle, ImplementedBy, Interface, Items, Shareable, Unique, Value, View, rules,
    };
    #[cfg(feature = "serde")]
    pub use crate::{__with_serde as with_serde, Serde};
    pub use futures_core::Stream;
    pub use unmoor_macros::sort_keys;
    pub use {inventory, linkme};
}
