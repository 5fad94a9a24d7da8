//! Scalar conversions. Each gives `None` or `false` where it would lose something.

use bson::RawBsonRef as Bson;
use jiff::tz::TimeZone;
use unmoor_records::ColumnType;

use crate::value::{Decimal, Fault, Value, text, time};

/// The value as a BSON value. A literal converts as the string that spells it does.
fn as_bson(value: Value<'_>) -> Option<Bson<'_>> {
    match value {
        Value::Bson(value) => Some(value),
        Value::Literal(_, text) => Some(Bson::String(text)),
        Value::Array(_) | Value::Garbled(_) => None,
    }
}

/// Converts a value to an integer type, a boolean, a date (in days) or a timestamp (in microseconds).
pub fn integer(given: Value<'_>, kind: &ColumnType, zone: Option<&TimeZone>) -> Option<i64> {
    let value = as_bson(given)?;
    let number = || match value {
        Bson::Int32(number) => Some(number.into()),
        Bson::Int64(number) => Some(number),
        Bson::Boolean(flag) => Some(flag.into()),
        // Its exact value, which above 2^53 is not the one that its shortest digits spell.
        Bson::Double(number) => (number.fract() == 0.0).then(|| i64::try_from(number as i128).ok())?,
        _ => exact(given)?.unscaled(0)?.try_into().ok(),
    };
    let within = |low: i64, high: i64| number().filter(|number| (low..=high).contains(number));
    match (kind, value) {
        (ColumnType::Boolean, Bson::String(word)) => word.parse().ok().map(bool::into).or_else(|| within(0, 1)),
        (ColumnType::Boolean, _) => within(0, 1),
        (ColumnType::TinyInt, _) => within(i8::MIN.into(), i8::MAX.into()),
        (ColumnType::SmallInt, _) => within(i16::MIN.into(), i16::MAX.into()),
        (ColumnType::Int, _) => within(i32::MIN.into(), i32::MAX.into()),
        // A day has no use for nanoseconds.
        (ColumnType::Date, Bson::String(text)) => {
            let micros = time::parse_nanos(text, zone)?.div_euclid(1000).try_into().ok();
            time::day(micros.filter(|micros| time::HIVE_RANGE.contains(micros))?, zone)
        }
        (ColumnType::Date, _) => time::day(instant(value, zone)?, zone),
        (ColumnType::Timestamp, _) => instant(value, zone),
        (_, Bson::DateTime(moment)) => Some(moment.timestamp_millis()),
        (_, Bson::Timestamp(stamp)) => (u64::from(stamp.time) << 32 | u64::from(stamp.increment))
            .try_into()
            .ok(),
        _ => number(),
    }
}

fn instant(value: Bson<'_>, zone: Option<&TimeZone>) -> Option<i64> {
    let micros = match value {
        Bson::DateTime(moment) => moment.timestamp_millis().checked_mul(1000),
        Bson::Timestamp(stamp) if stamp.increment == 0 => Some(i64::from(stamp.time) * 1_000_000),
        Bson::String(text) => time::parse_instant(text, zone),
        _ => None,
    };
    micros.filter(|micros| time::HIVE_RANGE.contains(micros))
}

/// Converts a number to a float if that reads back as the same digits: 0.1 does, though no float equals it.
pub fn float(value: Value<'_>, kind: &ColumnType) -> Option<f64> {
    let double = match as_bson(value)? {
        Bson::Double(number) => number,
        Bson::Int32(number) => number.into(),
        Bson::Int64(number) => Some(number as f64).filter(|&double| double as i128 == number.into())?,
        Bson::Decimal128(number) => match &*number.to_string() {
            name @ ("NaN" | "Infinity" | "-Infinity") => name.parse().ok()?,
            _ => exact(value)?.to_double()?,
        },
        _ => exact(value)?.to_double()?,
    };
    let single = double as f32;
    let fits = || f64::from(single) == double || double.is_nan() || single.to_string().parse() == Ok(double);
    (*kind == ColumnType::Double || fits()).then_some(double)
}

pub fn decimal(value: Value<'_>, kind: &ColumnType) -> Option<i128> {
    let &ColumnType::Decimal { precision, scale } = kind else {
        return None;
    };
    let number = exact(value)?;
    // Old exports print 9.3 as 9.300000000000001, and a double counts as its shortest digits.
    let shortest = || match value {
        Value::Literal(..) => Decimal::of_double(number.as_printed_double()?),
        _ => None,
    };
    fit(number, precision, scale).or_else(|| fit(shortest()?, precision, scale))
}

pub fn fit(number: Decimal, precision: u8, scale: u8) -> Option<i128> {
    number
        .unscaled(scale)
        .filter(|all| all.unsigned_abs() < 10_u128.pow(precision.into()))
}

/// The digits of a number, or of a string that spells one.
pub fn exact(value: Value<'_>) -> Option<Decimal> {
    match as_bson(value)? {
        Bson::Int32(number) => Some(Decimal::new(number.into(), 0)),
        Bson::Int64(number) => Some(Decimal::new(number.into(), 0)),
        Bson::Double(number) => Decimal::of_double(number),
        Bson::Decimal128(number) => Decimal::parse(&number.to_string()),
        Bson::String(text) => Decimal::parse(text),
        _ => None,
    }
}

/// Appends a value of a string or binary column to `out`.
pub fn bytes(value: Value<'_>, kind: &ColumnType, out: &mut Vec<u8>) -> Result<bool, Fault> {
    let start = out.len();
    match (kind, value) {
        (_, Value::Bson(Bson::String(text))) => out.extend(text.as_bytes()),
        (ColumnType::Binary, Value::Garbled(bytes)) => out.extend(bytes),
        (ColumnType::Binary, Value::Bson(Bson::Binary(binary))) => out.extend(binary.bytes),
        (ColumnType::Binary, Value::Bson(Bson::ObjectId(id))) => out.extend(id.bytes()),
        (ColumnType::Binary, _) => return Ok(false),
        _ => text::write(value, out)?,
    }
    // Every byte that is not a continuation starts a character.
    let characters = || out[start..].iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
    Ok(match *kind {
        ColumnType::Varchar(length) => characters() <= length.into(),
        ColumnType::Char(length) => characters() <= length.into(),
        _ => true,
    })
}
