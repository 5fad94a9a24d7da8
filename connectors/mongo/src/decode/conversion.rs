//! Conversions that guess or lose something, and so are made only for a column that asks.

use bson::RawBsonRef;
use jiff::tz::TimeZone;
use unmoor_records::ColumnType;

use super::convert;
use crate::value::{Value, time};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conversion {
    /// Reads a number as a time since 1970, in units of 10 to this power of microseconds.
    Epoch(u8),
    ObjectIdTime,
    Round,
}

impl Conversion {
    pub const NAMES: [(&str, Self); 5] = [
        ("epoch_seconds", Self::Epoch(6)),
        ("epoch_millis", Self::Epoch(3)),
        ("epoch_micros", Self::Epoch(0)),
        ("object_id_time", Self::ObjectIdTime),
        ("round", Self::Round),
    ];

    pub fn result(self) -> &'static str {
        if self == Self::Round {
            "a decimal"
        } else {
            "a timestamp or a date"
        }
    }

    /// Whether `kind` has a place for this conversion's result.
    pub fn suits(self, kind: &ColumnType) -> bool {
        match kind {
            ColumnType::Array(inner) | ColumnType::Map(_, inner) => self.suits(inner),
            ColumnType::Struct(fields) => fields.iter().any(|(_, kind)| self.suits(kind)),
            ColumnType::Decimal { .. } => self == Self::Round,
            ColumnType::Timestamp | ColumnType::Date => self != Self::Round,
            _ => false,
        }
    }

    /// Converts a value to a date or a timestamp by this conversion, in the units of [`convert::integer`].
    pub fn integer(self, value: Value<'_>, kind: &ColumnType, zone: Option<&TimeZone>) -> Option<i64> {
        let micros = match (self, value) {
            (Self::Epoch(places), _) => convert::exact(value)?
                .rounded(places)
                .unscaled(places)?
                .try_into()
                .ok()?,
            (Self::ObjectIdTime, Value::Bson(RawBsonRef::ObjectId(id))) => id.timestamp().timestamp_millis() * 1000,
            _ => return None,
        };
        match kind {
            _ if !time::HIVE_RANGE.contains(&micros) => None,
            ColumnType::Timestamp => Some(micros),
            ColumnType::Date => time::day(micros, zone),
            _ => None,
        }
    }

    /// Rounds a value to a decimal column's scale, and returns it as [`convert::decimal`] does.
    pub fn decimal(self, value: Value<'_>, kind: &ColumnType) -> Option<i128> {
        let (Self::Round, &ColumnType::Decimal { precision, scale }) = (self, kind) else {
            return None;
        };
        convert::fit(convert::exact(value)?.rounded(scale), precision, scale)
    }
}
