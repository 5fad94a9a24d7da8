//! The one Arrow type for each column type.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};

use super::ColumnType;

/// Field metadata for what Arrow cannot say: that a string is a `varchar` or a `char`.
const BOUNDED_STRING: &str = "unmoor.type";

impl ColumnType {
    /// A nullable field of this type.
    pub fn to_arrow(&self, name: &str) -> Field {
        let data_type = match self {
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, scale.cast_signed()),
            Self::String => DataType::Utf8,
            Self::Varchar(_) | Self::Char(_) => {
                let metadata = HashMap::from([(BOUNDED_STRING.to_owned(), self.to_string())]);
                return Field::new(name, DataType::Utf8, true).with_metadata(metadata);
            }
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Array(item) => DataType::List(Arc::new(item.to_arrow("element"))),
            Self::Map(key, value) => {
                let pair = Fields::from(vec![key.to_arrow("key").with_nullable(false), value.to_arrow("value")]);
                DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(pair), false)), false)
            }
            Self::Struct(fields) => DataType::Struct(fields.iter().map(|(name, kind)| kind.to_arrow(name)).collect()),
        };
        Field::new(name, data_type, true)
    }

    /// The type of `field`, if a job file can name it. A timestamp must be in microseconds.
    pub fn from_arrow(field: &Field) -> Option<Self> {
        Some(match field.data_type() {
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => Self::TinyInt,
            DataType::Int16 => Self::SmallInt,
            DataType::Int32 => Self::Int,
            DataType::Int64 => Self::BigInt,
            DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            DataType::Decimal128(precision, scale) => Self::Decimal {
                precision: *precision,
                scale: (*scale).try_into().ok()?,
            },
            DataType::Utf8 => match field.metadata().get(BOUNDED_STRING).and_then(|name| name.parse().ok()) {
                Some(bounded @ (Self::Varchar(_) | Self::Char(_))) => bounded,
                _ => Self::String,
            },
            DataType::Binary => Self::Binary,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(TimeUnit::Microsecond, _) => Self::Timestamp,
            DataType::List(item) => Self::Array(Self::from_arrow(item)?.into()),
            DataType::Map(pair, _) => {
                let DataType::Struct(pair) = pair.data_type() else {
                    return None;
                };
                Self::Map(
                    Self::from_arrow(pair.first()?)?.into(),
                    Self::from_arrow(pair.get(1)?)?.into(),
                )
            }
            DataType::Struct(fields) if !fields.is_empty() => Self::Struct(
                fields
                    .iter()
                    .map(|field| Some((field.name().clone(), Self::from_arrow(field)?)))
                    .collect::<Option<_>>()?,
            ),
            _ => return None,
        })
    }
}
