//! Child-first libraries: an image is its connector and a private copy of each library that it needs.
//!
//! Only glibc and libgcc, what the author vouches for, and what cannot be copied are shared.
//!
//! 1. **[Plan](plan).** Follow `DT_NEEDED` from the connector, [searching](search) as the linker
//!    would. What a shared library needs is shared too, or the two would disagree about its state.
//! 2. **[Copy](copies).** Each other file becomes a [`Source`]: a sealed memfd whose imports are bound
//!    to the image's thunks, and whose constructors and finalisers are left to the host. Copies name each other, and
//!    themselves, by their paths in `/proc`. So nobody finds one by its soname, and one `dlopen`
//!    loads them all in the linker's own order.
//! 3. **Open**, with `RTLD_DEEPBIND`, so that a host which has the same library does not capture
//!    their calls. That would also hide the host's `malloc` and its copies of `environ` and
//!    `stdout`, so imports of those were bound beforehand.
//!
//! A library that the image opens later starts a further [`Family`], by the same steps. The
//! ledger's `Members` has them all, and they stay until the image closes. They are then [kept](opened) for the next.
//!
//! A process has one library of each name, and so has an image, with one exception. If a new family needs a newer version
//! of a library than the image has, as two vendors' drivers may of libstdc++, the linker would refuse it. That family
//! starts a [`Namespace`] instead, and gets copies of its own of all that it needs.

mod copies;
mod for_guests;
mod identity;
mod ld_cache;
mod links;
mod memory;
mod opened;
mod plan;
mod search;
mod source;

use std::sync::Arc;

pub(crate) use for_guests::GuestCopy;
pub(super) use identity::{Identity, Shared};
pub(super) use links::{Namespace, Setting};
pub(super) use opened::OpenedFamilies;
pub(super) use plan::Plan;
pub(super) use source::Source;

/// The files that one `dlopen` brings into an image.
pub(crate) struct Family {
    /// The one to open is the first.
    pub copies: Vec<Arc<Source>>,
    pub shared: Vec<Shared>,
    pub namespace: Namespace,
    /// Whether the linker has to look in the family before it looks in the host.
    pub is_deep: bool,
    /// The memory that the copies take.
    pub bytes: u64,
}
