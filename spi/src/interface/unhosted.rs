//! Plain reference counting, so that handles work in a connector's own unit tests.

use std::ffi::c_void;
use std::sync::Arc;

use crate::abi::{Claim, ClaimTable, Newborn, PartyRef, Place};

pub(super) static CLAIMS: ClaimTable = ClaimTable { adopt, duplicate, receive, release, owner };

#[repr(C)]
struct Counted {
    claim: Claim,
    data: *mut c_void,
    drop: unsafe extern "C" fn(*mut c_void),
}

// SAFETY: objects are made from `Send + Sync` values only.
unsafe impl Send for Counted {}
// SAFETY: as for `Send`.
unsafe impl Sync for Counted {}

impl Drop for Counted {
    fn drop(&mut self) {
        // SAFETY: this was the last reference to `data`.
        unsafe { (self.drop)(self.data) }
    }
}

extern "C" fn adopt(_: PartyRef, Newborn { data, drop, methods, .. }: Newborn<'_>) -> *const Claim {
    Arc::into_raw(Arc::new(Counted { claim: Claim::new(methods), data, drop })).cast()
}

unsafe extern "C" fn duplicate(claim: *const Claim, _: Place<'_>) -> *const Claim {
    // SAFETY: the caller owns one count of what `adopt` returned.
    unsafe { Arc::increment_strong_count(claim.cast::<Counted>()) };
    claim
}

extern "C" fn receive(_: PartyRef, _: *const Claim, _: usize, _: Place<'_>) {}

unsafe extern "C" fn release(claim: *const Claim) {
    // SAFETY: the caller gives up its count of what `adopt` returned.
    unsafe { Arc::decrement_strong_count(claim.cast::<Counted>()) }
}

extern "C" fn owner(_: *const Claim) -> u64 {
    0
}
