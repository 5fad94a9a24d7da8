//! Batches across images, without copying their buffers.

#![allow(unsafe_code)]

use std::sync::Arc;

use arrow_array::ffi::from_ffi_and_data_type;
use arrow_array::{Array, RecordBatch, RecordBatchOptions, StructArray, make_array};
use arrow_data::ffi::FFI_ArrowArray;
use arrow_schema::DataType;
use unmoor_spi::__private::{Catalog, Record};
use unmoor_spi::Handle;

use crate::borrowed;
use crate::schema::{Columns, Exported, Keeper};

/// An Arrow record batch that can cross between images.
///
/// Its buffers are not copied. Each array, slice, child and dictionary made from it holds the
/// image that owns them, as a [`Handle`] does, for as long as it lives.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch(pub RecordBatch);

impl Record for Batch {
    /// Its columns, its arrays, and the keepers of buffers that the sender does not own itself.
    type Parts = (Columns, Exported, Vec<Handle<dyn Keeper>>);

    fn name(_: &mut Catalog) -> String {
        "ArrowArray".to_owned()
    }

    fn into_parts(self) -> Self::Parts {
        let columns = Columns(self.0.schema());
        let (data, keepers) = borrowed::pass_on(StructArray::from(self.0).into_data());
        (columns, Exported::new(FFI_ArrowArray::new(&data)), keepers)
    }

    fn from_parts((Columns(schema), exported, mut keepers): Self::Parts) -> Self {
        // The panic ends the call that brought it.
        let is_held = keepers
            .iter()
            .chain([&exported.keeper])
            .all(|keeper| !Handle::is_revoked(keeper));
        assert!(
            is_held,
            "a batch cannot leave a connector that is being unloaded: send it from a release hook"
        );
        // SAFETY: `into_parts` made the structure for this schema. The copy of its top level
        // releases nothing, and `borrowed::hold` makes every buffer hold the keepers before they drop.
        let (array, data) = unsafe {
            let array = &*std::ptr::with_exposed_provenance::<FFI_ArrowArray>(exported.address);
            let mut view = std::ptr::read(array);
            view.set_release(Some(mark_released));
            (
                array,
                from_ffi_and_data_type(view, DataType::Struct(schema.fields().clone())),
            )
        };
        keepers.push(exported.keeper);
        let data = borrowed::hold(
            data.expect("the other side's Arrow exports valid arrays"),
            array,
            Arc::new(keepers),
        );
        let options = RecordBatchOptions::new().with_row_count(Some(data.len()));
        let arrays = data.child_data().iter().cloned().map(make_array).collect();
        Self(
            RecordBatch::try_new_with_options(schema, arrays, &options)
                .expect("the arrays were a batch of this schema"),
        )
    }
}

unsafe extern "C" fn mark_released(view: *mut FFI_ArrowArray) {
    // SAFETY: Arrow passes the structure that it is dropping.
    unsafe { (*view).set_release(None) };
}
