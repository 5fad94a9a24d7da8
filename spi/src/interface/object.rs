//! The life of an untyped [`Object`], from the side that holds it.

use std::ffi::c_void;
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
use crate::panic::{contain, note};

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
            if let Err(message) = contain(|| drop(unsafe { Box::from_raw(data.cast::<T>()) })) {
                note!(WARN, "interface::object", "dropping a `{}` panicked: {message}", std::any::type_name::<T>());
            }
        }

        let data = Box::into_raw(Box::new(value)).cast();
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
        Self { data, table: I::TABLE.as_ptr(), signatures: I::signatures().as_ptr(), header }
    }

    pub(super) fn duplicate(&self, place: &Location<'_>) -> Self {
        // SAFETY: `self` owns its header.
        Self { header: unsafe { (side().0.duplicate)(self.header, place.into()) }, ..*self }
    }

    /// Takes over an object that has just crossed to this side, which knows methods with these signatures.
    ///
    /// A lookup compares two sides, but an object can come from a third that neither has met.
    pub(super) fn receive(&mut self, known: &[u64], place: &Location<'_>) {
        let (handles, instance) = side();
        let offered = self.header().methods.load(Ordering::Relaxed);
        // SAFETY: `self` owns its header, and has `offered` signatures. `instance` is this side's own.
        unsafe {
            let agreed =
                (0..offered).zip(known).take_while(|&(index, &ours)| *self.signatures.add(index) == ours).count();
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
