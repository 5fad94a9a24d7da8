//! Whether a table's own types hold the values of a sample.

use bson::RawBsonRef;
use unmoor_names::stored_name;
use unmoor_records::ColumnType;

use super::{convert, family, variant};
use crate::value::{Plain, Value, elements, time};

/// A place in a table, and the values there that it cannot hold.
pub struct Stored {
    /// The table's type in this place, or `None` if it has no such field yet.
    pub kind: Option<ColumnType>,
    /// Whether the job replaces all of the table's rows.
    pub is_replaced: bool,
    /// The second columns that those values need, as a bit for each of [`variant::KINDS`].
    pub needs: u8,
}

/// The bit of a second column of strings, the last of the kinds.
pub const STRING_VARIANT: u8 = 1 << (variant::KINDS.len() - 1);

impl Stored {
    pub fn new(kind: Option<ColumnType>, is_replaced: bool) -> Self {
        Self {
            kind,
            is_replaced,
            needs: 0,
        }
    }

    pub fn merge(&mut self, later: &Self) {
        self.needs |= later.needs;
    }

    pub fn will_be_retyped(&self) -> bool {
        self.is_replaced && self.needs != 0
    }

    /// Whether the table surely holds `value` here. This quick check spares most values `try_on`.
    #[inline(always)]
    pub fn is_sure_to_hold(&self, value: Plain<'_>) -> bool {
        use ColumnType::{Array, BigInt, Boolean, Double, Int, String, Struct, Timestamp};
        match (value, &self.kind) {
            (Plain::Null, _) | (_, None | Some(String)) => true,
            (Plain::Boolean(_), Some(Boolean)) | (Plain::Double(_), Some(Double)) => true,
            (Plain::Int32(_), Some(Int | BigInt | Double)) | (Plain::Int64(_), Some(BigInt)) => true,
            (Plain::Document(_), Some(Struct(_))) | (Plain::Array(_), Some(Array(_))) => true,
            (Plain::Date(millis), Some(Timestamp)) => time::of_millis(millis).is_some(),
            _ => false,
        }
    }

    /// Notes the second column that `value` needs, if it needs one.
    pub fn try_on(&mut self, value: Value<'_>) {
        if self
            .kind
            .as_ref()
            .is_some_and(|kind| !value.is_null() && !holds(kind, value))
        {
            let suits = |kind: &ColumnType| family::of(value) & family::at_home_in(kind) != 0 && holds(kind, value);
            self.needs |= variant::KINDS
                .iter()
                .position(suits)
                .map_or(STRING_VARIANT, |at| 1 << at);
        }
    }
}

/// Whether a table's column takes the value, as far as that does not depend on what is within it.
fn holds(kind: &ColumnType, value: Value<'_>) -> bool {
    match (kind, value) {
        (ColumnType::String, _) => true,
        (ColumnType::Map(key, _), Value::Bson(RawBsonRef::Document(document))) => elements(document)
            .flatten()
            .all(|(name, _)| holds(key, Value::Bson(RawBsonRef::String(name)))),
        (ColumnType::Array(_) | ColumnType::Struct(_) | ColumnType::Map(..), _) => {
            family::of(value) == family::at_home_in(kind)
        }
        _ if !family::keeps_its_meaning(value, kind) => false,
        // Whether it has a time of day depends on the job's zone, which the decoder knows.
        (ColumnType::Date, _) if family::of(value) == family::DATE => {
            convert::integer(value, &ColumnType::Timestamp, None).is_some_and(|micros| time::starts_a_day(micros, None))
        }
        (ColumnType::Float | ColumnType::Double, _) => convert::float(value, kind).is_some(),
        (ColumnType::Decimal { .. }, _) => convert::decimal(value, kind).is_some(),
        (ColumnType::Varchar(_) | ColumnType::Char(_) | ColumnType::Binary, _) => {
            convert::bytes(value, kind, &mut Vec::new()).unwrap_or(false)
        }
        _ => convert::integer(value, kind, None).is_some(),
    }
}

/// Which of a table's fields is the one for `key`.
pub fn position(stored: &[(String, ColumnType)], key: &str) -> Option<usize> {
    let find = |name: &str| stored.iter().position(|(other, _)| other == name);
    stored
        .first()
        .and_then(|_| find(key).or_else(|| find(&stored_name(key, |name| find(name).is_some())?)))
}
