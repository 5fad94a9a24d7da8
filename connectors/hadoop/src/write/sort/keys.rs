//! Sort keys, serialised as Hadoop's are, and the comparator that knows their type.
//!
//! A key is its fields one after another. Each is a byte that is 0 for NULL, and otherwise 1, a
//! length and the value. A single string has no length, and so needs only the shared comparator.

use std::cmp::Ordering;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, BinaryArray};
use unmoor_hadoop_services::{BYTES, Comparator};
use unmoor_records::ColumnType;

use crate::write::pack::{bytes_of, integers};

/// The types of a job's `sort_by` columns, none of them nested.
#[derive(Clone)]
pub struct KeyType(Vec<ColumnType>);

fn is_text(kind: &ColumnType) -> bool {
    matches!(
        kind,
        ColumnType::String | ColumnType::Varchar(_) | ColumnType::Char(_) | ColumnType::Binary
    )
}

impl KeyType {
    pub fn new(kinds: Vec<ColumnType>) -> Self {
        Self(kinds)
    }

    /// The name by which the registry knows this key type.
    pub fn name(&self) -> String {
        if self.is_bytewise() {
            BYTES.to_owned()
        } else {
            format!(
                "key<{}>",
                self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
            )
        }
    }

    fn is_bytewise(&self) -> bool {
        matches!(&self.0[..], [only] if is_text(only))
    }

    pub fn encode(&self, arrays: &[ArrayRef], rows: usize) -> BinaryArray {
        let readers: Vec<_> = self
            .0
            .iter()
            .zip(arrays)
            .map(|(kind, array)| (array, reader(kind, array)))
            .collect();
        let mut keys = BinaryBuilder::with_capacity(rows, 0);
        let mut key = Vec::new();
        let mut value = Vec::new();
        for row in 0..rows {
            for (array, read) in &readers {
                key.push(array.is_valid(row).into());
                if array.is_valid(row) {
                    read(row, &mut value);
                    if !self.is_bytewise() {
                        key.extend((value.len() as u32).to_le_bytes());
                    }
                    key.append(&mut value);
                }
            }
            keys.append_value(&key);
            key.clear();
        }
        keys.finish()
    }
}

type Reader<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

fn reader<'a>(kind: &ColumnType, array: &'a dyn Array) -> Reader<'a> {
    match kind {
        ColumnType::Float => {
            Box::new(|row, out| out.extend(f64::from(array.as_primitive::<Float32Type>().value(row)).to_le_bytes()))
        }
        ColumnType::Double => {
            Box::new(|row, out| out.extend(array.as_primitive::<Float64Type>().value(row).to_le_bytes()))
        }
        ColumnType::Decimal { .. } => {
            Box::new(|row, out| out.extend(array.as_primitive::<Decimal128Type>().value(row).to_le_bytes()))
        }
        _ if is_text(kind) => {
            let bytes = bytes_of(array);
            Box::new(move |row, out| out.extend(bytes.value(row)))
        }
        _ => {
            let integer = integers(array);
            Box::new(move |row, out| out.extend(integer(row).to_le_bytes()))
        }
    }
}

/// Takes the first field off `key`. `None` is NULL.
fn field<'a>(key: &mut &'a [u8]) -> Option<&'a [u8]> {
    key.split_off_first().filter(|&&is_present| is_present != 0)?;
    let length = u32::from_le_bytes(key.split_off(..4)?.try_into().ok()?);
    key.split_off(..length as usize)
}

fn compare_values(kind: &ColumnType, a: &[u8], b: &[u8]) -> Ordering {
    match kind {
        ColumnType::Float | ColumnType::Double => {
            let [a, b] = [a, b].map(|bytes| bytes.try_into().map_or(f64::NAN, f64::from_le_bytes));
            // As in Spark and Hive, NaN is above every number.
            a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
        }
        ColumnType::Decimal { .. } => a
            .try_into()
            .ok()
            .map(i128::from_le_bytes)
            .cmp(&b.try_into().ok().map(i128::from_le_bytes)),
        _ if is_text(kind) => a.cmp(b),
        _ => a
            .try_into()
            .ok()
            .map(i64::from_le_bytes)
            .cmp(&b.try_into().ok().map(i64::from_le_bytes)),
    }
}

/// Orders keys ascending, with NULL first.
impl Comparator for KeyType {
    fn compare(&self, mut a: &[u8], mut b: &[u8]) -> i8 {
        let mut fields = self.0.iter().map(|kind| match (field(&mut a), field(&mut b)) {
            (Some(a), Some(b)) => compare_values(kind, a, b),
            (a, b) => a.is_some().cmp(&b.is_some()),
        });
        fields.find(|order| order.is_ne()).unwrap_or(Ordering::Equal) as i8
    }
}
