//! BSON's types, grouped by the column that they would get.

use bson::RawBsonRef;
use unmoor_records::ColumnType;

use crate::value::{Decimal, Literal, Value, text};

/// A set of the bits below.
pub type Families = u16;

pub const BOOLEAN: Families = 1;
pub const INTEGER: Families = 1 << 1;
pub const DOUBLE: Families = 1 << 2;
pub const DECIMAL: Families = 1 << 3;
pub const DATE: Families = 1 << 4;
pub const BINARY: Families = 1 << 5;
pub const ARRAY: Families = 1 << 6;
pub const DOCUMENT: Families = 1 << 7;
pub const STRING: Families = 1 << 8;
pub const OTHER: Families = 1 << 9;
pub const NUMBER: Families = INTEGER | DOUBLE | DECIMAL;

/// The name of each family, from the lowest bit.
const NAMES: [&str; 10] = [
    "bool", "integer", "double", "decimal", "date", "binData", "array", "object", "string", "other",
];

pub fn of(value: Value<'_>) -> Families {
    let value = match value {
        Value::Bson(value) => value,
        Value::Array(_) => return ARRAY,
        Value::Literal(Literal::Number, digits) => {
            return Decimal::parse(digits)
                .and_then(Decimal::as_printed_double)
                .map_or(DECIMAL, |_| DOUBLE);
        }
        Value::Literal(Literal::Instant, _) => return DATE,
        Value::Garbled(_) => return STRING,
    };
    match value {
        RawBsonRef::Null | RawBsonRef::Undefined => 0,
        RawBsonRef::Boolean(_) => BOOLEAN,
        RawBsonRef::Int32(_) | RawBsonRef::Int64(_) => INTEGER,
        RawBsonRef::Double(_) => DOUBLE,
        RawBsonRef::Decimal128(_) => DECIMAL,
        RawBsonRef::DateTime(_) => DATE,
        RawBsonRef::Binary(_) if text::uuid(value).is_none() => BINARY,
        RawBsonRef::Document(_) => DOCUMENT,
        RawBsonRef::String(_) => STRING,
        _ => OTHER,
    }
}

/// The families that a column of `kind` holds as what they are.
pub fn at_home_in(kind: &ColumnType) -> Families {
    match kind {
        ColumnType::Boolean => BOOLEAN,
        ColumnType::Date | ColumnType::Timestamp => DATE,
        ColumnType::Binary => BINARY,
        ColumnType::String | ColumnType::Varchar(_) | ColumnType::Char(_) => STRING | OTHER,
        ColumnType::Array(_) => ARRAY,
        ColumnType::Map(..) | ColumnType::Struct(_) => DOCUMENT,
        _ => NUMBER,
    }
}

/// Whether a value that converts to `kind` would still say the same there, if nobody has asked for that conversion.
pub fn keeps_its_meaning(value: Value<'_>, kind: &ColumnType) -> bool {
    use ColumnType::*;
    match (value, kind) {
        _ if of(value) & at_home_in(kind) != 0 => true,
        (_, String | Varchar(_) | Char(_) | Binary | Array(_) | Map(..) | Struct(_)) => true,
        // Inference never chooses these, so whoever made the table has meant them for its flags.
        (Value::Bson(RawBsonRef::Boolean(_)), TinyInt | SmallInt | Int) => true,
        (Value::Bson(RawBsonRef::String(_)), Date | Timestamp) => true,
        (Value::Bson(RawBsonRef::String(text)), Boolean) => ["true", "false"].contains(&text),
        (Value::Bson(RawBsonRef::String(text)), Decimal { .. }) => !text.contains(['e', 'E']),
        // "12e3" and "1.10" may be codes or versions.
        (Value::Bson(RawBsonRef::String(text)), Float | Double) => {
            text.parse().is_ok_and(|n: f64| n.to_string() == text)
        }
        (Value::Bson(RawBsonRef::String(text)), _) => text.parse().is_ok_and(|n: i64| n.to_string() == text),
        _ => false,
    }
}

/// The families that a column accepts after a sample that had `seen`.
pub fn after(seen: Families) -> Families {
    match seen {
        0 => STRING,
        // Numbers mix freely in MongoDB, and their conversions refuse any loss.
        _ if seen & NUMBER != 0 => seen | NUMBER,
        _ => seen,
    }
}

pub fn names(families: Families) -> String {
    let present = NAMES.iter().enumerate().filter(|(bit, _)| families & 1 << bit != 0);
    present.map(|(_, name)| *name).collect::<Vec<_>>().join(" and ")
}
