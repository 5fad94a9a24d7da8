//! Counts every reference to an interface object, and turns those that cross loaders into holds.
//!
//! | Holder | Hold on the owner's loader |
//! |---|---|
//! | the host | a lease; a loan if the last lease has already ended |
//! | another loader | a loan |
//! | the same loader | none |

use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::loader::{Hold, Note};
use super::party::Party;
use super::sync::{Lock, Mutex};
use crate::abi::{Claim, ClaimTable, Newborn, PartyRef, Place};

pub(crate) const CLAIMS: ClaimTable = ClaimTable { adopt, duplicate, receive, release, owner };

/// What reports say about an object.
pub(super) struct Origin {
    pub interface: String,
    pub made_at: String,
    /// `None` for the host.
    pub owner: Option<Arc<Party>>,
}

/// One object, shared by its claims.
struct Claimed {
    origin: Arc<Origin>,
    data: *mut c_void,
    drop: unsafe extern "C" fn(*mut c_void),
    /// Its owner's code may be gone, so it is left to the sweep of that heap.
    is_abandoned: AtomicBool,
}

// SAFETY: objects are made from `Send + Sync` values only.
unsafe impl Send for Claimed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Claimed {}

impl Drop for Claimed {
    fn drop(&mut self) {
        if !*self.is_abandoned.get_mut() {
            // SAFETY: the last claim was not revoked. So it still has its hold, or needs none
            // because the owner is the host or the loader whose code is dropping it.
            unsafe { (self.drop)(self.data) }
        }
    }
}

/// Fields drop in order: the object, which runs its owner's code, goes before the hold on that code.
#[repr(C)]
struct Record {
    claim: Claim,
    object: Arc<Claimed>,
    custody: Mutex<Custody>,
}

#[derive(Default)]
struct Custody {
    holder: Option<Arc<Party>>,
    _hold: Option<Hold>,
}

impl Record {
    fn create(object: Arc<Claimed>, methods: usize, holder: Option<Arc<Party>>, place: Place<'_>) -> *const Claim {
        let record = Box::into_raw(Box::new(Self { claim: Claim::new(methods), object, custody: Mutex::default() }));
        // SAFETY: it was just made, and lives until `release`.
        unsafe { &*record }.hand_to(holder, place);
        record.cast()
    }

    /// # Safety
    ///
    /// `claim` is from `create`, and is not released during `'a`.
    unsafe fn behind<'a>(claim: *const Claim) -> &'a Self {
        // SAFETY: a claim is the first field of its record.
        unsafe { &*claim.cast() }
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    fn owner(&self) -> Option<&Arc<Party>> {
        self.object.origin.owner.as_ref()
    }

    fn hand_to(&self, holder: Option<Arc<Party>>, place: Place<'_>) {
        let foreign = self.owner().filter(|owner| holder.as_ref().is_none_or(|holder| holder.loader != owner.loader));
        let hold = foreign.and_then(|owner| self.hold(owner, holder.clone(), place));
        // The new hold is taken first, so that the count never touches zero in between.
        let before = std::mem::replace(&mut *self.custody.locked(), Custody { holder: holder.clone(), _hold: hold });
        if let Some(before) = &before.holder {
            before.held.0.locked().remove(&self.address());
        }
        if let Some(holder) = holder {
            holder.held.0.locked().insert(self.address());
        }
    }

    fn hold(&self, owner: &Party, holder: Option<Arc<Party>>, place: Place<'_>) -> Option<Hold> {
        let by_host = holder.is_none();
        let note = Note::Object { origin: self.object.origin.clone(), holder, taken_at: spell(place) };
        let hold = owner.core.upgrade().and_then(|core| {
            let leased = if by_host { core.lease(note) } else { Err(note) };
            leased.or_else(|note| core.lend(note)).ok()
        });
        if hold.is_none() {
            self.revoke();
        }
        hold
    }

    fn revoke(&self) {
        self.object.is_abandoned.store(true, Ordering::Relaxed);
        self.claim.is_revoked.store(true, Ordering::Relaxed);
        self.claim.methods.store(0, Ordering::Relaxed);
    }
}

fn spell(place: Place<'_>) -> String {
    format!("{}:{}", place.file, place.line)
}

/// The claims that one image holds, by address. Each is removed before its record is freed.
#[derive(Default)]
pub(super) struct Held(Mutex<HashSet<usize>>);

impl Held {
    fn each(&self, mut visit: impl FnMut(&Record)) {
        for &address in self.0.locked().iter() {
            // SAFETY: the record is in the set, and cannot leave it while the lock is held.
            visit(unsafe { Record::behind(std::ptr::with_exposed_provenance(address)) });
        }
    }
}

impl Party {
    /// How many handles this image holds to objects of the host and of other loaders.
    pub fn foreign_handles(&self) -> u64 {
        let mut count = 0;
        self.held.each(|record| count += u64::from(record.owner().is_none_or(|owner| owner.loader != self.loader)));
        count
    }

    /// Cuts this image off from its siblings, which may close before its finalisers run.
    pub fn revoke_sibling_handles(&self) {
        self.held.each(|record| {
            if record.owner().is_some_and(|owner| owner.loader == self.loader && !std::ptr::eq(&**owner, self)) {
                record.revoke();
            }
        });
    }

    /// Ends the claims that the image's statics left.
    ///
    /// # Safety
    ///
    /// Every image of this party's loader is gone.
    pub unsafe fn sweep_handles(&self) {
        self.held.each(|record| {
            if record.owner().is_some_and(|owner| owner.loader == self.loader) {
                record.revoke();
            }
        });
        let left = std::mem::take(&mut *self.held.0.locked());
        for address in left {
            // SAFETY: its holder is gone, so nothing else will use or release it.
            unsafe { release(std::ptr::with_exposed_provenance(address)) }
        }
    }
}

unsafe extern "C" fn adopt(party: PartyRef, newborn: Newborn<'_>) -> *const Claim {
    // SAFETY: the caller passes its own party.
    let owner = unsafe { Party::shared_behind(party) };
    let origin =
        Arc::new(Origin { interface: newborn.interface.into(), made_at: spell(newborn.made), owner: owner.clone() });
    let object = Claimed { origin, data: newborn.data, drop: newborn.drop, is_abandoned: false.into() };
    Record::create(Arc::new(object), newborn.methods, owner, newborn.made)
}

unsafe extern "C" fn duplicate(claim: *const Claim, place: Place<'_>) -> *const Claim {
    // SAFETY: the caller owns the claim.
    let original = unsafe { Record::behind(claim) };
    let holder = original.custody.locked().holder.clone();
    let copy = Record::create(original.object.clone(), original.claim.methods.load(Ordering::Relaxed), holder, place);
    if original.claim.is_revoked.load(Ordering::Relaxed) {
        // SAFETY: it was just made.
        unsafe { Record::behind(copy) }.revoke();
    }
    copy
}

unsafe extern "C" fn receive(party: PartyRef, claim: *const Claim, methods: usize, place: Place<'_>) {
    // SAFETY: the caller owns the claim, and passes its own party.
    let (record, holder) = unsafe { (Record::behind(claim), Party::shared_behind(party)) };
    // It never rises again: a side that knew no `&mut self` method may have cloned it.
    record.claim.methods.fetch_min(methods, Ordering::Relaxed);
    record.hand_to(holder, place);
}

unsafe extern "C" fn release(claim: *const Claim) {
    // SAFETY: the caller owns the claim.
    let record = unsafe { Record::behind(claim) };
    let holder = record.custody.locked().holder.clone();
    if let Some(holder) = holder {
        holder.held.0.locked().remove(&record.address());
    }
    // SAFETY: it is `create`'s box, which the caller gives up and no set lists any more.
    drop(unsafe { Box::from_raw(claim.cast::<Record>().cast_mut()) });
}

unsafe extern "C" fn owner(claim: *const Claim) -> u64 {
    // SAFETY: the caller owns the claim.
    unsafe { Record::behind(claim) }.owner().map_or(0, |owner| owner.loader.0)
}
