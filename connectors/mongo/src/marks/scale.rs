//! The server's order and the server's hash of a mark's values, for a job that has to do without asking.

use bson::{Bson, RawBsonRef};
use md5::{Digest as _, Md5};

use super::index::HASH_MODULUS;
use crate::value::Decimal;

/// The types whose order needs no collation. Each has the number that MongoDB calls its canonical type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    Number = 10,
    ObjectId = 35,
    Date = 45,
    Timestamp = 47,
}

impl Scale {
    /// The scale on which all values compare exactly with `top`, if there is one.
    pub fn ending_at(top: &Bson) -> Option<Self> {
        match top {
            Bson::Int32(_) | Bson::Int64(_) => Some(Self::Number),
            Bson::ObjectId(_) => Some(Self::ObjectId),
            Bson::DateTime(_) => Some(Self::Date),
            Bson::Timestamp(_) => Some(Self::Timestamp),
            _ => None,
        }
    }

    /// Where `value` lies, or `None` if it is of another type or NaN.
    ///
    /// A fraction is rounded up. It is at most a whole number just if the result is, so pages end at whole numbers.
    pub fn point(self, value: RawBsonRef<'_>) -> Option<i128> {
        let of_double = |number: f64| (!number.is_nan()).then(|| number.ceil() as i128);
        match (self, value) {
            (Self::Number, RawBsonRef::Int32(number)) => Some(number.into()),
            (Self::Number, RawBsonRef::Int64(number)) => Some(number.into()),
            (Self::Number, RawBsonRef::Double(number)) => of_double(number),
            (Self::Number, RawBsonRef::Decimal128(number)) => {
                let text = number.to_string();
                match Decimal::parse(&text) {
                    Some(finite) => Some(finite.ceiling()),
                    None => of_double(text.parse().ok()?),
                }
            }
            (Self::ObjectId, RawBsonRef::ObjectId(id)) => {
                let mut bytes = [0; 16];
                bytes[4..].copy_from_slice(&id.bytes());
                Some(i128::from_be_bytes(bytes))
            }
            (Self::Date, RawBsonRef::DateTime(moment)) => Some(moment.timestamp_millis().into()),
            (Self::Timestamp, RawBsonRef::Timestamp(stamp)) => {
                Some(i128::from(stamp.time) << 32 | i128::from(stamp.increment))
            }
            _ => None,
        }
    }

    /// The value that lies just at `point`, if there is one.
    pub fn value_at(self, point: i128) -> Option<Bson> {
        Some(match self {
            Self::Number => Bson::Int64(point.try_into().ok()?),
            Self::ObjectId => Bson::ObjectId((*point.to_be_bytes().last_chunk::<12>()?).into()),
            Self::Date => bson::DateTime::from_millis(point.try_into().ok()?).into(),
            Self::Timestamp => Bson::Timestamp(bson::Timestamp {
                time: (point >> 32).try_into().ok()?,
                increment: point as u32,
            }),
        })
    }

    /// What the server adds to a digest for `value`. Hashed indexes keep this hash, so no release of MongoDB changes it.
    ///
    /// A decimal has none here. Neither that nor a wrong hash can hide a document: the next run just reviews the page.
    pub fn hash(self, value: RawBsonRef<'_>) -> Option<i32> {
        let seed = 0_i32;
        let mut md5 = Md5::new();
        md5.update(seed.to_le_bytes());
        md5.update((self as i32).to_le_bytes());
        match value {
            RawBsonRef::ObjectId(id) => md5.update(id.bytes()),
            RawBsonRef::Double(number) => md5.update((number as i64).to_le_bytes()),
            RawBsonRef::Decimal128(_) => return None,
            whole => md5.update((self.point(whole)? as i64).to_le_bytes()),
        }
        let hash = i64::from_le_bytes(*md5.finalize().first_chunk()?);
        Some((hash % HASH_MODULUS) as i32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_lies_at_the_next_whole_number_with_all_its_digits() {
        let decimal = |text: &str| Scale::Number.point(RawBsonRef::Decimal128(text.parse().unwrap()));
        let double = |number| Scale::Number.point(RawBsonRef::Double(number));
        for (point, expected) in [
            (decimal("9007199254740992.000000000000000001"), Some((1 << 53) + 1)),
            (decimal("-1.9"), Some(-1)),
            (decimal("1.20E+3"), Some(1200)),
            (decimal("1E-6176"), Some(1)),
            (decimal("-1E-6176"), Some(0)),
            (decimal("-1E+6000"), Some(i128::MIN)),
            (decimal("Infinity"), Some(i128::MAX)),
            (decimal("NaN"), None),
            (double(-0.5), Some(0)),
            (double(7.25), Some(8)),
            (double(f64::NAN), None),
        ] {
            assert_eq!(point, expected);
        }
    }
}
