//! Plain reference counting, so that handles work in a connector's own unit tests.

use std::ffi::c_void;
use std::sync::Arc;

use crate::abi::{HandleHeader, HandleTable, InstanceRef, NewObject, Place};

pub(super) static HANDLES: HandleTable = HandleTable {
    adopt,
    duplicate,
    receive,
    release,
    owner,
};

#[repr(C)]
struct Counted {
    header: HandleHeader,
    data: *mut c_void,
    drop: unsafe extern "C" fn(*mut c_void),
}

// SAFETY: all that is done with `data` here is to drop it, which its maker allows on any thread.
unsafe impl Send for Counted {}
// SAFETY: as for `Send`.
unsafe impl Sync for Counted {}

impl Drop for Counted {
    fn drop(&mut self) {
        // SAFETY: this was the last reference to `data`.
        unsafe { (self.drop)(self.data) }
    }
}

extern "C" fn adopt(
    _: InstanceRef,
    NewObject {
        data, drop, methods, ..
    }: NewObject<'_>,
) -> *const HandleHeader {
    Arc::into_raw(Arc::new(Counted {
        header: HandleHeader::new(methods),
        data,
        drop,
    }))
    .cast()
}

unsafe extern "C" fn duplicate(header: *const HandleHeader, _: Place<'_>) -> *const HandleHeader {
    // SAFETY: the caller owns one count of what `adopt` returned.
    unsafe { Arc::increment_strong_count(header.cast::<Counted>()) };
    header
}

extern "C" fn receive(_: InstanceRef, _: *const HandleHeader, _: usize, _: Place<'_>) {}

unsafe extern "C" fn release(header: *const HandleHeader) {
    // SAFETY: the caller gives up its count of what `adopt` returned.
    unsafe { Arc::decrement_strong_count(header.cast::<Counted>()) }
}

extern "C" fn owner(_: *const HandleHeader) -> u64 {
    0
}
