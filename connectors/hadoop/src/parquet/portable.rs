//! What a footer must say, and must not, for readers of any age.
//!
//! The `parquet` crate orders floats and INT96 by rules that the format has gained since Hive 4,
//! whose row reader throws on such a file. It offers no choice, so [`declare_type_order`] changes
//! the bytes, and [`fit_statistics`] makes the statistics true under the order that they then claim.

use parquet::basic::Type;
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::{AsBytes, ByteArray, FixedLenByteArray};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnIndexBuilder, KeyValue};
use parquet::file::page_index::column_index::{ColumnIndexMetaData, PrimitiveColumnIndex};
use parquet::file::statistics::{Statistics, ValueStatistics};

/// The footer key that names the calendar. Every file of this sink has it.
pub const CALENDAR_KEY: &str = "writer.date.proleptic";
/// The footer key that names the time zone. The first release's files lack it.
pub const ZONE_KEY: &str = "writer.time.zone";

pub fn key_values() -> Vec<KeyValue> {
    let pairs = [
        // Hive 3.1 and later would read days before 1582 by the Julian calendar.
        (CALENDAR_KEY, "true"),
        // Hive 3 would shift INT96 by its server's zone.
        (ZONE_KEY, "UTC"),
        // Spark 3 refuses old dates and times, unless a Spark that used this calendar wrote them.
        ("org.apache.spark.version", "3.1.0"),
    ];
    pairs
        .map(|(key, value)| KeyValue::new(key.to_owned(), value.to_owned()))
        .into()
}

/// How many of a file's last bytes [`declare_type_order`] needs.
pub fn tail_length(leaves: usize) -> usize {
    3 * leaves + 1 + 4 + b"PAR1".len()
}

/// Rewrites the end of a footer so that every leaf has its type's order. In compact Thrift a leaf's order is a union of
/// empty structs: a byte with the member's number and its type, and two that end the struct and the union.
pub fn declare_type_order(file: &mut [u8], leaves: usize) -> Result<()> {
    const TYPE_ORDER: u8 = 0x1c;
    let unexpected = || ParquetError::General("the footer does not end with its column orders".to_owned());
    let start = file.len().checked_sub(tail_length(leaves)).ok_or_else(unexpected)?;
    for order in file[start..][..3 * leaves].chunks_mut(3) {
        let [member @ (TYPE_ORDER | 0x2c | 0x3c), 0, 0] = order else {
            return Err(unexpected());
        };
        *member = TYPE_ORDER;
    }
    Ok(())
}

pub fn fit_statistics(mut summary: ColumnCloseResult) -> Result<ColumnCloseResult> {
    let Some(statistics) = summary.metadata.statistics() else {
        return Ok(summary);
    };
    let statistics = match statistics {
        // Only a file that is being mended has bounds beside a NaN, which hide rows from some engines.
        Statistics::Float(of) if has_nan(of) => Statistics::Float(without_bounds(of)),
        Statistics::Double(of) if has_nan(of) => Statistics::Double(without_bounds(of)),
        Statistics::Float(of) => Statistics::Float(with_bounds(of, lower, upper)),
        Statistics::Double(of) => Statistics::Double(with_bounds(of, lower, upper)),
        // The type has no order.
        Statistics::Int96(of) => Statistics::Int96(without_bounds(of)),
        // They are slices, and would keep all the values around them until the file is closed.
        Statistics::ByteArray(of) => Statistics::ByteArray(with_bounds(of, copied, copied)),
        Statistics::FixedLenByteArray(of) => {
            let copied = |bound: &FixedLenByteArray| copied(bound).into();
            Statistics::FixedLenByteArray(with_bounds(of, copied, copied))
        }
        other => other.clone(),
    };
    let has_bounds = statistics.min_bytes_opt().is_some();
    summary.column_index = match summary.column_index {
        Some(ColumnIndexMetaData::FLOAT(index)) if has_bounds => Some(widened(&index, Type::FLOAT)?),
        Some(ColumnIndexMetaData::DOUBLE(index)) if has_bounds => Some(widened(&index, Type::DOUBLE)?),
        Some(ColumnIndexMetaData::FLOAT(_) | ColumnIndexMetaData::DOUBLE(_) | ColumnIndexMetaData::INT96(_)) => None,
        other => other,
    };
    summary.metadata = summary.metadata.into_builder().set_statistics(statistics).build()?;
    Ok(summary)
}

fn has_nan<T>(statistics: &ValueStatistics<T>) -> bool {
    statistics.nan_count_opt().is_some_and(|count| count > 0)
}

fn without_bounds<T>(statistics: &ValueStatistics<T>) -> ValueStatistics<T> {
    ValueStatistics::new(None, None, None, statistics.null_count_opt(), false)
}

fn with_bounds<T>(of: &ValueStatistics<T>, min: fn(&T) -> T, max: fn(&T) -> T) -> ValueStatistics<T> {
    ValueStatistics::new(
        of.min_opt().map(min),
        of.max_opt().map(max),
        None,
        of.null_count_opt(),
        false,
    )
    .with_min_is_exact(of.min_is_exact())
    .with_max_is_exact(of.max_is_exact())
    .with_backwards_compatible_min_max(of.is_min_max_backwards_compatible())
}

fn copied(bound: &ByteArray) -> ByteArray {
    bound.data().to_vec().into()
}

/// A lower bound, with zero made negative. The two zeros are equal under the type's order, so it must take in both.
fn lower<T: Copy + PartialEq + From<f32>>(bound: &T) -> T {
    if *bound == T::from(0.0) { T::from(-0.0) } else { *bound }
}

fn upper<T: Copy + PartialEq + From<f32>>(bound: &T) -> T {
    if *bound == T::from(0.0) { T::from(0.0) } else { *bound }
}

fn widened<T: AsBytes + Copy + PartialEq + From<f32>>(
    index: &PrimitiveColumnIndex<T>,
    kind: Type,
) -> Result<ColumnIndexMetaData> {
    let mut builder = ColumnIndexBuilder::new(kind);
    for page in 0..index.num_pages() as usize {
        let bytes = |bound: Option<T>| bound.map(|bound| bound.as_bytes().to_vec()).unwrap_or_default();
        let min = bytes(index.min_value(page).map(lower));
        let max = bytes(index.max_value(page).map(upper));
        builder.append(
            index.is_null_page(page),
            min,
            max,
            index.null_count(page).unwrap_or(0),
            None,
        );
    }
    builder.build()
}
