//! The fields and variants that one side may have and the other not.
//!
//! Each crosses in a box of its own, with its place and a hash of its name and type, so the wire form of a type that grows never changes.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::panic::Location;

use abi_stable::std_types::{ROption, RVec};

use super::Value;
use super::catalog::{Catalog, signature};
use super::conversions::convert;
use crate::abi::Addition;
use crate::fork::Mutex;
use crate::panic::refuse;

/// A tree of pairs with an `Option` for each addition that this side knows.
#[derive(Default)]
pub struct Added<T>(pub T);

/// Goes with an addition, and makes the hash of its name a part of its type.
pub struct Named<const HASH: u64>;

convert!([const HASH: u64] Named<HASH> as (): |_| HASH.to_string(), |_| (), |()| Self);

/// Such a tree. `index` counts its leaves.
pub trait Slots: Default + 'static {
    const COUNT: usize;

    fn lower_into(self, index: usize, additions: &mut RVec<Addition>);

    /// # Safety
    ///
    /// The sender of `addition` is still mapped.
    unsafe fn lift_from(&mut self, index: usize, addition: &Addition, place: &Location<'_>);
}

// SAFETY: what it knows is lifted as its own type once the hashes agree, and the rest is freed by its maker.
unsafe impl<T: Slots> Value for Added<T> {
    type Wire = RVec<Addition>;

    fn describe(_: &mut Catalog) -> String {
        "..".to_owned()
    }

    fn lower(self) -> Self::Wire {
        let mut additions = RVec::new();
        self.0.lower_into(0, &mut additions);
        additions
    }

    unsafe fn lift(additions: Self::Wire, place: &Location<'_>) -> Self {
        let mut slots = T::default();
        for addition in additions.iter().filter(|addition| addition.index < T::COUNT) {
            // SAFETY: the caller's promise.
            unsafe { slots.lift_from(addition.index, addition, place) };
        }
        Self(slots)
    }
}

impl Slots for () {
    const COUNT: usize = 0;

    fn lower_into(self, _: usize, _: &mut RVec<Addition>) {}
    unsafe fn lift_from(&mut self, _: usize, _: &Addition, _: &Location<'_>) {}
}

impl<A: Slots, B: Slots> Slots for (A, B) {
    const COUNT: usize = A::COUNT + B::COUNT;

    fn lower_into(self, index: usize, additions: &mut RVec<Addition>) {
        self.0.lower_into(index, additions);
        self.1.lower_into(index + A::COUNT, additions);
    }

    unsafe fn lift_from(&mut self, index: usize, addition: &Addition, place: &Location<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            match index.checked_sub(A::COUNT) {
                None => self.0.lift_from(index, addition, place),
                Some(index) => self.1.lift_from(index, addition, place),
            }
        }
    }
}

impl<T: Value> Slots for Option<T> {
    const COUNT: usize = 1;

    fn lower_into(self, index: usize, additions: &mut RVec<Addition>) {
        unsafe extern "C" fn free<Wire>(data: *mut c_void) {
            // SAFETY: called once, with the box made below.
            drop(unsafe { Box::from_raw(data.cast::<ROption<Wire>>()) });
        }
        let Some(value) = self else { return };
        let data = Box::into_raw(Box::new(ROption::RSome(value.lower()))).cast();
        additions.push(Addition { index, signature: signature_of::<T>(), data, free: free::<T::Wire> });
    }

    unsafe fn lift_from(&mut self, _: usize, addition: &Addition, place: &Location<'_>) {
        // A lookup compares two sides, but a value can come from a third that neither has met.
        if addition.signature != signature_of::<T>() {
            refuse("a field or variant that was added has another name or type on the other side");
        }
        // SAFETY: the hash says that it is of this type, and the caller's promise.
        unsafe {
            let wire = (*addition.data.cast::<ROption<T::Wire>>()).take();
            *self = wire.into_option().map(|wire| T::lift(wire, place));
        }
    }
}

impl Drop for Addition {
    fn drop(&mut self) {
        // SAFETY: it owns the box, and a wire form never outlives the call that it is for.
        unsafe { (self.free)(self.data) }
    }
}

fn signature_of<T: Value>() -> u64 {
    static KNOWN: Mutex<BTreeMap<TypeId, u64>> = Mutex::new(BTreeMap::new());
    let known = KNOWN.locked().get(&TypeId::of::<T>()).copied();
    known.unwrap_or_else(|| {
        let hash = signature(|catalog| Catalog::member::<T>(T::describe(catalog)));
        KNOWN.locked().insert(TypeId::of::<T>(), hash);
        hash
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interface::value::Record;
    use crate::panic::contain;

    macro_rules! fork {
        ($module:ident, $added:ident) => {
            mod $module {
                #[derive(Debug, crate::Value)]
                #[cross(grows)]
                pub enum Action {
                    Keep,
                    $added,
                }
            }
        };
    }

    fork!(deleting, Delete);
    fork!(archiving, Archive);

    #[test]
    fn a_variant_from_a_fork_that_was_never_compared_is_not_taken_for_another() {
        let cross = |action: deleting::Action| {
            // SAFETY: that this is sound, though the descriptions differ, is what is being tested.
            contain(|| unsafe {
                archiving::Action::from_parts(Value::lift(action.into_parts().lower(), Location::caller()))
            })
        };
        assert!(matches!(cross(deleting::Action::Keep), Ok(archiving::Action::Keep)));
        assert!(cross(deleting::Action::Delete).unwrap_err().contains("another name or type"));
    }
}
