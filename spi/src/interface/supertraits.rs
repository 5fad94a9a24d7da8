//! Interfaces that extend others.
//!
//! A table starts with one entry for each supertrait, which gives that one's table for the same object. So each trait
//! can gain methods at its own end. An inherited method is looked for at each call, and compared by its signature then.

use std::any::TypeId;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use super::traits::ServedBy;
use super::{ImplementedBy, Interface};
use crate::abi::{Method, Table};

impl Table {
    /// The entry at `index`, if both sides mean the same by it.
    ///
    /// # Safety
    ///
    /// The object's maker is mapped.
    pub(super) unsafe fn agreed<I: Interface + ?Sized>(self, index: usize) -> Option<*const Method> {
        // SAFETY: it has `count` of each.
        unsafe {
            (index < self.count && *self.signatures.add(index) == I::signatures()[index])
                .then(|| self.methods.add(index))
        }
    }
}

/// The table of the interface that is `wanted`, given that of `I` for the same object.
///
/// # Safety
///
/// The object's maker is mapped.
pub unsafe fn find<I: Interface + ?Sized>(table: Table, wanted: TypeId) -> Option<Table> {
    if TypeId::of::<I>() == wanted {
        return Some(table);
    }
    I::SUPERTRAITS.iter().enumerate().find_map(|(index, find)| {
        let mut inherited = MaybeUninit::<Table>::uninit();
        // SAFETY: the caller's promise. By its signature the entry is a supertrait's, and so writes a table.
        unsafe {
            (*table.agreed::<I>(index)?)(table.data, null_mut(), inherited.as_mut_ptr().cast());
            find(inherited.assume_init(), wanted)
        }
    })
}

/// # Safety
///
/// `place` has room for a table.
unsafe fn write<I: Interface + ?Sized>(methods: &'static [Method], data: *mut c_void, place: *mut c_void) {
    let table = Table {
        data,
        methods: methods.as_ptr(),
        signatures: I::signatures().as_ptr(),
        count: methods.len(),
    };
    // SAFETY: the caller's promise.
    unsafe { place.cast::<Table>().write(table) }
}

/// The entry of the supertrait `I`, for a `T`.
///
/// # Safety
///
/// `place` has room for a table.
pub unsafe extern "C" fn implemented_by<I: ImplementedBy<T> + ?Sized, T>(
    data: *mut c_void,
    _: *mut c_void,
    place: *mut c_void,
) {
    // SAFETY: the caller's promise.
    unsafe { write::<I>(I::TABLE, data, place) }
}

/// The entry of the supertrait `I`, for a pointer to an `O`.
///
/// # Safety
///
/// `place` has room for a table.
pub unsafe extern "C" fn served_by<I: ServedBy<O> + ?Sized, O: ?Sized>(
    data: *mut c_void,
    _: *mut c_void,
    place: *mut c_void,
) {
    // SAFETY: the caller's promise.
    unsafe { write::<I>(I::TABLE, data, place) }
}
