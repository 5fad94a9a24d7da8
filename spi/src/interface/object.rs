//! The life of an untyped [`Object`], from the side that holds it.

use std::ffi::c_void;
use std::panic::Location;
use std::sync::atomic::Ordering;

use super::ImplementedBy;
#[cfg(not(feature = "host"))]
use super::unhosted::CLAIMS;
use crate::LoaderId;
use crate::abi::{Claim, ClaimTable, Newborn, Object, PartyRef};
#[cfg(feature = "host")]
use crate::host::CLAIMS;
use crate::image::mooring;
use crate::panic::{contain, note};

/// Who counts references, and who this side is to them.
fn side() -> (&'static ClaimTable, PartyRef) {
    match mooring() {
        Some(mooring) => (&mooring.services.claims, mooring.party),
        None => (&CLAIMS, PartyRef(std::ptr::null())),
    }
}

// SAFETY: `Object::new` takes only `Send + Sync` values, and claims are thread-safe.
unsafe impl Send for Object {}
// SAFETY: as for `Send`.
unsafe impl Sync for Object {}

impl Object {
    pub(super) fn new<I: ImplementedBy<T> + ?Sized, T: Send + Sync + 'static>(value: T, made: &Location<'_>) -> Self {
        unsafe extern "C" fn drop_value<T>(data: *mut c_void) {
            // SAFETY: called once, with the box made below, when the last claim has ended.
            if let Err(message) = contain(|| drop(unsafe { Box::from_raw(data.cast::<T>()) })) {
                note!(WARN, "dropping a `{}` panicked: {message}", std::any::type_name::<T>());
            }
        }

        let data = Box::into_raw(Box::new(value)).cast();
        let (claims, party) = side();
        let newborn = Newborn {
            data,
            drop: drop_value::<T>,
            methods: I::TABLE.len(),
            interface: I::NAME.into(),
            made: made.into(),
        };
        // SAFETY: `party` is this side's own, and `drop_value::<T>` matches `data`.
        let claim = unsafe { (claims.adopt)(party, newborn) };
        Self { data, table: I::TABLE.as_ptr(), signatures: I::signatures().as_ptr(), claim }
    }

    pub(super) fn duplicate(&self, place: &Location<'_>) -> Self {
        // SAFETY: `self` owns its claim.
        Self { claim: unsafe { (side().0.duplicate)(self.claim, place.into()) }, ..*self }
    }

    /// Takes over an object that has just crossed to this side, which knows methods with these signatures.
    ///
    /// A lookup compares two sides, but an object can come from a third that neither has met.
    pub(super) fn receive(&mut self, known: &[u64], place: &Location<'_>) {
        let (claims, party) = side();
        let offered = self.claim().methods.load(Ordering::Relaxed);
        // SAFETY: `self` owns its claim, which covers that many signatures. `party` is this side's own.
        unsafe {
            let agreed =
                (0..offered).zip(known).take_while(|&(index, &ours)| *self.signatures.add(index) == ours).count();
            (claims.receive)(party, self.claim, agreed, place.into());
        }
    }

    #[inline]
    pub(super) fn claim(&self) -> &Claim {
        // SAFETY: `self` owns its claim.
        unsafe { &*self.claim }
    }

    pub(super) fn owner(&self) -> LoaderId {
        // SAFETY: `self` owns its claim.
        LoaderId(unsafe { (side().0.owner)(self.claim) })
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `self` owns its claim, and never uses it again.
        unsafe { (side().0.release)(self.claim) }
    }
}
