//! Nested values as JSON, for a database that has no type for them.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, make_array};
use arrow_json::writer::{EncoderOptions, make_encoder};
use arrow_schema::{DataType, Field};

use super::exact::{convert, with_plain_zones};
use super::types::with_children;

/// The text of each value, or else what is wrong.
pub fn to_json(array: &ArrayRef) -> Result<ArrayRef, String> {
    // The encoder would write null.
    if has_no_number(array) {
        return Err("it has NaN or an infinity within a nested value, which JSON cannot hold".to_owned());
    }
    let array = with_plain_zones(&convert(array, &text_keys(array.data_type()))?)?;
    let field = Arc::new(Field::new("", array.data_type().clone(), true));
    let options = EncoderOptions::default().with_explicit_nulls(true);
    let mut encoder = make_encoder(&field, &array, &options).map_err(|error| error.to_string())?;
    let mut texts = StringBuilder::new();
    let mut text = Vec::new();
    for row in 0..array.len() {
        if array.is_null(row) {
            texts.append_null();
            continue;
        }
        text.clear();
        encoder.encode(row, &mut text);
        texts.append_value(String::from_utf8_lossy(&text));
    }
    Ok(Arc::new(texts.finish()))
}

/// The keys of an object in JSON are text.
fn text_keys(data_type: &DataType) -> DataType {
    let entry_with_text_key = |entry: &DataType| match entry {
        DataType::Struct(pair) => {
            let key = pair[0].as_ref().clone().with_data_type(DataType::Utf8);
            let value = pair[1].as_ref().clone().with_data_type(text_keys(pair[1].data_type()));
            DataType::Struct(vec![key, value].into())
        }
        _ => entry.clone(),
    };
    match data_type {
        DataType::Map(..) => with_children(data_type, entry_with_text_key),
        _ => with_children(data_type, text_keys),
    }
}

fn has_no_number(array: &ArrayRef) -> bool {
    match array.data_type() {
        DataType::Float32 => array
            .as_primitive::<Float32Type>()
            .iter()
            .flatten()
            .any(|value| !value.is_finite()),
        DataType::Float64 => array
            .as_primitive::<Float64Type>()
            .iter()
            .flatten()
            .any(|value| !value.is_finite()),
        _ => array
            .to_data()
            .child_data()
            .iter()
            .any(|child| has_no_number(&make_array(child.clone()))),
    }
}
