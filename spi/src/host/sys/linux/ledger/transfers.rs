//! Descriptors that cross in a call. Each ledger sees what a process would if it were sent over a socket, and then closed.

use std::ffi::{c_int, c_void};
use std::mem::offset_of;

use super::descriptors::disown;
use super::{Ledger, locks};

/// # Safety
///
/// `heap` is from the link of an image that is mapped.
unsafe fn ledger_of<'a>(heap: *const c_void) -> &'a Ledger {
    // SAFETY: the link has the address of that field, and an image keeps its ledger.
    unsafe { &*heap.byte_sub(offset_of!(Ledger, heap)).cast() }
}

/// # Safety
///
/// As for [`ledger_of`].
pub(crate) unsafe extern "C" fn give_descriptor(heap: *const c_void, descriptor: c_int) {
    // SAFETY: the caller's promise.
    locks::release(unsafe { ledger_of(heap) }.descriptors.id, descriptor);
    disown(descriptor);
}

/// # Safety
///
/// As for [`ledger_of`].
pub(crate) unsafe extern "C" fn take_descriptor(heap: *const c_void, descriptor: c_int) {
    // SAFETY: the caller's promise.
    unsafe { ledger_of(heap) }.descriptors.own(descriptor);
}
