//! The life of an untyped [`Object`], from the side that holds it.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::atomic::Ordering;

use super::ImplementedBy;
#[cfg(not(feature = "host"))]
use super::unhosted::HANDLES;
use crate::LoaderId;
use crate::abi::{HandleHeader, HandleTable, InstanceRef, NewObject, Object};
#[cfg(feature = "host")]
use crate::host::HANDLES;
use crate::image::link::link;
use crate::panic::note;
use crate::runtime::drop_within;

/// What an object's `data` points to.
struct Stored<T> {
    value: ManuallyDrop<T>,
    /// By a method that takes `self`.
    is_taken: bool,
}

impl<T> Drop for Stored<T> {
    fn drop(&mut self) {
        if !self.is_taken {
            // SAFETY: it is still there, and is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}

/// The receiver of one call. What it lends cannot outlive it, so a method cannot keep `self`.
pub struct This<T>(*mut Stored<T>);

#[allow(missing_docs)]
impl<T> This<T> {
    /// # Safety
    ///
    /// `data` is that of an object of a `T`, which outlives the result. Only the method that suits the
    /// call's receiver is used.
    #[inline(always)]
    pub unsafe fn new(data: *mut c_void) -> Self {
        Self(data.cast())
    }

    #[inline(always)]
    pub fn shared(&mut self) -> &T {
        // SAFETY: `new`'s promise.
        unsafe { &(*self.0).value }
    }

    #[inline(always)]
    pub fn exclusive(&mut self) -> &mut T {
        // SAFETY: `new`'s promise, and the caller has the only handle, exclusively.
        unsafe { &mut (*self.0).value }
    }

    pub fn take(self) -> T {
        // SAFETY: as in `exclusive`, and this is the handle's last call.
        unsafe {
            (*self.0).is_taken = true;
            ManuallyDrop::take(&mut (*self.0).value)
        }
    }
}

/// Who counts references, and who this side is to them.
fn side() -> (&'static HandleTable, InstanceRef) {
    match link() {
        Some(link) => (&link.services.handles, link.instance),
        None => (&HANDLES, InstanceRef(std::ptr::null())),
    }
}

// SAFETY: `Object::new` takes only `Send + Sync` values, and handles are thread-safe.
unsafe impl Send for Object {}
// SAFETY: as for `Send`.
unsafe impl Sync for Object {}

impl Object {
    pub(super) fn new<I: ImplementedBy<T> + ?Sized, T: Send + Sync + 'static>(value: T, made: &Location<'_>) -> Self {
        unsafe extern "C" fn drop_value<T>(data: *mut c_void) {
            // SAFETY: called once, with the box made below, when the last handle has ended.
            let stored = unsafe { Box::from_raw(data.cast::<Stored<T>>()) };
            if let Err(message) = drop_within(stored) {
                note!(
                    WARN,
                    "interface::object",
                    "dropping a `{}` panicked: {message}",
                    std::any::type_name::<T>()
                );
            }
        }

        let data = Box::into_raw(Box::new(Stored {
            value: ManuallyDrop::new(value),
            is_taken: false,
        }))
        .cast();
        let (handles, instance) = side();
        let new = NewObject {
            data,
            drop: drop_value::<T>,
            methods: I::TABLE.len(),
            interface: I::NAME.into(),
            made: made.into(),
        };
        // SAFETY: `instance` is this side's own, and `drop_value::<T>` matches `data`.
        let header = unsafe { (handles.adopt)(instance, new) };
        Self {
            data,
            table: I::TABLE.as_ptr(),
            signatures: I::signatures().as_ptr(),
            header,
        }
    }

    pub(super) fn duplicate(&self, place: &Location<'_>) -> Self {
        Self {
            // SAFETY: `self` owns its header.
            header: unsafe { (side().0.duplicate)(self.header, place.into()) },
            ..*self
        }
    }

    /// Takes over an object that has just crossed to this side, which knows methods with these signatures.
    ///
    /// A lookup compares two sides, but an object can come from a third that neither has met.
    pub(super) fn receive(&mut self, known: &[u64], place: &Location<'_>) {
        let (handles, instance) = side();
        let offered = self.header().methods.load(Ordering::Relaxed);
        // SAFETY: `self` owns its header, and has `offered` signatures. `instance` is this side's own.
        unsafe {
            let agreed = (0..offered)
                .zip(known)
                .take_while(|&(index, &ours)| *self.signatures.add(index) == ours)
                .count();
            (handles.receive)(instance, self.header, agreed, place.into());
        }
    }

    #[inline]
    pub(super) fn header(&self) -> &HandleHeader {
        // SAFETY: `self` owns its header.
        unsafe { &*self.header }
    }

    pub(super) fn owner(&self) -> LoaderId {
        // SAFETY: `self` owns its header.
        LoaderId(unsafe { (side().0.owner)(self.header) })
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `self` owns its header, and never uses it again.
        unsafe { (side().0.release)(self.header) }
    }
}
