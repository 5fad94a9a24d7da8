//! The fields and variants that one side may have and the other not.
//!
//! Each crosses in a box of its own, with its place and a hash of its name and type, so the wire form of a type that grows never changes.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::panic::Location;
use std::sync::Arc;

use abi_stable::std_types::{ROption, RVec};

use super::Value;
use super::catalog::{Catalog, signature};
use super::conversions::convert;
use super::unread::Unread;
use crate::abi::Addition;
use crate::fork::Mutex;
use crate::panic::refuse;

/// The `OTHER` of a struct.
pub const FIELDS: usize = usize::MAX;

/// The `OTHER` of an enum that has no `#[cross(other)]`.
pub const NO_OTHER: usize = usize::MAX - 1;

const AMBIGUOUS: &str = "the callee has run, but its changes to a `&mut` argument were not taken, since it lacks a field \
                         or variant of values there that it may have moved or added: rebuild it, or pass one at a time";

/// A tree of pairs with an `Option` for each addition that this side knows.
///
/// `OTHER` is the index of the variant that stands for those that a side lacks.
#[derive(Default)]
pub struct Added<T, const OTHER: usize>(pub T);

/// Goes with an addition, and makes the hash of its name a part of its type.
pub struct Named<const HASH: u64>;

convert!([const HASH: u64] Named<HASH> as (): |_| HASH.to_string(), |_| (), |()| Self);

/// Such a tree. `index` counts its leaves.
pub trait Slots: Default + 'static {
    const COUNT: usize;

    /// `tree` is the type of the whole.
    fn lower_into(self, tree: TypeId, index: usize, additions: &mut RVec<Addition>);

    /// What the slot has already is the value that was sent.
    ///
    /// # Safety
    ///
    /// The sender of `addition` is still mapped.
    unsafe fn lift_from(&mut self, index: usize, addition: &Addition, place: &Location<'_>);

    fn has(&self, index: usize) -> bool;

    /// Gives `visitor` the type of a slot. There has to be one at `index`.
    fn visit<V: SlotVisitor>(index: usize, visitor: V) -> V::Output;
}

/// Work that depends on the type of one slot.
pub trait SlotVisitor {
    type Output;

    fn visit<T: Value>(self) -> Self::Output;
}

/// What an addition's `data` points to. The receiver knows only the first field.
#[repr(C)]
struct Boxed<Wire> {
    wire: ROption<Wire>,
    /// Who wants to know if that is not taken.
    unread: Option<Arc<Unread>>,
    identity: (TypeId, usize),
}

impl<T: Slots, const OTHER: usize> Added<T, OTHER> {
    /// # Safety
    ///
    /// The sender of `additions` is still mapped.
    unsafe fn filled(mut slots: T, additions: &[Addition], place: &Location<'_>) -> Self {
        for addition in additions.iter().filter(|addition| addition.index < T::COUNT) {
            // SAFETY: the caller's promise.
            unsafe { slots.lift_from(addition.index, addition, place) };
        }
        Self(slots)
    }

    /// What the callee may have dropped from a value that comes back as `additions`.
    fn lacking(additions: &[Addition]) -> Vec<(usize, usize)> {
        let may_lack = OTHER == FIELDS || additions.iter().any(|variant| variant.index == OTHER);
        if may_lack {
            Unread::of_returned(TypeId::of::<Self>())
        } else {
            Vec::new()
        }
    }
}

// SAFETY: what it knows is lifted as its own type once the hashes agree, and the rest is freed by its maker.
unsafe impl<T: Slots, const OTHER: usize> Value for Added<T, OTHER> {
    type Wire = RVec<Addition>;

    fn describe(_: &mut Catalog) -> String {
        "..".to_owned()
    }

    fn lower(self) -> Self::Wire {
        let mut additions = RVec::new();
        self.0.lower_into(TypeId::of::<Self>(), 0, &mut additions);
        additions
    }

    unsafe fn lift(additions: Self::Wire, place: &Location<'_>) -> Self {
        // The callee may have moved items about, so nobody can tell which of those that were sent this one is.
        if !Self::lacking(&additions).is_empty() {
            refuse(AMBIGUOUS);
        }
        // SAFETY: the caller's promise.
        unsafe { Self::filled(T::default(), &additions, place) }
    }

    unsafe fn lift_over(additions: Self::Wire, sent: Self, place: &Location<'_>) -> Self {
        let lacking = Self::lacking(&additions);
        // The callee may have swapped them.
        if lacking.iter().any(|&(_, values)| values > 1) {
            refuse(AMBIGUOUS);
        }
        if OTHER != FIELDS && lacking.into_iter().any(|(variant, _)| sent.0.has(variant)) {
            return sent;
        }
        let is_same_shape = OTHER == FIELDS || additions.iter().all(|variant| sent.0.has(variant.index));
        // SAFETY: the caller's promise.
        unsafe { Self::filled(if is_same_shape { sent.0 } else { T::default() }, &additions, place) }
    }
}

impl Slots for () {
    const COUNT: usize = 0;

    fn lower_into(self, _: TypeId, _: usize, _: &mut RVec<Addition>) {}

    unsafe fn lift_from(&mut self, _: usize, _: &Addition, _: &Location<'_>) {}

    fn has(&self, _: usize) -> bool {
        false
    }

    fn visit<V: SlotVisitor>(_: usize, _: V) -> V::Output {
        unreachable!("it has no slot")
    }
}

impl<A: Slots, B: Slots> Slots for (A, B) {
    const COUNT: usize = A::COUNT + B::COUNT;

    fn lower_into(self, tree: TypeId, index: usize, additions: &mut RVec<Addition>) {
        self.0.lower_into(tree, index, additions);
        self.1.lower_into(tree, index + A::COUNT, additions);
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

    fn has(&self, index: usize) -> bool {
        index
            .checked_sub(A::COUNT)
            .map_or_else(|| self.0.has(index), |index| self.1.has(index))
    }

    fn visit<V: SlotVisitor>(index: usize, visitor: V) -> V::Output {
        match index.checked_sub(A::COUNT) {
            None => A::visit(index, visitor),
            Some(index) => B::visit(index, visitor),
        }
    }
}

impl<T: Value> Slots for Option<T> {
    const COUNT: usize = 1;

    fn lower_into(self, tree: TypeId, index: usize, additions: &mut RVec<Addition>) {
        if let Some(value) = self {
            additions.push(Addition::new::<T>(ROption::RSome(value.lower()), (tree, index)));
        }
    }

    unsafe fn lift_from(&mut self, _: usize, addition: &Addition, place: &Location<'_>) {
        // SAFETY: the caller's promise.
        *self = unsafe { Self::lift_over(addition.take::<T>(), self.take(), place) };
    }

    fn has(&self, index: usize) -> bool {
        index == 0 && self.is_some()
    }

    fn visit<V: SlotVisitor>(_: usize, visitor: V) -> V::Output {
        visitor.visit::<T>()
    }
}

impl Addition {
    /// `identity` is the type of the whole tree, and the slot's index in that.
    pub(super) fn new<T: Value>(wire: ROption<T::Wire>, identity: (TypeId, usize)) -> Self {
        unsafe extern "C" fn free<Wire>(data: *mut c_void) {
            // SAFETY: called once, with the box made below.
            let boxed = unsafe { Box::from_raw(data.cast::<Boxed<Wire>>()) };
            if let (ROption::RSome(_), Some(unread)) = (&boxed.wire, &boxed.unread) {
                unread.add(boxed.identity);
            }
        }
        let unread = Unread::of_sent();
        Self {
            index: identity.1,
            signature: signature_of::<T>(),
            data: Box::into_raw(Box::new(Boxed { wire, unread, identity })).cast(),
            free: free::<T::Wire>,
        }
    }

    /// # Safety
    ///
    /// Its sender is still mapped.
    pub(super) unsafe fn take<T: Value>(&self) -> ROption<T::Wire> {
        // A lookup compares two sides, but a value can come from a third that neither has met.
        if self.signature != signature_of::<T>() {
            refuse("a field or variant that was added has another name or type on the other side");
        }
        // SAFETY: the hash says that it is of this type, and the caller's promise.
        unsafe { (*self.data.cast::<ROption<T::Wire>>()).take() }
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
        assert!(
            cross(deleting::Action::Delete)
                .unwrap_err()
                .contains("another name or type")
        );
    }
}
