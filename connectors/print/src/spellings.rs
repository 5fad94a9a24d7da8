//! What Arrow's writer does not spell: timestamps in named zones, and floats that are no numbers.
//!
//! Arrow's feature for zones would put a table of all zones into every connector that is built with this one.
//! That is a megabyte of pointers, which each load has to relocate.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder};
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use unmoor_records::arrow_schema::{ArrowError, DataType, FieldRef, TimeUnit};

#[derive(Debug)]
pub struct Spellings;

impl EncoderFactory for Spellings {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let (unit, zone) = match array.data_type() {
            DataType::Timestamp(unit, Some(zone)) if !zone.starts_with(['+', '-']) => (unit, zone),
            DataType::Float32 => return Ok(floats(array.as_primitive::<Float32Type>().values(), array)),
            DataType::Float64 => return Ok(floats(array.as_primitive::<Float64Type>().values(), array)),
            _ => return Ok(None),
        };
        let instant = match unit {
            TimeUnit::Second => Timestamp::from_second,
            TimeUnit::Millisecond => Timestamp::from_millisecond,
            TimeUnit::Microsecond => Timestamp::from_microsecond,
            TimeUnit::Nanosecond => |nanos: i64| Timestamp::from_nanosecond(nanos.into()),
        };
        let zone = TimeZone::get(zone).map_err(|error| ArrowError::ExternalError(error.into()))?;
        let spell = |&number: &i64| match instant(number).map(|instant| (instant, zone.to_offset(instant))) {
            Ok((instant, Offset::UTC)) => format!("\"{instant}\""),
            Ok((instant, offset)) => format!("\"{}\"", instant.display_with_offset(offset)),
            // The calendar ends with the year 9999.
            Err(_) => number.to_string(),
        };
        let spelt = array.to_data().buffer(0)[..array.len()].iter().map(spell).collect();
        Ok(Some(NullableEncoder::new(
            Box::new(Spelt(spelt)),
            array.nulls().cloned(),
        )))
    }
}

/// `None` if all are finite. Arrow would print the others as null.
fn floats<'a, T: Copy + Into<f64> + std::fmt::Debug>(values: &[T], array: &dyn Array) -> Option<NullableEncoder<'a>> {
    let spell = |&value: &T| match value.into() {
        f64::INFINITY => "\"Infinity\"".to_owned(),
        f64::NEG_INFINITY => "\"-Infinity\"".to_owned(),
        number if number.is_nan() => "\"NaN\"".to_owned(),
        _ => format!("{value:?}"),
    };
    let encoder = || {
        NullableEncoder::new(
            Box::new(Spelt(values.iter().map(spell).collect())),
            array.nulls().cloned(),
        )
    };
    values.iter().any(|&value| !value.into().is_finite()).then(encoder)
}

struct Spelt(Vec<String>);

impl Encoder for Spelt {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        out.extend(self.0[row].bytes());
    }
}
