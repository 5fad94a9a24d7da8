//! The life of an untyped [`Object`], from the side that holds it.

use std::ffi::c_void;
use std::panic::Location;

#[cfg(not(feature = "host"))]
use super::unhosted::CLAIMS;
use crate::LoaderId;
use crate::abi::{ClaimTable, Method, Newborn, Object, PartyRef};
#[cfg(feature = "host")]
use crate::host::CLAIMS;
use crate::image::mooring;
use crate::panic::contain;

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
    pub(super) fn new<T: Send + Sync + 'static>(
        value: T,
        interface: &str,
        table: &'static [Method],
        made: &Location<'_>,
    ) -> Self {
        unsafe extern "C" fn drop_value<T>(data: *mut c_void) {
            // SAFETY: called once, with the box made below, when the last claim has ended.
            if let Err(message) = contain(|| drop(unsafe { Box::from_raw(data.cast::<T>()) })) {
                tracing::warn!("dropping a `{}` panicked: {message}", std::any::type_name::<T>());
            }
        }

        let data = Box::into_raw(Box::new(value)).cast();
        let (claims, party) = side();
        let newborn = Newborn {
            data,
            drop: drop_value::<T>,
            methods: table.len(),
            interface: interface.into(),
            made: made.into(),
        };
        // SAFETY: `party` is this side's own, and `drop_value::<T>` matches `data`.
        Self { data, table: table.as_ptr(), claim: unsafe { (claims.adopt)(party, newborn) } }
    }

    pub(super) fn duplicate(&self, place: &Location<'_>) -> Self {
        // SAFETY: `self` owns its claim.
        Self { claim: unsafe { (side().0.duplicate)(self.claim, place.into()) }, ..*self }
    }

    /// Takes over an object that has just crossed to this side, which knows `methods` of it.
    pub(super) fn receive(&mut self, methods: usize, place: &Location<'_>) {
        let (claims, party) = side();
        // SAFETY: `self` owns its claim, and `party` is this side's own.
        unsafe { (claims.receive)(party, self.claim, methods, place.into()) }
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
