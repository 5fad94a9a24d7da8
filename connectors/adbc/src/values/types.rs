//! Arrow has many types for the same values. A job has one.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, TimeUnit};
use unmoor_records::ColumnType;

/// The type that a job's other connectors know for values of this type. It is the same type if there is none.
pub fn usual_type(data_type: &DataType) -> DataType {
    let field = |name: &str, field: &FieldRef| Field::new(name, usual_type(field.data_type()), true);
    match data_type {
        DataType::UInt8 => DataType::Int16,
        DataType::UInt16 => DataType::Int32,
        DataType::UInt32 => DataType::Int64,
        DataType::UInt64 => DataType::Decimal128(20, 0),
        DataType::Float16 => DataType::Float32,
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::Null | DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => DataType::Binary,
        DataType::Date64 => DataType::Date32,
        DataType::Time32(_) | DataType::Time64(_) => DataType::Time64(TimeUnit::Microsecond),
        // A zone only says how to show an instant. A timestamp without one is no instant, and stays so.
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        DataType::Dictionary(_, values) => usual_type(values),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            DataType::List(Arc::new(field("element", item)))
        }
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|inner| field(inner.name(), inner)).collect()),
        DataType::Map(entries, _) => match children(entries.data_type()) {
            [key, value] => {
                let pair = Fields::from(vec![field("key", key).with_nullable(false), field("value", value)]);
                DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(pair), false)), false)
            }
            _ => data_type.clone(),
        },
        _ => data_type.clone(),
    }
}

/// The type as a job file spells it, if one can.
pub fn type_name(data_type: &DataType) -> String {
    let column_type = ColumnType::from_arrow(&Field::new("", data_type.clone(), true));
    column_type.map_or_else(|| data_type.to_string(), |column_type| column_type.to_string())
}

/// Whether `field`, or any field within it, passes the test.
pub fn any_within(field: &Field, test: &impl Fn(&Field) -> bool) -> bool {
    test(field) || children(field.data_type()).iter().any(|child| any_within(child, test))
}

/// The same type, with `change` made to the types right within it.
pub(super) fn with_children(data_type: &DataType, change: impl Fn(&DataType) -> DataType) -> DataType {
    let field = |field: &FieldRef| Arc::new(field.as_ref().clone().with_data_type(change(field.data_type())));
    match data_type {
        DataType::List(item) => DataType::List(field(item)),
        DataType::Map(entry, is_sorted) => DataType::Map(field(entry), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        _ => data_type.clone(),
    }
}

fn children(data_type: &DataType) -> &[FieldRef] {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => std::slice::from_ref(item),
        DataType::Struct(fields) => fields,
        _ => &[],
    }
}
