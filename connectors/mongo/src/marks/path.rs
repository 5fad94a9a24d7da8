//! Finds a field in a document as the server does, which steps over keys and text that are not UTF-8.

use bson::spec::ElementType;
use bson::{DateTime, Decimal128, RawBsonRef, Timestamp};

/// A value in a document that the server has found to be well formed.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub kind: ElementType,
    bytes: &'a [u8],
}

impl<'a> Element<'a> {
    pub fn document(bytes: &'a [u8]) -> Self {
        let kind = ElementType::EmbeddedDocument;
        Self { kind, bytes }
    }

    /// Follows `path` as far as it leads through documents. Returns the element there, and the rest of the path.
    pub fn follow(self, path: &[String]) -> Option<(Self, &[String])> {
        match path {
            [first, rest @ ..] if self.kind == ElementType::EmbeddedDocument => {
                let (_, inner) = self.children().find(|(key, _)| *key == first.as_bytes())?;
                inner.follow(rest)
            }
            _ => Some((self, path)),
        }
    }

    /// The keys and the elements of a document or an array.
    pub fn children(self) -> impl Iterator<Item = (&'a [u8], Self)> {
        let mut rest = self.bytes.get(size_of::<u32>()..).unwrap_or_default();
        std::iter::from_fn(move || {
            let kind = ElementType::from(*rest.split_off_first()?)?;
            let key = rest.split_off(..text_length(rest)?)?;
            rest.split_off_first()?;
            let bytes = rest.split_off(..size(kind, rest)?)?;
            Some((key, Self { kind, bytes }))
        })
    }

    /// The value, if it is a number, an ObjectId, a date or a timestamp.
    pub fn scalar(self) -> Option<RawBsonRef<'static>> {
        let word = || self.bytes.try_into().ok();
        Some(match self.kind {
            ElementType::Int32 => RawBsonRef::Int32(i32::from_le_bytes(self.bytes.try_into().ok()?)),
            ElementType::Int64 => RawBsonRef::Int64(i64::from_le_bytes(word()?)),
            ElementType::Double => RawBsonRef::Double(f64::from_le_bytes(word()?)),
            ElementType::Decimal128 => RawBsonRef::Decimal128(Decimal128::from_bytes(self.bytes.try_into().ok()?)),
            ElementType::ObjectId => RawBsonRef::ObjectId(<[u8; 12]>::try_from(self.bytes).ok()?.into()),
            ElementType::DateTime => RawBsonRef::DateTime(DateTime::from_millis(i64::from_le_bytes(word()?))),
            ElementType::Timestamp => {
                let both = u64::from_le_bytes(word()?);
                RawBsonRef::Timestamp(Timestamp {
                    time: (both >> 32) as u32,
                    increment: both as u32,
                })
            }
            _ => return None,
        })
    }
}

/// The size of the value of this `kind` that `bytes` start with.
fn size(kind: ElementType, bytes: &[u8]) -> Option<usize> {
    use ElementType::*;
    let length = || bytes.first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
    Some(match kind {
        Null | Undefined | MinKey | MaxKey => 0,
        Boolean => 1,
        Int32 => 4,
        Int64 | Double | DateTime | Timestamp => 8,
        ObjectId => 12,
        Decimal128 => 16,
        EmbeddedDocument | Array | JavaScriptCodeWithScope => length()?,
        String | Symbol | JavaScriptCode => 4 + length()?,
        Binary => 4 + 1 + length()?,
        DbPointer => 4 + length()? + 12,
        RegularExpression => {
            let pattern = text_length(bytes)? + 1;
            pattern + text_length(&bytes[pattern..])? + 1
        }
    })
}

fn text_length(bytes: &[u8]) -> Option<usize> {
    bytes.iter().position(|&byte| byte == 0)
}

#[cfg(test)]
mod tests {
    use bson::{Bson, RawDocumentBuf};

    use super::*;

    #[test]
    fn every_type_is_stepped_over_and_read_as_by_the_bson_crate() {
        let json = r#"{
            "a": null, "b": {"$undefined": true}, "c": {"$minKey": 1}, "d": {"$maxKey": 1}, "e": true, "f": -1,
            "g": {"$numberLong": "-2"}, "h": 0.5, "i": {"$date": {"$numberLong": "-3"}}, "j": {"$timestamp": {"t": 4, "i": 5}},
            "k": {"$oid": "0102030405060708090a0b0c"}, "l": {"$numberDecimal": "-6.7"}, "m": {"n": 1}, "o": [1],
            "p": {"$code": "f()", "$scope": {"x": 1}}, "q": "text", "r": {"$symbol": "s"}, "t": {"$code": "g()"},
            "u": {"$binary": {"base64": "AP8=", "subType": "02"}},
            "v": {"$dbPointer": {"$ref": "w", "$id": {"$oid": "0102030405060708090a0b0c"}}},
            "x": {"$regularExpression": {"pattern": "^y", "options": "im"}}, "z": 8
        }"#;
        let tree = Bson::try_from(serde_json::from_str::<serde_json::Value>(json).unwrap()).unwrap();
        let document = RawDocumentBuf::try_from(tree.as_document().unwrap()).unwrap();
        let found: Vec<_> = Element::document(document.as_bytes()).children().collect();
        let expected: Vec<_> = document.iter().flatten().collect();
        assert_eq!([found.len(), expected.len()], [22; 2]);
        for ((key, element), (expected_key, value)) in found.iter().zip(expected) {
            assert_eq!(
                (*key, element.kind),
                (expected_key.as_str().as_bytes(), value.element_type())
            );
            assert!(element.scalar().is_none_or(|scalar| scalar == value), "{value:?}");
        }
        assert_eq!(found.iter().filter_map(|(_, element)| element.scalar()).count(), 8);
    }
}
