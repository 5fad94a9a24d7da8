//! The Parquet type of each Hive type.

use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::{Type, TypePtr};
use unmoor_records::ColumnType;

use crate::table::shape::Column;

pub const NAME: &str = "hive_schema";

#[derive(Clone, Copy)]
pub struct Format {
    pub compression: Compression,
    pub timestamps: Timestamps,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Timestamps {
    Int96,
    Int64,
}

pub fn message(columns: &[Column], timestamps: Timestamps) -> Result<TypePtr> {
    let fields = columns
        .iter()
        .map(|column| field(&column.name, &column.kind, Repetition::OPTIONAL, timestamps));
    Type::group_type_builder(NAME)
        .with_fields(fields.collect::<Result<_>>()?)
        .build()
        .map(Arc::new)
}

fn field(name: &str, kind: &ColumnType, repetition: Repetition, timestamps: Timestamps) -> Result<TypePtr> {
    let optional = |name: &str, kind| field(name, kind, Repetition::OPTIONAL, timestamps);
    let group = |name, repetition, logical, fields| {
        Type::group_type_builder(name)
            .with_repetition(repetition)
            .with_logical_type(logical)
            .with_fields(fields)
            .build()
            .map(Arc::new)
    };
    let three_levels = |logical, middle, fields| {
        group(
            name,
            repetition,
            Some(logical),
            vec![group(middle, Repetition::REPEATED, None, fields)?],
        )
    };
    let primitive = |physical, logical| {
        Type::primitive_type_builder(name, physical)
            .with_repetition(repetition)
            .with_logical_type(logical)
    };

    let builder = match (kind, timestamps) {
        (ColumnType::Array(item), _) => {
            return three_levels(LogicalType::List, "list", vec![optional("element", item)?]);
        }
        (ColumnType::Map(key, value), _) => {
            return three_levels(
                LogicalType::Map,
                "key_value",
                vec![
                    field("key", key, Repetition::REQUIRED, timestamps)?,
                    optional("value", value)?,
                ],
            );
        }
        (ColumnType::Struct(fields), _) => {
            return group(
                name,
                repetition,
                None,
                fields
                    .iter()
                    .map(|(name, kind)| optional(name, kind))
                    .collect::<Result<_>>()?,
            );
        }
        (ColumnType::Boolean, _) => primitive(Physical::BOOLEAN, None),
        (ColumnType::TinyInt, _) => primitive(Physical::INT32, Some(LogicalType::integer(8, true))),
        (ColumnType::SmallInt, _) => primitive(Physical::INT32, Some(LogicalType::integer(16, true))),
        (ColumnType::Int, _) => primitive(Physical::INT32, None),
        (ColumnType::BigInt, _) => primitive(Physical::INT64, None),
        (ColumnType::Float, _) => primitive(Physical::FLOAT, None),
        (ColumnType::Double, _) => primitive(Physical::DOUBLE, None),
        (&ColumnType::Decimal { precision, scale }, _) => primitive(
            Physical::FIXED_LEN_BYTE_ARRAY,
            Some(LogicalType::decimal(scale.into(), precision.into())),
        )
        .with_precision(precision.into())
        .with_scale(scale.into())
        .with_length(decimal_width(precision)),
        (ColumnType::String | ColumnType::Varchar(_) | ColumnType::Char(_), _) => {
            primitive(Physical::BYTE_ARRAY, Some(LogicalType::String))
        }
        (ColumnType::Binary, _) => primitive(Physical::BYTE_ARRAY, None),
        (ColumnType::Date, _) => primitive(Physical::INT32, Some(LogicalType::Date)),
        (ColumnType::Timestamp, Timestamps::Int96) => primitive(Physical::INT96, None),
        (ColumnType::Timestamp, Timestamps::Int64) => {
            primitive(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS)))
        }
    };
    builder.build().map(Arc::new)
}

/// The fewest bytes that hold every number of `precision` digits, with its sign.
fn decimal_width(precision: u8) -> i32 {
    let bits = (10_u128.pow(precision.into()) - 1).ilog2() + 2;
    bits.div_ceil(8).cast_signed()
}

#[cfg(test)]
mod tests {
    #[test]
    fn decimals_have_the_width_that_hive_gives_them() {
        let widths = [1, 2, 3, 4, 5, 7, 9, 10, 18, 19, 38].map(super::decimal_width);
        assert_eq!(widths, [1, 1, 2, 2, 3, 4, 4, 5, 8, 9, 16]);
    }
}
