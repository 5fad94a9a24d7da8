//! What tells one document, at one value of its field, from all others.

use bson::{RawBsonRef, RawDocument, RawDocumentBuf};
use unmoor_records::Error;

use crate::value::{Value, elements, faithful, fingerprint, text};

/// The key of a document in the roster. Tables keep keys, so every later release must compute the same ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The fingerprint of the document's `_id`.
    pub id: u64,
    /// A number that rises with the field's value, unless that is a string.
    pub rank: u64,
}

/// A document as a survey finds it: `_id`, the field's value as `v`, and the server's hash of that as `h`.
#[derive(Clone)]
pub struct Sighting(pub RawDocumentBuf);

/// Whether ranks can tell which of two such values is the higher.
pub fn has_order(value: &bson::Bson) -> bool {
    !matches!(value, bson::Bson::String(_) | bson::Bson::Symbol(_))
}

/// The [`Key::rank`] of a value of the mark's type.
pub fn rank(value: RawBsonRef<'_>) -> u64 {
    match value {
        RawBsonRef::DateTime(moment) => moment.timestamp_millis().cast_unsigned() ^ 1 << 63,
        RawBsonRef::Timestamp(stamp) => u64::from(stamp.time) << 32 | u64::from(stamp.increment),
        RawBsonRef::ObjectId(id) => {
            (id.timestamp().timestamp_millis().cast_unsigned() / 1000) << 32 | fingerprint(value) >> 32
        }
        RawBsonRef::Int32(number) => rank_of(number.into()),
        RawBsonRef::Int64(number) => rank_of(number as f64),
        RawBsonRef::Double(number) => rank_of(number),
        RawBsonRef::Decimal128(number) => rank_of(number.to_string().parse().unwrap_or(f64::NAN)),
        text => fingerprint(text),
    }
}

impl Key {
    pub const BYTES: usize = 16;

    /// The key of `document` at this `rank`. `None` if its `_id` is not UTF-8.
    pub fn of(document: &RawDocument, rank: u64) -> Option<Self> {
        let id = document.get("_id").ok()?.unwrap_or(RawBsonRef::Null);
        Some(Self {
            id: fingerprint(id),
            rank,
        })
    }

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        (u128::from(self.rank) << 64 | u128::from(self.id)).to_le_bytes()
    }

    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let both = u128::from_le_bytes(*bytes);
        Self {
            id: both as u64,
            rank: (both >> 64) as u64,
        }
    }
}

impl Sighting {
    pub fn id(&self) -> RawBsonRef<'_> {
        field(&self.0, "_id")
    }

    /// Whether the `_id` is an ObjectId, which drivers make anew for each document.
    pub fn has_made_id(&self) -> bool {
        matches!(self.id(), RawBsonRef::ObjectId(_))
    }

    pub fn value(&self) -> RawBsonRef<'_> {
        field(&self.0, "v")
    }

    /// The value, unless it has text that is not UTF-8.
    pub fn readable_value(&self) -> Option<bson::Bson> {
        self.0.get("v").ok()??.try_into().ok()
    }

    pub fn hash(&self) -> Option<i64> {
        self.0.get_i64("h").ok()
    }

    /// The key of a document that has a value of the mark's type.
    pub fn key(&self) -> Result<Key, Error> {
        match self.value() {
            RawBsonRef::Array(_) => Err(self.refuse_array()),
            RawBsonRef::Null if self.0.get("v").is_err() => {
                Err(self.refuse("an `incremental_field` that is not UTF-8"))
            }
            value => Key::of(&self.0, rank(value)).ok_or_else(|| self.refuse_id()),
        }
    }

    /// The key of a stray: a document that has no value of the mark's type.
    pub fn stray_key(&self) -> Result<Key, Error> {
        Key::of(&self.0, 0).ok_or_else(|| self.refuse_id())
    }

    /// Fails if a query for this document's `_id` would not reach the server as it is.
    pub fn check_id(&self) -> Result<(), Error> {
        match self.id() {
            RawBsonRef::Document(id) if faithful(id).is_none() => {
                let oddity = "an `_id` with a key twice, text that is not UTF-8, \
                              or an array's keys or a regular expression's options out of order";
                Err(self.refuse(oddity))
            }
            _ => Ok(()),
        }
    }

    pub fn refuse_array(&self) -> Error {
        Error::failed(format!(
            "{self} has an array on the path of its `incremental_field`, and that has no order: \
             mend that document, or leave it out with a `filter` and run once with `--allow changed_source`"
        ))
    }

    pub fn refuse_id(&self) -> Error {
        self.refuse("an `_id` that is not UTF-8")
    }

    fn refuse(&self, oddity: &str) -> Error {
        Error::failed(format!(
            "{self} has {oddity}, which no query can ask for: \
             mend that document, or leave it out with a `filter` and run once with `--allow changed_source`"
        ))
    }
}

impl std::fmt::Display for Sighting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let id = elements(&self.0).flatten().find(|(key, _)| *key == "_id");
        let id = id.map_or(Value::Bson(RawBsonRef::Null), |(_, id)| id);
        write!(f, "_id {}", text::describe(id))
    }
}

fn field<'a>(document: &'a RawDocument, key: &str) -> RawBsonRef<'a> {
    document.get(key).ok().flatten().unwrap_or(RawBsonRef::Null)
}

/// The bits of a double, turned so that they compare as it does.
fn rank_of(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

#[cfg(test)]
mod tests {
    use bson::{DateTime, RawBson, rawdoc};

    use super::*;

    #[test]
    fn ranks_rise_with_their_values() {
        let rank = |value: RawBson| Sighting(rawdoc! { "_id": 1, "v": value }).key().unwrap().rank;
        let numbers = [
            (-2.5).into(),
            (-1).into(),
            0.into(),
            1_i64.into(),
            1.5.into(),
            i64::MAX.into(),
        ]
        .map(rank);
        let dates = [-1, 0, 1].map(|millis| rank(DateTime::from_millis(millis).into()));
        assert!(numbers.is_sorted_by(|a, b| a < b) && dates.is_sorted_by(|a, b| a < b));
        assert_eq!(
            [rank((-0.0).into()), rank(1.0.into()), dates[1]],
            [numbers[2], numbers[3], 1 << 63]
        );
    }
}
