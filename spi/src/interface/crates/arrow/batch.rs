//! Batches across images, without copying their buffers.

use std::sync::Arc;

use arrow_array::ffi::from_ffi_and_data_type;
use arrow_array::{Array, RecordBatch, RecordBatchOptions, StructArray, make_array};
use arrow_data::ffi::FFI_ArrowArray;
use arrow_schema::{DataType, Field, Schema};

use super::borrowed;
use super::schema::{Exported, Keeper};
use crate::Handle;
use crate::interface::catalog::Catalog;
use crate::interface::conversions::InArc;
use crate::interface::described::{as_itself, in_arc_as_itself};
use crate::interface::value::Record;

impl Record for RecordBatch {
    /// Its columns, its arrays, and the keepers of buffers that the sender does not own itself.
    type Parts = (Schema, Exported, Vec<Handle<dyn Keeper>>);

    fn name(_: &mut Catalog) -> String {
        "ArrowArray".to_owned()
    }

    fn into_parts(self) -> Self::Parts {
        let columns = Arc::unwrap_or_clone(self.schema());
        let (data, keepers) = borrowed::pass_on(StructArray::from(self).into_data());
        (columns, Exported::new(FFI_ArrowArray::new(&data)), keepers)
    }

    fn from_parts((schema, exported, mut keepers): Self::Parts) -> Self {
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
        Self::try_new_with_options(Arc::new(schema), arrays, &options).expect("the arrays were a batch of this schema")
    }
}

as_itself!([] RecordBatch);

/// An `ArrayRef` is a batch of one column.
impl InArc for dyn Array {
    type Parts = RecordBatch;

    fn name(_: &mut Catalog) -> String {
        "ArrayRef".to_owned()
    }

    fn into_parts(array: Arc<Self>) -> RecordBatch {
        let schema = Schema::new(vec![Field::new("", array.data_type().clone(), true)]);
        RecordBatch::try_new(Arc::new(schema), vec![array]).expect("the column has that type")
    }

    fn from_parts(batch: RecordBatch) -> Arc<Self> {
        batch.column(0).clone()
    }
}

in_arc_as_itself!([] dyn Array);

unsafe extern "C" fn mark_released(view: *mut FFI_ArrowArray) {
    // SAFETY: Arrow passes the structure that it is dropping.
    unsafe { (*view).set_release(None) };
}
