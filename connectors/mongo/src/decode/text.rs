//! BSON values as text: in string columns, and in messages.

use std::io::Write;

use bson::spec::BinarySubtype;
use bson::{Bson, RawBsonRef, RawDocument};

use super::Fault;
use super::time::HIVE_RANGE;

/// MongoDB's own limit. It also bounds the recursion of turning a value into JSON.
const MAX_NESTING: usize = 100;

/// Appends a scalar's usual spelling, or else the value's relaxed Extended JSON.
pub fn write(value: RawBsonRef<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    // Writing to a `Vec` cannot fail.
    _ = match value {
        RawBsonRef::String(text) | RawBsonRef::Symbol(text) | RawBsonRef::JavaScriptCode(text) => {
            out.write_all(text.as_bytes())
        }
        RawBsonRef::ObjectId(id) => {
            let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
            out.write_all(id.bytes().map(|byte| [digit(byte >> 4), digit(byte & 15)]).as_flattened())
        }
        RawBsonRef::Decimal128(number) => write!(out, "{number}"),
        RawBsonRef::Double(number) if !number.is_finite() => {
            out.write_all(number.to_string().replace("inf", "Infinity").as_bytes())
        }
        RawBsonRef::DateTime(moment)
            if has_four_digit_year(moment)
                && let Ok(text) = moment.try_to_rfc3339_string() =>
        {
            out.write_all(text.as_bytes())
        }
        _ if let Some(uuid) = uuid(value) => write!(out, "{uuid}"),
        _ => {
            check_nesting(value, 0)?;
            write!(out, "{}", relaxed(value.try_into()?))
        }
    };
    Ok(())
}

/// The `bson` crate prints any later date as the last moment of 9999.
fn has_four_digit_year(moment: bson::DateTime) -> bool {
    HIVE_RANGE.contains(&moment.timestamp_millis().saturating_mul(1000))
}

fn relaxed(value: Bson) -> serde_json::Value {
    match value {
        Bson::Document(document) => document.into_iter().map(|(key, value)| (key, relaxed(value))).collect(),
        Bson::Array(items) => items.into_iter().map(relaxed).collect(),
        Bson::DateTime(moment) if has_four_digit_year(moment) => value.into_relaxed_extjson(),
        Bson::DateTime(_) | Bson::JavaScriptCodeWithScope(_) => value.into_canonical_extjson(),
        _ => value.into_relaxed_extjson(),
    }
}

pub fn uuid(value: RawBsonRef<'_>) -> Option<bson::Uuid> {
    let binary = value.as_binary().filter(|binary| binary.subtype == BinarySubtype::Uuid)?;
    binary.bytes.try_into().ok().map(bson::Uuid::from_bytes)
}

fn check_nesting(value: RawBsonRef<'_>, depth: usize) -> Result<(), Fault> {
    let inner = match value {
        RawBsonRef::Document(document) => document,
        RawBsonRef::Array(array) => RawDocument::from_bytes(array.as_bytes())?,
        RawBsonRef::JavaScriptCodeWithScope(code) => code.scope,
        _ => return Ok(()),
    };
    if depth >= MAX_NESTING {
        return Err(Fault::Corrupt(format!(
            "the document nests more than {MAX_NESTING} levels deep, which is the limit"
        )));
    }
    inner.into_iter().try_for_each(|element| check_nesting(element?.1, depth + 1))
}

/// The start of a value, for a message.
pub fn describe(value: RawBsonRef<'_>) -> String {
    let mut text = Vec::new();
    _ = write(value, &mut text);
    let text = String::from_utf8_lossy(&text);
    let short = if text.chars().nth(60).is_some() { format!("{text:.60}...") } else { text.into_owned() };
    if value.as_str().is_some() { format!("{short:?}") } else { short }
}

/// The name that MongoDB's `$type` has for it.
pub fn type_name(value: RawBsonRef<'_>) -> &'static str {
    match value {
        RawBsonRef::Double(_) => "double",
        RawBsonRef::String(_) => "string",
        RawBsonRef::Array(_) => "array",
        RawBsonRef::Document(_) => "object",
        RawBsonRef::Boolean(_) => "bool",
        RawBsonRef::Null => "null",
        RawBsonRef::RegularExpression(_) => "regex",
        RawBsonRef::JavaScriptCode(_) => "javascript",
        RawBsonRef::JavaScriptCodeWithScope(_) => "javascriptWithScope",
        RawBsonRef::Int32(_) => "int",
        RawBsonRef::Int64(_) => "long",
        RawBsonRef::Timestamp(_) => "timestamp",
        RawBsonRef::Binary(_) => "binData",
        RawBsonRef::ObjectId(_) => "objectId",
        RawBsonRef::DateTime(_) => "date",
        RawBsonRef::Symbol(_) => "symbol",
        RawBsonRef::Decimal128(_) => "decimal",
        RawBsonRef::Undefined => "undefined",
        RawBsonRef::MaxKey => "maxKey",
        RawBsonRef::MinKey => "minKey",
        RawBsonRef::DbPointer(_) => "dbPointer",
    }
}
