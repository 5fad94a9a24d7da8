//! Values as text: in string columns, and in messages.

use std::io::Write;

use bson::spec::BinarySubtype;
use bson::{Bson, RawBsonRef};

use super::element::{Fault, Literal, Value};
use super::time::HIVE_RANGE;
use super::walk::elements;

/// MongoDB's own limit on nesting. It also bounds the recursion of turning a value into JSON.
const MAX_NESTING: usize = 100;

/// Appends a scalar's usual spelling, or else the value's relaxed Extended JSON.
pub fn write(value: Value<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    let scalar = match value {
        Value::Bson(scalar) => scalar,
        Value::Literal(_, text) => RawBsonRef::String(text),
        Value::Array(_) | Value::Garbled(_) => return write_json(value, 0, out),
    };
    // Writing to a `Vec` cannot fail.
    _ = match scalar {
        RawBsonRef::String(text) | RawBsonRef::Symbol(text) | RawBsonRef::JavaScriptCode(text) => {
            out.write_all(text.as_bytes())
        }
        RawBsonRef::ObjectId(id) => out.write_all(hex(&id.bytes()).as_flattened()),
        RawBsonRef::Decimal128(number) => write!(out, "{number}"),
        RawBsonRef::Double(number) if !number.is_finite() => {
            out.write_all(number.to_string().replace("inf", "Infinity").as_bytes())
        }
        RawBsonRef::DateTime(moment) if has_four_digit_year(moment) => match moment.try_to_rfc3339_string() {
            Ok(text) => out.write_all(text.as_bytes()),
            Err(_) => return write_json(value, 0, out),
        },
        _ => match uuid(scalar) {
            Some(uuid) => write!(out, "{uuid}"),
            None => return write_json(value, 0, out),
        },
    };
    Ok(())
}

/// The value in relaxed Extended JSON, which a query can take as it is.
pub fn json(value: Value<'_>) -> Option<serde_json::Value> {
    let mut text = Vec::new();
    write_json(value, 0, &mut text).ok()?;
    serde_json::from_slice(&text).ok()
}

#[inline]
pub fn hex(id: &[u8; 12]) -> [[u8; 2]; 12] {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    let mut pairs = [[0; 2]; 12];
    for (pair, byte) in pairs.iter_mut().zip(id) {
        *pair = [digit(byte >> 4), digit(byte & 15)];
    }
    pairs
}

/// Whether a date is in the years 1 to 9999. The `bson` crate prints any later one as the last moment of 9999.
fn has_four_digit_year(moment: bson::DateTime) -> bool {
    HIVE_RANGE.contains(&moment.timestamp_millis().saturating_mul(1000))
}

/// Appends a value as JSON. It builds no tree, which would take many times the memory and keep one of two equal keys.
fn write_json(value: Value<'_>, depth: usize, out: &mut Vec<u8>) -> Result<(), Fault> {
    let json = match value {
        Value::Bson(RawBsonRef::Document(document)) => return write_members(document, *b"{}", depth, out),
        Value::Array(items) => return write_members(items, *b"[]", depth, out),
        Value::Bson(scalar @ RawBsonRef::JavaScriptCodeWithScope(code)) => {
            // Only for its checks, since the crate's own recursion has no limit.
            write_members(code.scope, *b"{}", depth, &mut Vec::new())?;
            Bson::try_from(scalar)?.into_canonical_extjson()
        }
        Value::Bson(RawBsonRef::DateTime(moment)) if !has_four_digit_year(moment) => {
            Bson::from(moment).into_canonical_extjson()
        }
        Value::Bson(scalar) => Bson::try_from(scalar)?.into_relaxed_extjson(),
        Value::Literal(Literal::Instant, text) => serde_json::json!({ "$date": text }),
        Value::Literal(Literal::Number, _) => return write(value, out),
        Value::Garbled(_) => {
            let cure = "declare it as binary to keep its bytes";
            return Err(Fault::bad(format!(
                "has the string {}, which is not UTF-8: {cure}",
                describe(value)
            )));
        }
    };
    _ = serde_json::to_writer(out, &json);
    Ok(())
}

fn write_members(
    members: &bson::RawDocument,
    [open, close]: [u8; 2],
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), Fault> {
    if depth >= MAX_NESTING {
        return Err(Fault::bad(format!(
            "nests more than {MAX_NESTING} levels deep, which is the limit: declare paths to the values that you need"
        )));
    }
    out.push(open);
    for (position, member) in elements(members).enumerate() {
        let (key, value) = member?;
        if position > 0 {
            out.push(b',');
        }
        if open == b'{' {
            _ = serde_json::to_writer(&mut *out, key);
            out.push(b':');
        }
        // A few levels say where it is, and a hundred would bury the message.
        write_json(value, depth + 1, out).map_err(|mut fault| {
            if depth < 4 {
                fault.nest(&key);
            }
            fault
        })?;
    }
    out.push(close);
    Ok(())
}

pub fn uuid(value: RawBsonRef<'_>) -> Option<bson::Uuid> {
    let binary = value
        .as_binary()
        .filter(|binary| binary.subtype == BinarySubtype::Uuid)?;
    binary.bytes.try_into().ok().map(bson::Uuid::from_bytes)
}

/// The start of a value, for a message.
pub fn describe(value: Value<'_>) -> String {
    let mut text = Vec::new();
    match value {
        Value::Garbled(bytes) => text.extend(bytes),
        // It stops at what has no spelling.
        _ => write(value, &mut text).unwrap_or_else(|_| text.extend(b"...")),
    }
    let text = String::from_utf8_lossy(&text);
    let short = if text.chars().nth(60).is_some() {
        format!("{text:.60}...")
    } else {
        text.into_owned()
    };
    if type_name(value) == "string" {
        format!("{short:?}")
    } else {
        short
    }
}

/// The name that MongoDB's `$type` has for the value's type.
pub fn type_name(value: Value<'_>) -> &'static str {
    let value = match value {
        Value::Bson(value) => value,
        Value::Array(_) => return "array",
        Value::Literal(Literal::Number, _) => return "number",
        Value::Literal(Literal::Instant, _) => return "date",
        Value::Garbled(_) => return "string",
    };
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
