//! Arrow arrays that a plain library has exported.

#![allow(unsafe_code)]

use arrow_array::ffi::from_ffi_and_data_type;
use arrow_array::{ArrayRef, make_array};
use arrow_data::ffi::FFI_ArrowArray;
use arrow_schema::{ArrowError, DataType};

/// Imports an array of Arrow's C data interface without copying it, and ties it to `hold`, such as a lease.
///
/// `hold` is dropped once the last slice or child of the result has gone, and the library has released the array.
///
/// # Safety
///
/// `array` is valid and has this type, and its library stays loaded for as long as `hold` lives.
pub unsafe fn import_array(
    array: FFI_ArrowArray,
    data_type: DataType,
    hold: impl Send + 'static,
) -> Result<ArrayRef, ArrowError> {
    // SAFETY: the copy shares what the original points to, and its `release` drops the original instead.
    unsafe {
        let mut view = std::ptr::read(&array);
        let original: Box<Original> = Box::new((array, Box::new(hold)));
        view.set_private_data(Box::into_raw(original).cast());
        view.set_release(Some(release));
        from_ffi_and_data_type(view, data_type).map(make_array)
    }
}

/// The array comes first, so that it is released while the hold lasts.
type Original = (FFI_ArrowArray, Box<dyn Send>);

unsafe extern "C" fn release(view: *mut FFI_ArrowArray) {
    // SAFETY: Arrow passes the structure that `import_array` has made, once.
    unsafe {
        (*view).set_release(None);
        drop(Box::from_raw((*view).private_data().cast::<Original>()));
    }
}
