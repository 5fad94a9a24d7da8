//! Counts every reference to an interface object, and turns those that cross loaders into holds.
//!
//! | Holder | Hold on the owner's loader |
//! |---|---|
//! | the host | a lease; a loan if the last lease has already ended, or while it is [an argument](super::arguments) |
//! | another loader | a loan |
//! | the same loader | none |

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::Instance;
use super::arguments::{Argument, ArgumentLoan, Arguments};
use crate::LoaderId;
use crate::abi::{HandleHeader, NewObject, Place};
use crate::fork::Mutex;
use crate::host::base::counter::{Hold, Note, Origin};
use crate::host::base::isolation::is_guest;

/// One object, shared by its handles.
struct SharedObject {
    origin: Arc<Origin>,
    /// `None` for the host.
    owner: Option<Arc<Instance>>,
    data: *mut c_void,
    drop: unsafe extern "C" fn(*mut c_void),
    /// Its owner's code may be gone, so it is left to the sweep of that heap.
    is_abandoned: AtomicBool,
    argument: OnceLock<Arc<Argument>>,
}

// SAFETY: all that is done with `data` here is to drop it, which its maker allows on any thread.
unsafe impl Send for SharedObject {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedObject {}

impl Drop for SharedObject {
    fn drop(&mut self) {
        if !*self.is_abandoned.get_mut() {
            // SAFETY: the last handle was not revoked. So it still has its hold, or needs none
            // because the owner is the host or the loader whose code is dropping it.
            unsafe { (self.drop)(self.data) }
        }
    }
}

/// Fields drop in order: the object, which runs its owner's code, goes before the hold on that code.
#[repr(C)]
pub(super) struct HandleRecord {
    header: HandleHeader,
    object: Arc<SharedObject>,
    custody: Mutex<Custody>,
}

#[derive(Default)]
struct Custody {
    holder: Option<Arc<Instance>>,
    _hold: Option<Hold>,
    _as_argument: Option<ArgumentLoan>,
}

impl HandleRecord {
    /// The first handle to an object, held by its maker.
    pub fn adopt(owner: Option<Arc<Instance>>, new: NewObject<'_>) -> *const HandleHeader {
        let name = owner.as_ref().map(|owner| owner.name.clone());
        let origin = Arc::new(Origin {
            interface: new.interface.into(),
            made_at: describe_place(new.made),
            owner: name,
        });
        let object = SharedObject {
            origin,
            owner: owner.clone(),
            data: new.data,
            drop: new.drop,
            is_abandoned: false.into(),
            argument: OnceLock::new(),
        };
        Self::create(Arc::new(object), new.methods, owner, new.made)
    }

    pub fn duplicate(&self, place: Place<'_>) -> *const HandleHeader {
        let holder = self.custody.locked().holder.clone();
        let copy = Self::create(
            self.object.clone(),
            self.header.methods.load(Ordering::Relaxed),
            holder,
            place,
        );
        if self.header.is_revoked.load(Ordering::Relaxed) {
            // SAFETY: it was just made.
            unsafe { Self::behind(copy) }.revoke();
        }
        copy
    }

    pub fn receive(&self, holder: Option<Arc<Instance>>, methods: usize, place: Place<'_>) {
        // It never rises again: a side that knew no `&mut self` method may have cloned it.
        self.header.methods.fetch_min(methods, Ordering::Relaxed);
        let is_for_the_host = holder.is_none() && !is_guest();
        if is_for_the_host && let Some(owner) = self.owner() {
            let new = || {
                Argument::new(
                    owner.loader.counter.clone(),
                    self.object.origin.clone(),
                    describe_place(place),
                )
            };
            Arguments::add(&owner.loader.counter, || self.object.argument.get_or_init(new).clone());
        }
        self.hand_to(holder, place);
    }

    /// # Safety
    ///
    /// The caller owns the handle, and gives it up.
    pub unsafe fn release(header: *const HandleHeader) {
        // SAFETY: the caller owns it.
        let record = unsafe { Self::behind(header) };
        let holder = record.custody.locked().holder.clone();
        if let Some(holder) = holder {
            holder.held.locked().remove(&record.address());
        }
        // SAFETY: it is `create`'s box, which the caller gives up and no set lists any more.
        drop(unsafe { Box::from_raw(header.cast::<Self>().cast_mut()) });
    }

    pub fn owners_loader(&self) -> LoaderId {
        self.owner().map_or(LoaderId::HOST, |owner| owner.loader())
    }

    /// Who made it and what it is, for a report.
    pub fn describe(&self) -> (String, &str) {
        let owner = self
            .owner()
            .map_or("the host".to_owned(), |owner| format!("`{}`", owner.name.connector));
        (owner, &self.object.origin.interface)
    }

    fn create(
        object: Arc<SharedObject>,
        methods: usize,
        holder: Option<Arc<Instance>>,
        place: Place<'_>,
    ) -> *const HandleHeader {
        let record = Box::into_raw(Box::new(Self {
            header: HandleHeader::new(methods),
            object,
            custody: Mutex::default(),
        }));
        // SAFETY: it was just made, and lives until `release`.
        unsafe { &*record }.hand_to(holder, place);
        record.cast()
    }

    /// # Safety
    ///
    /// `header` is from `create`, and is not released during `'a`.
    pub unsafe fn behind<'a>(header: *const HandleHeader) -> &'a Self {
        // SAFETY: a header is the first field of its record.
        unsafe { &*header.cast() }
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }

    fn owner(&self) -> Option<&Arc<Instance>> {
        self.object.owner.as_ref()
    }

    fn hand_to(&self, holder: Option<Arc<Instance>>, place: Place<'_>) {
        let foreign = self
            .owner()
            .filter(|owner| holder.as_ref().is_none_or(|holder| holder.loader() != owner.loader()));
        let as_argument = if holder.is_none() {
            self.object.argument.get().and_then(Argument::lend)
        } else {
            None
        };
        // A guest holds objects for the real host, which counts the leases and asks for the release.
        let is_lease = holder.is_none() && as_argument.is_none() && !is_guest();
        let hold = foreign.and_then(|owner| self.hold(owner, holder.as_deref(), is_lease, place));
        let custody = Custody {
            holder: holder.clone(),
            _hold: hold,
            _as_argument: as_argument,
        };
        // The new hold is taken first, so that the count never touches zero in between.
        let before = std::mem::replace(&mut *self.custody.locked(), custody);
        if let Some(before) = &before.holder {
            before.held.locked().remove(&self.address());
        }
        if let Some(holder) = holder {
            holder.held.locked().insert(self.address());
        }
    }

    fn hold(&self, owner: &Instance, holder: Option<&Instance>, is_lease: bool, place: Place<'_>) -> Option<Hold> {
        let holder = holder.map(|holder| holder.name.clone());
        let note = Note::Object {
            origin: self.object.origin.clone(),
            holder,
            taken_at: describe_place(place),
        };
        let leased = if is_lease {
            owner.loader.counter.lease(note)
        } else {
            Err(note)
        };
        let hold = leased.or_else(|note| owner.loader.counter.lend(note)).ok();
        if hold.is_none() {
            self.revoke();
        }
        hold
    }

    /// Nobody can be using it: it is being handed over, or its holder's code is kept out. What ends that orders these.
    fn revoke(&self) {
        self.object.is_abandoned.store(true, Ordering::Relaxed);
        self.header.is_revoked.store(true, Ordering::Relaxed);
        self.header.methods.store(0, Ordering::Relaxed);
    }
}

/// The file and line that made the object.
///
/// # Safety
///
/// The caller owns the handle.
#[cfg(unmoor_isolates)]
pub(crate) unsafe fn made_at(header: *const HandleHeader) -> String {
    // SAFETY: the caller's promise.
    unsafe { HandleRecord::behind(header) }.object.origin.made_at.clone()
}

fn describe_place(place: Place<'_>) -> String {
    format!("{}:{}", place.file, place.line)
}

impl Instance {
    /// How many handles this image holds to objects of the host and of other loaders.
    pub fn foreign_handles(&self) -> u64 {
        let mut count = 0;
        self.each_held(|record| count += u64::from(record.owner().is_none_or(|owner| owner.loader() != self.loader())));
        count
    }

    /// Cuts this image off from its siblings, which may close before its finalisers run.
    pub fn revoke_sibling_handles(&self) {
        self.each_held(|record| {
            if record
                .owner()
                .is_some_and(|owner| owner.loader() == self.loader() && !std::ptr::eq(&**owner, self))
            {
                record.revoke();
            }
        });
    }

    /// Ends the handles that the image's statics left.
    ///
    /// # Safety
    ///
    /// Every image of this instance's loader is gone.
    pub unsafe fn sweep_handles(&self) {
        self.each_held(|record| {
            if record.owner().is_some_and(|owner| owner.loader() == self.loader()) {
                record.revoke();
            }
        });
        let left = std::mem::take(&mut *self.held.locked());
        for address in left {
            // SAFETY: its holder is gone, so nothing else will use or release it.
            unsafe { HandleRecord::release(std::ptr::with_exposed_provenance(address)) }
        }
    }

    fn each_held(&self, mut visit: impl FnMut(&HandleRecord)) {
        for &address in self.held.locked().iter() {
            // SAFETY: the record is in the set, and cannot leave it while the lock is held.
            visit(unsafe { HandleRecord::behind(std::ptr::with_exposed_provenance(address)) });
        }
    }
}
