//! The shell's constants and constructors, which old tools also wrote into files.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bson::{DateTime, RawBson, RawBsonRef as Argument, rawdoc};
use serde_json::json;

use super::extended::{Dialect, from_json, number, regex};
use crate::value::{ByteOrder, text};

/// The value of a word that stands by itself, such as `true`, `NaN` or a number.
pub fn constant(word: &str, dialect: &Dialect) -> Option<RawBson> {
    Some(match word {
        "true" => RawBson::Boolean(true),
        "false" => RawBson::Boolean(false),
        "null" => RawBson::Null,
        "undefined" => RawBson::Undefined,
        "NaN" => RawBson::Double(f64::NAN),
        "Infinity" | "+Infinity" => RawBson::Double(f64::INFINITY),
        "-Infinity" => RawBson::Double(f64::NEG_INFINITY),
        "MinKey" => RawBson::MinKey,
        "MaxKey" => RawBson::MaxKey,
        // In a file, `007` is more likely damage.
        _ if matches!(dialect, Dialect::Export) => number(word)?,
        _ => number(word).or_else(|| loose_number(word))?,
    })
}

/// Reads a number that JavaScript allows, and JSON does not.
fn loose_number(word: &str) -> Option<RawBson> {
    let double = || {
        word.parse()
            .ok()
            .filter(|double: &f64| double.is_finite())
            .map(RawBson::Double)
    };
    word.parse().ok().map(RawBson::Int64).or_else(double)
}

/// The value of `name(arguments)`, or `None` if the shell has no such constructor.
pub fn construct(name: &str, arguments: &[Argument<'_>], dialect: &mut Dialect) -> Result<Option<RawBson>, String> {
    let digits = |number: &Argument<'_>| {
        let mut digits = Vec::new();
        _ = text::write((*number).into(), &mut digits);
        String::from_utf8_lossy(&digits).into_owned()
    };
    let owned = |argument: &Argument<'_>| RawBson::from(*argument);
    let wrapper = match (name, arguments) {
        ("MinKey" | "MaxKey", []) => return Ok(constant(name, dialect)),
        ("ISODate" | "Date", _) => return date(arguments, dialect).map(Some),
        ("RegExp", [Argument::String(pattern)]) => return regex(pattern, "").map(Some),
        ("RegExp" | "BSONRegExp", [Argument::String(pattern), Argument::String(options)]) => {
            return regex(pattern, options).map(Some);
        }
        ("BinData", [Argument::Int32(kind), Argument::String(base64)])
        | ("Binary.createFromBase64", [Argument::String(base64), Argument::Int32(kind)]) => {
            return binary(*kind, base64);
        }
        ("Binary.createFromBase64", [Argument::String(base64)])
        | ("Buffer.from", [Argument::String(base64), Argument::String("base64")]) => return binary(0, base64),
        ("HexData", [Argument::Int32(kind), Argument::String(hex)])
        | ("Binary.createFromHexString", [Argument::String(hex), Argument::Int32(kind)]) => {
            return binary(*kind, &STANDARD.encode(of_hex(hex)?));
        }
        ("Buffer.from", [Argument::String(hex), Argument::String("hex")]) => {
            return binary(0, &STANDARD.encode(of_hex(hex)?));
        }
        ("Binary", [Argument::Binary(buffer), Argument::Int32(kind)]) => {
            return binary(*kind, &STANDARD.encode(buffer.bytes));
        }
        ("LUUID" | "PYUUID" | "NUUID" | "CSUUID" | "JUUID", [Argument::String(text)]) => {
            return legacy_uuid(name, text);
        }
        ("Code", [Argument::String(code)]) => return Ok(Some(RawBson::JavaScriptCode((*code).to_owned()))),
        ("Code", [code, scope]) => rawdoc! { "$code": owned(code), "$scope": owned(scope) },
        ("BSONSymbol", [text]) => rawdoc! { "$symbol": owned(text) },
        ("ObjectId.createFromTime", [Argument::Int32(second @ 0..)]) => {
            rawdoc! { "$oid": format!("{second:08x}{:016x}", 0) }
        }
        ("ObjectId" | "ObjectId.createFromHexString", [id]) => rawdoc! { "$oid": owned(id) },
        ("UUID", [id]) => rawdoc! { "$uuid": owned(id) },
        ("NumberInt" | "Int32", [number]) => rawdoc! { "$numberInt": digits(number) },
        ("NumberLong" | "Long", [number]) => rawdoc! { "$numberLong": digits(number) },
        ("NumberDecimal" | "Decimal128", [number]) => rawdoc! { "$numberDecimal": digits(number) },
        ("Double", [number]) => rawdoc! { "$numberDouble": digits(number) },
        ("Timestamp", [parts @ Argument::Document(_)]) => rawdoc! { "$timestamp": owned(parts) },
        ("Timestamp", [time, increment]) => rawdoc! { "$timestamp": { "t": owned(time), "i": owned(increment) } },
        ("DBRef" | "Dbref", [collection, id]) => rawdoc! { "$ref": owned(collection), "$id": owned(id) },
        ("DBRef", [collection, id, database]) => {
            rawdoc! { "$ref": owned(collection), "$id": owned(id), "$db": owned(database) }
        }
        ("DBPointer", [name, id]) => rawdoc! { "$dbPointer": { "$ref": owned(name), "$id": owned(id) } },
        _ => return Ok(None),
    };
    Ok(Some(dialect.unwrap(&wrapper)?.unwrap_or(RawBson::Document(wrapper))))
}

fn binary(kind: i32, base64: &str) -> Result<Option<RawBson>, String> {
    from_json(json!({ "$binary": { "base64": base64, "subType": format!("{kind:02x}") } })).map(Some)
}

fn of_hex(digits: &str) -> Result<Vec<u8>, String> {
    hex::decode(digits).map_err(|_| format!("\"{digits:.60}\" is not hexadecimal"))
}

/// Reads a UUID of subtype 3, which Robo 3T prints as the driver that `name` stands for would read it.
fn legacy_uuid(name: &str, text: &str) -> Result<Option<RawBson>, String> {
    let mut bytes: [u8; 16] = of_hex(&text.replace('-', ""))?
        .try_into()
        .map_err(|_| "a UUID needs 32 hex digits")?;
    let order = match name {
        "NUUID" | "CSUUID" => ByteOrder::CSharp,
        "JUUID" => ByteOrder::Java,
        _ => ByteOrder::Python,
    };
    order.swap(&mut bytes);
    binary(3, &STANDARD.encode(bytes))
}

fn date(arguments: &[Argument<'_>], dialect: &mut Dialect) -> Result<RawBson, String> {
    match arguments {
        [] if matches!(dialect, Dialect::Query { .. }) => Ok(RawBson::DateTime(DateTime::now())),
        [content] => dialect.date(*content),
        parts => {
            let clock =
                clock(parts).ok_or("a date's parts are its year, month from 0, day, and time to milliseconds")?;
            dialect.spelt_date(&clock.to_string())
        }
    }
}

/// Reads a date's parts as JavaScript does: months count from 0, and a part that is too large carries over.
fn clock(arguments: &[Argument<'_>]) -> Option<jiff::civil::DateTime> {
    if arguments.is_empty() {
        return None;
    }
    let mut parts = [0, 0, 1, 0, 0, 0, 0];
    for (at, argument) in arguments.iter().enumerate() {
        *parts.get_mut(at)? = i64::from(argument.as_i32()?);
    }
    let [year, month, day, hour, minute, second, milli] = parts;
    let year = if (0..100).contains(&year) { year + 1900 } else { year };
    let january = jiff::civil::Date::new(year.try_into().ok()?, 1, 1).ok()?;
    let first = january.checked_add(jiff::Span::new().try_months(month).ok()?).ok()?;
    let millis = ((((day - 1) * 24 + hour) * 60 + minute) * 60 + second) * 1000 + milli;
    jiff::civil::DateTime::from(first)
        .checked_add(jiff::SignedDuration::from_millis(millis))
        .ok()
}
