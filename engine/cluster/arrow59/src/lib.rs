//! Batches and schemas between Unmoor's Arrow and Arrow 59, which DataFusion has.
//!
//! They cross by the C data interface, whose structures are the same in every version. No values are
//! copied, and each buffer still holds the image that owns it.

use std::mem::transmute;
use std::sync::Arc;

use arrow::array::{Array as _, ArrayData, RecordBatch, RecordBatchOptions, StructArray, make_array};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::ffi as theirs;
use unmoor_records::arrow_array::{self as array, Array as _, ffi as ours};
use unmoor_records::{Batch, Columns, Error, arrow_schema as schema};

/// These columns in Arrow 59.
pub fn export_columns(Columns(columns): &Columns) -> Result<SchemaRef, Error> {
    let exported = ours::FFI_ArrowSchema::try_from(&**columns)?;
    // SAFETY: both types are the interface's `ArrowSchema`, which may be moved. Its own callback releases it.
    let exported = unsafe { transmute::<ours::FFI_ArrowSchema, theirs::FFI_ArrowSchema>(exported) };
    Schema::try_from(&exported).map(Arc::new).map_err(Error::failed)
}

/// This schema in Unmoor's Arrow.
pub fn import_columns(columns: &Schema) -> Result<Columns, Error> {
    let exported = theirs::FFI_ArrowSchema::try_from(columns).map_err(Error::failed)?;
    // SAFETY: as in `export_columns`.
    let exported = unsafe { transmute::<theirs::FFI_ArrowSchema, ours::FFI_ArrowSchema>(exported) };
    Ok(Columns(Arc::new(schema::Schema::try_from(&exported)?)))
}

/// This batch in Arrow 59.
pub fn export_batch(Batch(batch): Batch) -> Result<RecordBatch, Error> {
    let columns = export_columns(&Columns(batch.schema()))?;
    let exported = ours::FFI_ArrowArray::new(&array::StructArray::from(batch).into_data());
    // SAFETY: both types are the interface's `ArrowArray`, which may be moved, and its own callback
    // releases it. It was made of valid arrays that have these very columns.
    let data = unsafe {
        let exported = transmute::<ours::FFI_ArrowArray, theirs::FFI_ArrowArray>(exported);
        theirs::from_ffi_and_data_type(exported, DataType::Struct(columns.fields().clone())).map_err(Error::failed)?
    };
    let options = RecordBatchOptions::new().with_row_count(Some(data.len()));
    let arrays = data
        .child_data()
        .iter()
        .map(|column| mended(column).map(make_array))
        .collect::<Result<_, _>>()?;
    RecordBatch::try_new_with_options(columns, arrays, &options).map_err(Error::failed)
}

/// Of an empty array of text, Arrow 59 imports no values, but keeps an offset that may point past them.
fn mended(data: &ArrayData) -> Result<ArrayData, Error> {
    match data.child_data() {
        _ if data.is_empty() => Ok(ArrayData::new_empty(data.data_type())),
        [] => Ok(data.clone()),
        children => {
            let children = children.iter().map(mended).collect::<Result<_, _>>()?;
            data.clone()
                .into_builder()
                .child_data(children)
                .build()
                .map_err(Error::failed)
        }
    }
}

/// This batch in Unmoor's Arrow.
pub fn import_batch(batch: RecordBatch) -> Result<Batch, Error> {
    let Columns(columns) = import_columns(batch.schema_ref())?;
    let exported = theirs::FFI_ArrowArray::new(&StructArray::from(batch).into_data());
    // SAFETY: as in `export_batch`.
    let data = unsafe {
        let exported = transmute::<theirs::FFI_ArrowArray, ours::FFI_ArrowArray>(exported);
        ours::from_ffi_and_data_type(exported, schema::DataType::Struct(columns.fields().clone()))?
    };
    let options = array::RecordBatchOptions::new().with_row_count(Some(data.len()));
    let arrays = data.child_data().iter().cloned().map(array::make_array).collect();
    Ok(Batch(array::RecordBatch::try_new_with_options(
        columns, arrays, &options,
    )?))
}

#[cfg(test)]
mod tests {
    use array::types::Int64Type;
    use array::{ArrayRef, BooleanArray, ListArray, StringArray};

    use super::*;

    #[test]
    fn a_slice_of_nested_arrays_comes_back_equal_and_in_the_same_memory() {
        let texts = StringArray::from(vec![Some("a"), None, Some("né"), Some("")]);
        let lists = ListArray::from_iter_primitive::<Int64Type, _, _>([
            Some(vec![Some(1)]),
            Some(vec![]),
            None,
            Some(vec![None]),
        ]);
        let flags: ArrayRef = Arc::new(BooleanArray::from(vec![true, false, true, false]));
        let inner = array::StructArray::try_from(vec![("flag", flags), ("list", Arc::new(lists))]).unwrap();
        let columns: [(_, ArrayRef); 2] = [("text", Arc::new(texts.clone())), ("inner", Arc::new(inner))];
        let batch = array::RecordBatch::try_from_iter(columns).unwrap();

        let Batch(back) = import_batch(export_batch(Batch(batch.slice(1, 3))).unwrap().slice(1, 2)).unwrap();
        assert_eq!(back, batch.slice(2, 2));
        assert_eq!(back.column(0).to_data().buffers()[1].as_ptr(), texts.values().as_ptr());
        assert_eq!(export_batch(Batch(batch.project(&[]).unwrap())).unwrap().num_rows(), 4);
    }

    #[test]
    fn an_empty_slice_of_text_is_valid_at_any_depth() {
        let none: ArrayRef = Arc::new(StringArray::from(vec!["a", "b"]).slice(1, 0));
        let item = Arc::new(schema::Field::new_list_field(schema::DataType::Utf8, true));
        let lists = ListArray::new(
            item.clone(),
            ListArray::new_null(item, 2).into_parts().1,
            none.clone(),
            None,
        );
        for column in [none, Arc::new(lists)] {
            let batch = export_batch(Batch(array::RecordBatch::try_from_iter([("c", column)]).unwrap())).unwrap();
            batch.column(0).to_data().validate_full().unwrap();
        }
    }
}
