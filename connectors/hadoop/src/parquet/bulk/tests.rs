//! Packing each row is the oracle.

use std::sync::Arc;

use arrow_array::{
    BooleanArray, Date32Array, Decimal128Array, Float32Array, Int64Array, ListArray, MapArray, StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRng};
use unmoor_records::ColumnType;

use super::*;
use crate::table::shape::Column;
use crate::write::pack::Packer;

/// A random array. Its NULLs hide values and items, as another source's may, and it starts within its buffers.
fn any_array(kind: &DataType, length: usize, has_nulls: bool, random: &mut TestRng) -> ArrayRef {
    let skipped = random.next_u32() as usize % 3;
    let share = random.next_u32() % 5;
    let mut numbers = |below: u32| {
        (0..length + skipped)
            .map(|_| random.next_u32() % below)
            .collect::<Vec<_>>()
    };
    let nulls = (has_nulls && share > 0).then(|| NullBuffer::from_iter(numbers(4).iter().map(|n| *n >= share)));
    let small = numbers(4);
    let all = length + skipped;
    let each = small.iter();
    let offsets = OffsetBuffer::<i32>::from_lengths(small.iter().map(|n| *n as usize));
    let items = offsets[all] as usize;
    let array: ArrayRef = match kind {
        DataType::Boolean => Arc::new(BooleanArray::new(each.map(|n| *n > 1).collect(), nulls)),
        DataType::Int64 => Arc::new(Int64Array::new(each.map(|n| i64::from(*n)).collect(), nulls)),
        DataType::Date32 => Arc::new(Date32Array::new(each.map(|n| *n as i32).collect(), nulls)),
        DataType::Float32 => Arc::new(Float32Array::new(each.map(|n| *n as f32).collect(), nulls)),
        DataType::Decimal128(..) => {
            Arc::new(Decimal128Array::new(each.map(|n| i128::from(*n)).collect(), nulls).with_data_type(kind.clone()))
        }
        DataType::Utf8 => Arc::new(StringArray::new(
            offsets,
            (b'a'..=b'z').cycle().take(items).collect(),
            nulls,
        )),
        DataType::List(item) => Arc::new(ListArray::new(
            item.clone(),
            offsets,
            any_array(item.data_type(), items, true, random),
            nulls,
        )),
        DataType::Map(entry, _) => {
            let entries = any_array(entry.data_type(), items, false, random).as_struct().clone();
            Arc::new(MapArray::new(entry.clone(), offsets, entries, nulls, false))
        }
        DataType::Struct(fields) => {
            let arrays = fields
                .iter()
                .map(|field| any_array(field.data_type(), all, field.is_nullable(), random));
            Arc::new(StructArray::new(fields.clone(), arrays.collect(), nulls))
        }
        other => panic!("{other}"),
    };
    array.slice(skipped, length)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn slices_give_the_piece_that_their_packed_rows_do(mut random in Just(()).prop_perturb(|(), random| random), cut in 0..40_usize) {
        let kinds = ["bigint", "string", "struct<a:boolean,b:array<array<date>>,c:struct<d:float>>", "map<string,array<decimal(9,2)>>", "int"];
        let columns = kinds.map(|kind| Column { name: String::new(), kind: kind.parse::<ColumnType>().unwrap() });
        let arrays: Vec<_> = columns[..4].iter().map(|column| any_array(column.kind.to_arrow("").data_type(), 40, true, &mut random)).collect();
        let arrays: Vec<_> = arrays.iter().map(Some).chain([None]).collect();

        let mut packed = Piece::new(&columns);
        let mut bulk = Piece::new(&columns);
        let packer = Packer::new(arrays.iter().copied());
        for row in 0..40 {
            let mut values = Vec::new();
            packer.pack(row, &mut values);
            packed.push(&values);
        }
        for rows in [0..cut, cut..40] {
            let slice = Slice { arrays: &arrays, rows };
            let before = bulk.bytes;
            bulk.extend(&slice);
            prop_assert!(bulk.bytes - before <= slice.bytes());
        }
        prop_assert_eq!(bulk, packed);
    }
}
