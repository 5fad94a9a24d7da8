//! Gives an array another type, unless that would change a value.
//!
//! Arrow's own casts round and truncate. So each is made in both directions, and the result compared with the start.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StringArray, StructArray, make_array, new_null_array};
use arrow_cast::display::FormatOptions;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, FieldRef, Fields, TimeUnit};

use super::types::{type_name, with_children};

/// From the year 1 to the year 9999. Drivers give a database's `infinity` as some day far outside those.
const DAYS: RangeInclusive<i32> = -719_162..=2_932_896;
const MICROSECONDS: RangeInclusive<i64> = -62_135_596_800_000_000..=253_402_300_799_999_999;

/// Text in these formats sorts as its times do.
const CASTING: CastOptions<'static> = CastOptions {
    safe: false,
    format_options: FormatOptions::new()
        .with_timestamp_format(Some("%Y-%m-%dT%H:%M:%S%.6f"))
        .with_timestamp_tz_format(Some("%Y-%m-%dT%H:%M:%S%.6fZ"))
        .with_time_format(Some("%H:%M:%S%.6f")),
};

/// The values of `array` as `wanted`, or else what is wrong. A timestamp without a zone is taken to be in UTC.
pub fn convert(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, String> {
    let made = |made: Result<ArrayRef, ArrowError>| made.map_err(|error| error.to_string());
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(wanted, array.len()));
    }
    match (array.data_type(), wanted) {
        (DataType::Dictionary(_, values), _) => convert(&cast(array, values)?, wanted),
        (DataType::LargeList(item) | DataType::FixedSizeList(item, _), _) => {
            convert(&cast(array, &DataType::List(item.clone()))?, wanted)
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            let values = convert(list.values(), item.data_type())?;
            made(ListArray::try_new(item.clone(), list.offsets().clone(), values, list.nulls().cloned()).map(shared))
        }
        (DataType::Map(..), DataType::Map(entry, is_sorted)) => {
            let map = array.as_map();
            let entries = convert_fields(map.entries(), entry.data_type())?;
            made(
                MapArray::try_new(
                    entry.clone(),
                    map.offsets().clone(),
                    entries,
                    map.nulls().cloned(),
                    *is_sorted,
                )
                .map(shared),
            )
        }
        (DataType::Struct(_), DataType::Struct(fields)) => convert_by_names(array.as_struct(), fields).map(shared),
        (found, _) if found != wanted && !is_convertible(found, wanted) => Err(format!(
            "it is {}, which does not convert to {}",
            type_name(found),
            type_name(wanted)
        )),
        _ => convert_flat(array, wanted),
    }
}

/// Arrow would take a number for a time in its own unit, which nobody has said that the number is in.
fn is_convertible(one: &DataType, other: &DataType) -> bool {
    let is_number_and_time = |number: &DataType, time: &DataType| number.is_numeric() && time.is_temporal();
    !(one.is_nested() || other.is_nested() || is_number_and_time(one, other) || is_number_and_time(other, one))
}

/// `array` with each timestamp's zone given as the offset zero, for which Arrow needs no database of zones.
pub(super) fn with_plain_zones(array: &ArrayRef) -> Result<ArrayRef, String> {
    convert(array, &plain_zones(array.data_type()))
}

fn plain_zones(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(*unit, Some("+00:00".into())),
        _ => with_children(data_type, plain_zones),
    }
}

fn shared(array: impl Array + 'static) -> ArrayRef {
    Arc::new(array)
}

/// A field that `array` lacks is null.
fn convert_by_names(array: &StructArray, fields: &Fields) -> Result<StructArray, String> {
    if let Some(stray) = array
        .column_names()
        .into_iter()
        .find(|name| fields.find(name).is_none())
    {
        let wanted = type_name(&DataType::Struct(fields.clone()));
        return Err(format!("it has the field `{stray}`, which {wanted} lacks"));
    }
    let column = |field: &FieldRef| match array.column_by_name(field.name()) {
        Some(column) => convert(column, field.data_type()),
        None => Ok(new_null_array(field.data_type(), array.len())),
    };
    let columns = fields.iter().map(column).collect::<Result<_, _>>()?;
    StructArray::try_new_with_length(fields.clone(), columns, array.nulls().cloned(), array.len())
        .map_err(|error| error.to_string())
}

/// By their positions.
fn convert_fields(array: &StructArray, wanted: &DataType) -> Result<StructArray, String> {
    let DataType::Struct(fields) = wanted else {
        return Err(format!("a struct does not convert to {wanted}"));
    };
    let pairs = array.columns().iter().zip(fields);
    let columns = pairs
        .map(|(column, field)| convert(column, field.data_type()))
        .collect::<Result<_, _>>()?;
    StructArray::try_new_with_length(fields.clone(), columns, array.nulls().cloned(), array.len())
        .map_err(|error| error.to_string())
}

fn convert_flat(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, String> {
    let array = retyped(array, &plain_zones(array.data_type()))?;
    check_range(&array)?;
    let plain = plain_zones(wanted);
    if *array.data_type() == plain {
        return retyped(&array, wanted);
    }
    let converted = cast(&array, &plain)?;
    check_range(&converted)?;
    let back = cast(&converted, array.data_type())?;
    let is_exact = match (array.as_string_opt::<i32>(), back.as_string_opt::<i32>()) {
        (Some(before), Some(after)) => before.iter().zip(after).all(|pair| match pair {
            (Some(before), Some(after)) => says_the_same(before, after, wanted),
            (before, after) => before == after,
        }),
        _ => *array == *back,
    };
    if !is_exact {
        return Err(format!(
            "it is {}, and a value would change as {}",
            type_name(array.data_type()),
            type_name(wanted)
        ));
    }
    retyped(&converted, wanted)
}

/// Whether the text `before` has survived being parsed as `parsed_as`, which then printed as `after`.
fn says_the_same(before: &str, after: &str, parsed_as: &DataType) -> bool {
    match parsed_as {
        // The parser takes many spellings of a time, and drops only what is finer than its unit.
        DataType::Timestamp(TimeUnit::Microsecond, _) | DataType::Time64(TimeUnit::Microsecond) => {
            let fraction = before.split_once('.').map_or("", |(_, fraction)| fraction);
            let mut finer = fraction.chars().take_while(char::is_ascii_digit).skip(6);
            // It would take bare digits for a number of its unit.
            before.parse::<i64>().is_err() && finer.all(|digit| digit == '0')
        }
        // A double keeps any 15 digits.
        DataType::Float64 if before.contains(['e', 'E']) => {
            let digits = before
                .chars()
                .take_while(|letter| !"eE".contains(*letter))
                .filter(char::is_ascii_digit);
            before.parse().is_ok_and(|number: f64| {
                number.is_normal() && (digits.count() <= 15 || format!("{number:e}") == before)
            })
        }
        _ if parsed_as.is_numeric() => without_last_zeros(before) == without_last_zeros(after),
        _ => before == after,
    }
}

pub(super) fn without_last_zeros(number: &str) -> &str {
    if number.contains('.') && !number.contains(['e', 'E']) {
        number.trim_end_matches('0').trim_end_matches('.')
    } else {
        number
    }
}

fn check_range(array: &ArrayRef) -> Result<(), String> {
    fn is_within<T: ArrowPrimitiveType>(array: &ArrayRef, range: RangeInclusive<T::Native>) -> bool {
        array
            .as_primitive::<T>()
            .iter()
            .flatten()
            .all(|value| range.contains(&value))
    }
    let is_ordinary = match array.data_type() {
        DataType::Decimal128(precision, _) => {
            let valid = array
                .as_primitive::<Decimal128Type>()
                .validate_decimal_precision(*precision);
            return valid.map_err(|_| format!("a value has more than {precision} digits"));
        }
        DataType::Date32 => is_within::<Date32Type>(array, DAYS),
        DataType::Timestamp(TimeUnit::Microsecond, _) => is_within::<TimestampMicrosecondType>(array, MICROSECONDS),
        _ => true,
    };
    if is_ordinary {
        Ok(())
    } else {
        Err("a value is infinite, or outside the years 1 to 9999".to_owned())
    }
}

fn cast(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, String> {
    // Arrow would scale the number in floating point, where 1234567.89 gains digits, or print it with an exponent.
    if let (DataType::Float32 | DataType::Float64, DataType::Decimal128(..) | DataType::Utf8)
    | (DataType::Decimal128(..), DataType::Float32 | DataType::Float64) = (array.data_type(), wanted)
    {
        return cast(&as_plain_text(array)?, wanted);
    }
    cast_with_options(array, wanted, &CASTING).map_err(|error| error.to_string())
}

/// Each number in the fewest digits that tell it from every other, and with no exponent.
fn as_plain_text(array: &ArrayRef) -> Result<ArrayRef, String> {
    fn texts<T: ArrowPrimitiveType<Native: ToString>>(array: &ArrayRef) -> ArrayRef {
        let numbers = array.as_primitive::<T>().iter();
        shared(StringArray::from_iter(numbers.map(|number| Some(number?.to_string()))))
    }
    match array.data_type() {
        DataType::Float32 => Ok(texts::<Float32Type>(array)),
        DataType::Float64 => Ok(texts::<Float64Type>(array)),
        _ => cast(array, &DataType::Utf8),
    }
}

/// The same buffers, under a type that differs in its zone at most.
fn retyped(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef, String> {
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    let data = array.to_data().into_builder().data_type(data_type.clone()).build();
    data.map(make_array).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use arrow_array::{Date32Array, Float64Array, Int64Array, TimestampNanosecondArray};

    use super::*;

    fn text(value: &str) -> ArrayRef {
        shared(StringArray::from(vec![Some(value), None]))
    }

    #[test]
    fn a_value_converts_if_and_only_if_it_stays_the_same() {
        let instant = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
        let money = DataType::Decimal128(6, 2);
        let nanoseconds = |value| shared(TimestampNanosecondArray::from(vec![value]).with_timezone("Europe/Oslo"));
        for (array, wanted, expected) in [
            (text("-19.9"), &money, Some("-19.90")),
            (text("1000"), &money, Some("1000.00")),
            (text("19.999"), &money, None),
            (text("10000"), &money, None),
            (text("nan"), &money, None),
            (text("007"), &DataType::Int64, None),
            (
                text("2024-03-01 01:30:00.5+02:00"),
                &instant,
                Some("2024-02-29T23:30:00.500000Z"),
            ),
            (text("2024-03-01T01:30:00.1234567Z"), &instant, None),
            (text("2024-03-01T01:30:00"), &DataType::Date32, None),
            (shared(Float64Array::from(vec![0.1])), &money, Some("0.10")),
            (
                shared(Float64Array::from(vec![1234567.89])),
                &DataType::Decimal128(38, 10),
                Some("1234567.8900000000"),
            ),
            (shared(Float64Array::from(vec![0.125])), &money, None),
            (shared(Float64Array::from(vec![f64::NAN])), &money, None),
            (shared(Float64Array::from(vec![1.5])), &DataType::Int64, None),
            (shared(Float64Array::from(vec![0.1])), &DataType::Float32, None),
            (shared(Int64Array::from(vec![(1 << 53) + 1])), &DataType::Float64, None),
            (shared(Int64Array::from(vec![2])), &DataType::Boolean, None),
            (shared(Date32Array::from(vec![i32::MAX])), &DataType::Date32, None),
            (nanoseconds(1000), &instant, Some("1970-01-01T00:00:00.000001Z")),
            (nanoseconds(1001), &instant, None),
            (text("1230"), &DataType::Time64(TimeUnit::Microsecond), None),
            (text("1e-05"), &DataType::Float64, Some("0.00001")),
            (text("1e-400"), &DataType::Float64, None),
            (shared(Int64Array::from(vec![1_700_000_000])), &instant, None),
            (nanoseconds(1000), &DataType::Int64, None),
        ] {
            let converted = convert(&array, wanted).map(|converted| convert(&converted, &DataType::Utf8).unwrap());
            let found = converted
                .as_ref()
                .ok()
                .map(|converted| converted.as_string::<i32>().value(0));
            assert_eq!(found, expected, "{array:?} as {wanted}: {converted:?}");
        }
    }
}
