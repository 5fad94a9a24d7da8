//! A hash of a value. Tables keep these, so every later release must give the same.

use bson::{Decimal128, RawBsonRef, RawDocumentBuf, cstr};
use twox_hash::XxHash64;

use super::Decimal;
use crate::shortcuts;

/// Hashes a value. A whole number has one hash whatever its type, as MongoDB takes those for equal.
pub fn fingerprint(value: RawBsonRef<'_>) -> u64 {
    let value = match value {
        // The document below, without its allocation: a length, a type, an empty key, the id and a NUL.
        RawBsonRef::ObjectId(id) if shortcuts::are_on() => {
            let mut holder = *b"\x13\0\0\0\x07\0............\0";
            holder[6..18].copy_from_slice(&id.bytes());
            return XxHash64::oneshot(0, &holder);
        }
        RawBsonRef::Int32(number) => RawBsonRef::Int64(number.into()),
        // 2^63 would be cut down to the highest long, which is another number.
        RawBsonRef::Double(number) if number as i64 as f64 == number && number < i64::MAX as f64 => {
            RawBsonRef::Int64(number as i64)
        }
        RawBsonRef::Decimal128(number) => whole(number).map_or(value, RawBsonRef::Int64),
        other => other,
    };
    let mut holder = RawDocumentBuf::new();
    holder.append(cstr!(""), value);
    XxHash64::oneshot(0, holder.as_bytes())
}

fn whole(number: Decimal128) -> Option<i64> {
    Decimal::parse(&number.to_string())?.unscaled(0)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcut_for_an_object_id_gives_its_fingerprint() {
        let id = RawBsonRef::ObjectId((*b"twelve bytes").into());
        let [general, quick] = shortcuts::both_ways(|| fingerprint(id));
        assert_eq!(general, quick);
    }

    #[test]
    fn a_number_has_one_fingerprint_whatever_its_type() {
        let sevens = [RawBsonRef::Int32(7), RawBsonRef::Int64(7), RawBsonRef::Double(7.0)].map(fingerprint);
        assert_eq!(
            sevens,
            [XxHash64::oneshot(0, b"\x0f\0\0\0\x12\0\x07\0\0\0\0\0\0\0\0"); 3]
        );
        assert_ne!(sevens[0], fingerprint(RawBsonRef::Double(7.5)));
        let decimal = |text: &str| fingerprint(RawBsonRef::Decimal128(text.parse().unwrap()));
        assert_eq!(["7", "7.00", "0.7E+1"].map(decimal), sevens);
        assert_ne!(sevens[0], decimal("7.5"));
        let [highest, above] = [RawBsonRef::Int64(i64::MAX), RawBsonRef::Double(i64::MAX as f64)].map(fingerprint);
        assert_ne!(highest, above);
    }
}
