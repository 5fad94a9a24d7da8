//! `Bytes`. A large one stays where it is, and each slice of it holds the image that owns it.
//!
//! One that is passed on has to hold its first owner directly. If a sink held the host's `Bytes` of
//! a source in the same loader, that lease would keep the sink's own hooks from running.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::{Arc, Weak};

use abi_stable::std_types::{RErr, ROk, RResult, RSlice, RVec, Tuple2};
use bytes::Bytes;

use super::catalog::Catalog;
use super::described::as_itself;
use super::{Handle, Value};
use crate::abi::Object;
use crate::fork::Mutex;

/// Up to here a copy is cheaper than a handle.
const MAX_COPIED: usize = 4096;

/// Keeps memory alive, and the code that frees it mapped.
#[crate::interface(name = "Bytes")]
trait Buffer {}

impl Buffer for Bytes {}

/// Memory of another side's.
struct Borrowed {
    memory: &'static [u8],
    keeper: Handle<dyn Buffer>,
}

struct Owner(Arc<Borrowed>);

/// The bit length of its size, its start, and its own address, since the same memory can arrive twice.
type Key = (u32, usize, usize);

/// Each with where it ends.
static BORROWED: Mutex<BTreeMap<Key, (usize, Weak<Borrowed>)>> = Mutex::new(BTreeMap::new());

impl Borrowed {
    fn key(&self) -> Key {
        (
            self.memory.len().ilog2(),
            self.memory.as_ptr().addr(),
            std::ptr::from_ref(self).addr(),
        )
    }

    /// The one that `bytes` is a part of. Within one class of size, few start near enough to be that.
    fn around(bytes: &[u8]) -> Option<Arc<Self>> {
        let registry = BORROWED.locked();
        let start = bytes.as_ptr().addr();
        let (&(largest, ..), _) = registry.last_key_value()?;
        let near =
            |class: u32| registry.range((class, start.saturating_sub(2 << class), 0)..=(class, start, usize::MAX));
        let candidates = (bytes.len().ilog2()..=largest).flat_map(near).map(|(_, entry)| entry);
        candidates
            .filter(|(end, _)| start + bytes.len() <= *end)
            .find_map(|(_, borrowed)| borrowed.upgrade())
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        BORROWED.locked().remove(&self.key());
    }
}

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        self.0.memory
    }
}

// SAFETY: the memory is copied, or its keeper crosses with it and lives as long as any use of it.
unsafe impl Value for Bytes {
    type Wire = RResult<Tuple2<RSlice<'static, u8>, Object>, RVec<u8>>;

    fn describe(_: &mut Catalog) -> String {
        "Bytes".to_owned()
    }

    fn lower(self) -> Self::Wire {
        if self.len() <= MAX_COPIED {
            return RErr(Vec::from(self).into());
        }
        // SAFETY: the keeper below has this memory, which does not move with a `Bytes`.
        let memory = unsafe { RSlice::from_raw_parts(self.as_ptr(), self.len()) };
        let keeper = Borrowed::around(&self).map_or_else(|| Handle::new(self), |borrowed| borrowed.keeper.clone());
        ROk(Tuple2(memory, keeper.lower()))
    }

    unsafe fn lift(wire: Self::Wire, place: &Location<'_>) -> Self {
        let (memory, keeper) = match wire {
            // SAFETY: the caller's promise covers the keeper.
            ROk(Tuple2(memory, keeper)) => (memory.as_slice(), unsafe { Handle::lift(keeper, place) }),
            RErr(copied) => return copied.into_vec().into(),
        };
        // It is from a finaliser, so its memory is there now and about to go.
        if Handle::is_revoked(&keeper) {
            return Self::copy_from_slice(memory);
        }
        let borrowed = Arc::new(Borrowed { memory, keeper });
        BORROWED.locked().insert(
            borrowed.key(),
            (memory.as_ptr_range().end.addr(), Arc::downgrade(&borrowed)),
        );
        Self::from_owner(Owner(borrowed))
    }
}

as_itself!([] Bytes);
