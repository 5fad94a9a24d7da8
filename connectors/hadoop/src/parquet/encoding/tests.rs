//! The `parquet` crate is the oracle: its reader for the pages, and its writer for the statistics.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{BoundaryOrder, Compression, Encoding};
use parquet::column::reader::ColumnReaderImpl;
use parquet::column::writer::{ColumnCloseResult, ColumnWriterImpl};
use parquet::data_type::{
    AsBytes, BoolType, ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type, Int96, Int96Type,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::Leaf;
use crate::parquet::piece::{Levels, Values};
use crate::parquet::portable::fit_statistics;

/// A value as a piece holds it.
enum Held {
    Word(i64),
    Bytes(Vec<u8>),
}

/// How a column's entries are drawn.
#[derive(Clone, Copy, Debug)]
struct Draw {
    rows: usize,
    is_list: bool,
    /// Of each hundred entries, so many have no value.
    nulls: u32,
    /// So many rows at the start have no value at all.
    empty_rows: usize,
    distinct: u64,
    compression: Compression,
}

const SMALL: Draw = Draw {
    rows: 300,
    is_list: false,
    nulls: 0,
    empty_rows: 0,
    distinct: 40,
    compression: Compression::UNCOMPRESSED,
};

fn draws() -> Vec<Draw> {
    let mut draws = Vec::new();
    for rows in [1, 7, 8, 9, 600] {
        for (nulls, distinct) in [(0, 1), (0, 3), (5, 300), (95, u64::MAX), (100, 1)] {
            let flat = Draw {
                rows,
                nulls,
                distinct,
                ..SMALL
            };
            draws.extend([flat, Draw { is_list: true, ..flat }]);
        }
    }
    let long = Draw {
        rows: 45_000,
        nulls: 10,
        distinct: 5000,
        ..SMALL
    };
    let zstd = Compression::ZSTD(Default::default());
    let gzip = Compression::GZIP(Default::default());
    draws.extend([
        Draw {
            is_list: true,
            compression: Compression::SNAPPY,
            ..long
        },
        Draw {
            empty_rows: 22_000,
            compression: zstd,
            ..long
        },
        Draw {
            nulls: 100,
            compression: gzip,
            ..long
        },
        Draw {
            distinct: u64::MAX,
            ..long
        },
    ]);
    draws
}

fn column(physical: &str, annotation: &str, is_list: bool) -> ColumnDescPtr {
    let leaf = format!("optional {physical} element {annotation};");
    let field = if is_list {
        format!("optional group items (LIST) {{ repeated group list {{ {leaf} }} }}")
    } else {
        leaf
    };
    let schema = parse_message_type(&format!("message m {{ {field} }}")).unwrap();
    SchemaDescriptor::new(Arc::new(schema)).column(0)
}

fn held(values: Vec<Held>, has_words: bool) -> Values {
    let mut words = Vec::new();
    let mut ends = Vec::new();
    let mut bytes = Vec::new();
    for value in values {
        match value {
            Held::Word(word) => words.push(word),
            Held::Bytes(more) => {
                bytes.extend(more);
                ends.push(bytes.len() as u32);
            }
        }
    }
    if has_words {
        Values::Words(words)
    } else {
        Values::Bytes { ends, bytes }
    }
}

/// Writes drawn rows in pieces of any size, and holds the result against the oracle. `make` gives the value for a
/// number, as a piece holds it and as the crate does.
fn check<T: DataType>(
    physical: &str,
    annotation: &str,
    draw: Draw,
    make: impl Fn(u64) -> (Held, T::T),
) -> ColumnCloseResult {
    let column = column(physical, annotation, draw.is_list);
    let present = column.max_def_level();
    let has_words = matches!(make(0).0, Held::Word(_));
    let mut random = TestRng::deterministic_rng(RngAlgorithm::XorShift);
    let mut leaf = Leaf::new(column.clone(), draw.compression);
    let mut all = Levels::default();
    let mut expected = Vec::new();
    let mut row = 0;
    while row < draw.rows {
        let end = draw.rows.min(row + 1 + random.next_u32() as usize % 5000);
        let mut levels = Levels::default();
        let mut values = Vec::new();
        for row in row..end {
            let items = if draw.is_list { 1 + random.next_u32() % 3 } else { 1 };
            for item in 0..items {
                let is_null = row < draw.empty_rows || random.next_u32() % 100 < draw.nulls;
                levels.definitions.push(present - i16::from(is_null));
                levels.repetitions.extend(draw.is_list.then_some(i16::from(item > 0)));
                if !is_null {
                    let (own, theirs) = make(random.next_u64() % draw.distinct);
                    values.push(own);
                    expected.push(theirs);
                }
            }
        }
        all.definitions.extend(&levels.definitions);
        all.repetitions.extend(&levels.repetitions);
        leaf.write((levels, held(values, has_words))).unwrap();
        row = end;
    }
    let (pages, summary) = leaf.finish().unwrap();
    let summary = fit_statistics(summary).unwrap();
    assert_eq!(summary.rows_written, draw.rows as u64, "{draw:?}");
    assert_eq!(summary.metadata.num_values(), all.definitions.len() as i64, "{draw:?}");
    assert_eq!(said(&summary), said(&oracle::<T>(&column, &all, &expected)), "{draw:?}");

    let (levels, values) = read_each_page::<T>(&column, pages, &summary);
    assert!(
        levels.definitions == all.definitions && levels.repetitions == all.repetitions,
        "{draw:?}"
    );
    assert!(
        values
            .iter()
            .map(AsBytes::as_bytes)
            .eq(expected.iter().map(AsBytes::as_bytes)),
        "{draw:?}"
    );
    summary
}

/// Reads each page alone, where the offset index says that it is, and checks what the column index says of it.
fn read_each_page<T: DataType>(
    column: &ColumnDescPtr,
    pages: Bytes,
    summary: &ColumnCloseResult,
) -> (Levels, Vec<T::T>) {
    let rows = summary.rows_written as usize;
    let locations = summary.offset_index.as_ref().unwrap().page_locations();
    let pages = SerializedPageReader::new(Arc::new(pages), &summary.metadata, rows, Some(locations.clone())).unwrap();
    let mut reader = ColumnReaderImpl::<T>::new(column.clone(), Box::new(pages));
    let mut all = Levels::default();
    let mut all_values = Vec::new();
    for (page, location) in locations.iter().enumerate() {
        let end = locations
            .get(page + 1)
            .map_or(rows, |next| next.first_row_index as usize);
        let count = end - location.first_row_index as usize;
        let mut levels = Levels::default();
        let mut values = Vec::new();
        let read = reader.read_records(
            count,
            Some(&mut levels.definitions),
            Some(&mut levels.repetitions),
            &mut values,
        );
        assert_eq!(read.unwrap().0, count);
        if let Some(index) = &summary.column_index {
            assert_eq!(said_of_page(index, page), said(&oracle::<T>(column, &levels, &values)));
        }
        all.definitions.extend(levels.definitions);
        all.repetitions.extend(levels.repetitions);
        all_values.extend(values);
    }
    (all, all_values)
}

fn oracle<T: DataType>(column: &ColumnDescPtr, levels: &Levels, values: &[T::T]) -> ColumnCloseResult {
    let mut out = TrackedWrite::new(std::io::sink());
    let pages = Box::new(SerializedPageWriter::new(&mut out));
    let mut writer = ColumnWriterImpl::<T>::new(column.clone(), Default::default(), pages);
    let repetitions = (column.max_rep_level() > 0).then_some(&*levels.repetitions);
    writer
        .write_batch(values, Some(&levels.definitions), repetitions)
        .unwrap();
    fit_statistics(writer.close().unwrap()).unwrap()
}

/// The bounds in their plain encoding, and the number of NULLs.
type Said = (Option<Vec<u8>>, Option<Vec<u8>>, Option<u64>);

fn said(summary: &ColumnCloseResult) -> Said {
    let statistics = summary.metadata.statistics().unwrap();
    let min = statistics.min_bytes_opt().map(Vec::from);
    let max = statistics.max_bytes_opt().map(Vec::from);
    (min, max, statistics.null_count_opt())
}

fn said_of_page(index: &ColumnIndexMetaData, page: usize) -> Said {
    macro_rules! bounds {
        ($($kind:ident)*) => {
            match index {
                $(ColumnIndexMetaData::$kind(of) => {
                    [of.min_value(page), of.max_value(page)].map(|bound| bound.map(|bound| bound.as_bytes().to_vec()))
                })*
            }
        };
    }
    let [min, max] = bounds!(BOOLEAN INT32 INT64 INT96 FLOAT DOUBLE BYTE_ARRAY FIXED_LEN_BYTE_ARRAY);
    (min, max, index.null_count(page).map(i64::unsigned_abs))
}

/// A number of either sign and any size.
fn scattered(number: u64) -> i64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15).cast_signed() >> (number % 60)
}

fn long(number: i64) -> (Held, i64) {
    (Held::Word(number), number)
}

fn double(value: f64) -> (Held, f64) {
    (Held::Word(value.to_bits().cast_signed()), value)
}

fn bytes(value: impl Into<Vec<u8>>) -> (Held, ByteArray) {
    let value = value.into();
    (Held::Bytes(value.clone()), value.into())
}

fn encodings(summary: &ColumnCloseResult) -> Vec<Encoding> {
    let counts = summary.metadata.page_encoding_stats().unwrap();
    counts.iter().map(|count| count.encoding).collect()
}

#[test]
fn whole_numbers_read_back_with_true_statistics() {
    for draw in draws() {
        check::<BoolType>("boolean", "", draw, |n| (Held::Word((n % 2) as i64), n % 2 == 1));
        check::<Int64Type>("int64", "", draw, |n| long(scattered(n)));
        check::<Int32Type>("int32", "", draw, |n| {
            let value = scattered(n) as i32;
            (Held::Word(value.into()), value)
        });
    }
}

#[test]
fn floats_read_back_bit_for_bit_with_true_statistics() {
    let odd = [0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
    for draw in draws() {
        check::<DoubleType>("double", "", draw, |n| double(scattered(n) as f64 / 7.0));
        check::<FloatType>("float", "", draw, |n| {
            let value = scattered(n) as f32 / 7.0;
            (double(value.into()).0, value)
        });
    }
    for count in 1..=odd.len() {
        check::<DoubleType>("double", "", SMALL, |n| double(odd[n as usize % count]));
    }
    for nan in [f64::NAN, -f64::NAN] {
        let summary = check::<DoubleType>("double", "", SMALL, |n| double(if n == 0 { nan } else { 1.5 }));
        assert!(summary.column_index.is_none());
    }
}

#[test]
fn strings_and_decimals_read_back_with_true_statistics() {
    for draw in draws() {
        check::<ByteArrayType>("binary", "(STRING)", draw, |n| {
            bytes("é".repeat(n as usize % 3) + &n.to_string()[1..])
        });
        check::<FixedLenByteArrayType>("fixed_len_byte_array(9)", "(DECIMAL(19,2))", draw, |n| {
            let whole = i128::from(scattered(n)).to_be_bytes();
            (Held::Bytes(whole.into()), whole[7..].to_vec().into())
        });
    }
}

#[test]
fn long_values_have_short_bounds_that_still_hold() {
    let last = char::MAX.to_string();
    for text in [
        "a".repeat(65),
        "x".repeat(63) + "éé",
        "a".to_owned() + &last.repeat(30),
        last.repeat(30),
    ] {
        let summary = check::<ByteArrayType>("binary", "(STRING)", SMALL, |_| bytes(&*text));
        assert!(!summary.metadata.statistics().unwrap().min_is_exact());
    }
    for binary in [vec![0xfe; 80], vec![0xff; 80]] {
        check::<ByteArrayType>("binary", "", SMALL, |_| bytes(&*binary));
    }
}

#[test]
fn the_last_millisecond_of_1969_is_on_the_day_before() {
    let nanos = 86_399_999_000_000_u64;
    let instant = Int96::from(vec![nanos as u32, (nanos >> 32) as u32, 2_440_587]);
    check::<Int96Type>("int96", "", SMALL, |_| (Held::Word(-1000), instant));
}

#[test]
fn a_dictionary_is_kept_for_as_long_as_it_pays() {
    use Encoding::{PLAIN, RLE_DICTIONARY};
    // A dictionary's own page is plain, and comes first.
    for (distinct, nulls, is_list, expected) in [
        (100, 0, false, &[PLAIN, RLE_DICTIONARY][..]),
        (100, 0, true, &[PLAIN, RLE_DICTIONARY]),
        (100_000, 0, false, &[PLAIN, RLE_DICTIONARY, PLAIN]),
        (100_000, 0, true, &[PLAIN]),
        (u64::MAX, 0, false, &[PLAIN]),
        (100, 100, false, &[PLAIN]),
    ] {
        let draw = Draw {
            rows: 50_000,
            distinct,
            nulls,
            is_list,
            ..SMALL
        };
        let summary = check::<ByteArrayType>("binary", "(STRING)", draw, |n| bytes(format!("{n:040}")));
        assert_eq!(encodings(&summary), expected, "{draw:?}");
    }

    // As with a row for each device in turn, the first repeat comes after the first page.
    let count = std::cell::Cell::new(0);
    let draw = Draw { rows: 50_000, ..SMALL };
    let summary = check::<Int64Type>("int64", "", draw, |_| long(count.replace(count.get() + 1) % 22_000));
    assert_eq!(encodings(&summary), [PLAIN, RLE_DICTIONARY]);
}

#[test]
fn large_values_make_many_pages_and_sorted_pages_say_so() {
    let draw = Draw {
        rows: 100,
        distinct: u64::MAX,
        ..SMALL
    };
    // In the list, the first values take no room until the dictionary is given up.
    for (is_list, repeats) in [(false, 0), (true, 100)] {
        let count = std::cell::Cell::new(0);
        let number = |n| {
            if count.replace(count.get() + 1) < repeats {
                u64::MAX
            } else {
                n
            }
        };
        let draw = Draw { is_list, ..draw };
        let summary = check::<ByteArrayType>("binary", "", draw, |n| bytes(number(n).to_string().repeat(5000)));
        let pages = summary.offset_index.unwrap();
        assert!(
            pages
                .page_locations()
                .iter()
                .all(|page| page.compressed_page_size < 3 << 19)
        );
    }

    let draw = Draw { rows: 65_000, ..SMALL };
    for (turn, order) in [
        ((|n| n) as fn(i64) -> i64, BoundaryOrder::ASCENDING),
        (|n| -n, BoundaryOrder::DESCENDING),
        (|n| (n - 30_000).abs(), BoundaryOrder::UNORDERED),
    ] {
        let count = std::cell::Cell::new(0);
        let summary = check::<Int64Type>("int64", "", draw, |_| long(turn(count.replace(count.get() + 1))));
        assert_eq!(summary.column_index.unwrap().get_boundary_order(), Some(order));
    }
}
