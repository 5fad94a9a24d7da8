//! From Arrow's arrays straight into a piece, column by column. It gives what packing each row would.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::bit_iterator::BitSliceIterator;
use arrow_schema::DataType;

use super::piece::{Content, Node, Piece, Values};
use crate::write::pack::{bytes_of, integers};

/// Some rows of a batch.
pub struct Slice<'a> {
    /// Each column's array, or `None` for a column that the source lacks.
    pub arrays: &'a [Option<&'a ArrayRef>],
    pub rows: Range<usize>,
}

/// Neighbours in an array, and the position that the first has in its node.
struct Run {
    rows: Range<usize>,
    position: u32,
}

impl Slice<'_> {
    /// An upper bound on what the slice adds to a piece's `bytes`.
    pub fn bytes(&self) -> usize {
        self.arrays
            .iter()
            .flatten()
            .map(|array| most_bytes(array, self.rows.clone()))
            .sum()
    }
}

impl Piece {
    pub fn extend(&mut self, slice: &Slice<'_>) {
        let all = [Run {
            rows: slice.rows.clone(),
            position: self.rows as u32,
        }];
        for (node, array) in self.columns.iter_mut().zip(slice.arrays) {
            self.bytes += array.map_or(0, |array| node.extend(array, &all));
        }
        self.rows += slice.rows.len();
    }
}

impl Node {
    /// Takes the values in `runs` that are not NULL, and returns their size.
    fn extend(&mut self, array: &dyn Array, runs: &[Run]) -> usize {
        let mut valid = Vec::new();
        let before = self.positions.len();
        without_nulls(array, runs, |Run { rows, position }| {
            let ordinal = self.positions.len() as u32;
            self.positions.extend(position..position + rows.len() as u32);
            valid.push(Run {
                rows,
                position: ordinal,
            });
        });
        let count = self.positions.len() - before;
        4 * count
            + match &mut self.content {
                _ if count == 0 => 0,
                Content::Leaf(Values::Words(words)) => {
                    extend_words(words, array, &valid);
                    8 * count
                }
                Content::Leaf(Values::Bytes { ends, bytes }) => {
                    let before = bytes.len();
                    extend_bytes(ends, bytes, array, &valid);
                    4 * count + bytes.len() - before
                }
                Content::Struct(fields) => {
                    let arrays = array.as_struct().columns();
                    fields
                        .iter_mut()
                        .zip(arrays)
                        .map(|(field, array)| field.extend(array, &valid))
                        .sum()
                }
                Content::List { lengths, items, item } => {
                    let (offsets, values) = lists(array);
                    let before = *items;
                    for run in &mut valid {
                        let offsets = &offsets[run.rows.start..=run.rows.end];
                        lengths.extend(offsets.windows(2).map(|pair| (pair[1] - pair[0]) as u32));
                        *run = Run {
                            rows: span(offsets),
                            position: *items,
                        };
                        *items += run.rows.len() as u32;
                    }
                    4 * count + 2 * (*items - before) as usize + item.extend(values, &valid)
                }
            }
    }
}

/// Passes `take` the parts of `runs` that are not NULL. It goes by the array's own runs of values, so that a sparse
/// array costs little however many `runs` there are.
fn without_nulls(array: &dyn Array, runs: &[Run], mut take: impl FnMut(Run)) {
    let (Some(first), Some(last)) = (runs.first(), runs.last()) else {
        return;
    };
    let from = first.rows.start;
    let to = last.rows.end;
    let mut rest = runs;
    let mut overlap = |start: usize, end: usize| {
        rest = &rest[rest.partition_point(|run| run.rows.end <= start)..];
        for run in rest.iter().take_while(|run| run.rows.start < end) {
            let rows = run.rows.start.max(start)..run.rows.end.min(end);
            take(Run {
                position: run.position + (rows.start - run.rows.start) as u32,
                rows,
            });
        }
    };
    match array.nulls() {
        Some(nulls) => {
            for (start, end) in BitSliceIterator::new(nulls.validity(), nulls.offset() + from, to - from) {
                overlap(from + start, from + end);
            }
        }
        None => overlap(from, to),
    }
}

fn extend_words(words: &mut Vec<i64>, array: &dyn Array, runs: &[Run]) {
    fn copy<T: Copy>(words: &mut Vec<i64>, values: &[T], runs: &[Run], word: impl Fn(T) -> i64) {
        for run in runs.iter() {
            words.extend(values[run.rows.clone()].iter().map(|value| word(*value)));
        }
    }
    let bits = |float: f64| float.to_bits().cast_signed();
    match array.data_type() {
        DataType::Float32 => copy(words, array.as_primitive::<Float32Type>().values(), runs, |float| {
            bits(float.into())
        }),
        DataType::Float64 => copy(words, array.as_primitive::<Float64Type>().values(), runs, bits),
        DataType::Int64 => copy(words, array.as_primitive::<Int64Type>().values(), runs, |word| word),
        DataType::Timestamp(..) => copy(
            words,
            array.as_primitive::<TimestampMicrosecondType>().values(),
            runs,
            |word| word,
        ),
        DataType::Boolean => {
            let flags = array.as_boolean().values();
            for run in runs {
                words.extend(run.rows.clone().map(|row| i64::from(flags.value(row))));
            }
        }
        _ => words.extend(runs.iter().flat_map(|run| run.rows.clone()).map(integers(array))),
    }
}

fn extend_bytes(ends: &mut Vec<u32>, bytes: &mut Vec<u8>, array: &dyn Array, runs: &[Run]) {
    if let Some(decimals) = array.as_primitive_opt::<Decimal128Type>() {
        for row in runs.iter().flat_map(|run| run.rows.clone()) {
            bytes.extend(decimals.value(row).to_be_bytes());
            ends.push(bytes.len() as u32);
        }
        return;
    }
    let values = bytes_of(array);
    for run in runs {
        let offsets = &values.value_offsets()[run.rows.start..=run.rows.end];
        ends.extend(
            offsets[1..]
                .iter()
                .map(|end| bytes.len() as u32 + (end - offsets[0]) as u32),
        );
        bytes.extend_from_slice(&values.value_data()[span(offsets)]);
    }
}

/// An upper bound on the bytes that `rows` take in a piece. It is too high only where a NULL hides values.
fn most_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    let count = rows.len()
        - array
            .nulls()
            .map_or(0, |nulls| nulls.slice(rows.start, rows.len()).null_count());
    let within = |offsets: &[i32]| span(&offsets[rows.start..=rows.end]);
    match array.data_type() {
        _ if count == 0 => 0,
        DataType::Utf8 => 8 * count + within(array.as_string::<i32>().value_offsets()).len(),
        DataType::Binary => 8 * count + within(array.as_binary::<i32>().value_offsets()).len(),
        DataType::Decimal128(..) => 24 * count,
        DataType::Struct(_) => {
            4 * count
                + array
                    .as_struct()
                    .columns()
                    .iter()
                    .map(|field| most_bytes(field, rows.clone()))
                    .sum::<usize>()
        }
        DataType::List(_) | DataType::Map(..) => {
            let (offsets, values) = lists(array);
            8 * count + 2 * within(offsets).len() + most_bytes(values, within(offsets))
        }
        _ => 12 * count,
    }
}

/// The offsets and the items of an array of lists or maps.
fn lists(array: &dyn Array) -> (&[i32], &dyn Array) {
    match array.as_map_opt() {
        Some(maps) => (maps.value_offsets(), maps.entries()),
        None => (array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values()),
    }
}

fn span(offsets: &[i32]) -> Range<usize> {
    offsets[0] as usize..offsets[offsets.len() - 1] as usize
}

#[cfg(test)]
mod tests;
