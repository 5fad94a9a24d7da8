//! The least and the greatest of some values, by which readers skip pages and row groups.

use std::ops::Range;

use parquet::basic::Type;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

use crate::parquet::piece::{Values, float};

/// A longer bound is cut short.
const MAX_BYTES: usize = 64;

#[derive(Clone)]
pub struct Bounds {
    pub min: Bound,
    pub max: Bound,
    /// Whether both are known to be among the values.
    is_exact: bool,
}

/// A value in a form that compares as its type does.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    Number(i128),
    Bytes(Vec<u8>),
}

impl Bounds {
    /// `None` if there are no values, or if their type has no order.
    pub fn of(physical: Type, values: &Values, range: Range<usize>) -> Option<Self> {
        let decimal = |bytes: &[u8]| i128::from_be_bytes(bytes.try_into().expect("a decimal has 16 bytes"));
        match physical {
            Type::BOOLEAN | Type::INT32 | Type::INT64 => Self::of_numbers(values.words(range)),
            Type::FLOAT | Type::DOUBLE => Self::of_numbers(values.words(range).map(in_order)),
            Type::FIXED_LEN_BYTE_ARRAY => Self::of_numbers(values.slices(range).map(decimal)),
            Type::BYTE_ARRAY => extremes(values.slices(range)).map(|(min, max)| Self {
                min: Bound::Bytes(cut_down(min)),
                max: Bound::Bytes(cut_up(max)),
                is_exact: min.len().max(max.len()) <= MAX_BYTES,
            }),
            Type::INT96 => None,
        }
    }

    fn of_numbers(numbers: impl Iterator<Item = impl Copy + Ord + Into<i128>>) -> Option<Self> {
        extremes(numbers).map(|(min, max)| Self {
            min: Bound::Number(min.into()),
            max: Bound::Number(max.into()),
            is_exact: true,
        })
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            is_exact: self.is_exact && other.is_exact,
        }
    }
}

impl Bound {
    fn number(&self) -> i128 {
        match self {
            Self::Number(number) => *number,
            Self::Bytes(_) => unreachable!("a bound is made for its column's type"),
        }
    }

    fn float(&self) -> f64 {
        float(in_order(self.number() as i64))
    }

    /// The bytes of a string, or of a decimal that takes `width` of them.
    fn bytes(&self, width: i32) -> ByteArray {
        match self {
            Self::Number(decimal) => decimal.to_be_bytes()[size_of::<i128>() - width as usize..]
                .to_vec()
                .into(),
            Self::Bytes(bytes) => bytes.clone().into(),
        }
    }
}

/// A bound that is a zero gets its sign later, from [`fit_statistics`](crate::parquet::portable::fit_statistics).
pub fn statistics(column: &ColumnDescriptor, bounds: Option<&Bounds>, nulls: u64) -> Statistics {
    let physical = column.physical_type();
    // A NaN is at one of the ends. Engines disagree on where it sorts, so any bounds beside one would hide rows from some.
    let has_nan = |bounds: &Bounds| bounds.min.float().is_nan() || bounds.max.float().is_nan();
    let bounds = bounds.filter(|bounds| !matches!(physical, Type::FLOAT | Type::DOUBLE) || !has_nan(bounds));
    let is_exact = bounds.is_some_and(|bounds| bounds.is_exact);
    let width = column.type_length();
    macro_rules! typed {
        ($value:expr) => {{
            let min = bounds.map(|bounds| &bounds.min).map($value);
            let max = bounds.map(|bounds| &bounds.max).map($value);
            ValueStatistics::new(min, max, None, Some(nulls), false)
                .with_min_is_exact(is_exact)
                .with_max_is_exact(is_exact)
                .with_backwards_compatible_min_max(column.sort_order().is_signed())
        }};
    }
    match physical {
        Type::BOOLEAN => Statistics::Boolean(typed!(|bound| bound.number() != 0)),
        Type::INT32 => Statistics::Int32(typed!(|bound| bound.number() as i32)),
        Type::INT64 => Statistics::Int64(typed!(|bound| bound.number() as i64)),
        Type::FLOAT => Statistics::Float(typed!(|bound| bound.float() as f32)),
        Type::DOUBLE => Statistics::Double(typed!(Bound::float)),
        Type::BYTE_ARRAY => Statistics::ByteArray(typed!(|bound| bound.bytes(width))),
        Type::FIXED_LEN_BYTE_ARRAY => Statistics::FixedLenByteArray(typed!(|bound| bound.bytes(width).into())),
        Type::INT96 => Statistics::int96(None, None, None, Some(nulls), false),
    }
}

fn extremes<T: Copy + Ord>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let mut min = values.next()?;
    let mut max = min;
    for value in values {
        if value > max {
            max = value;
        } else if value < min {
            min = value;
        }
    }
    Some((min, max))
}

/// Turns the bits of a double so that they compare as it does, and turns them back.
fn in_order(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// A short value that is no greater. Text stays text.
fn cut_down(value: &[u8]) -> Vec<u8> {
    let length = match str::from_utf8(value) {
        Ok(text) => text.floor_char_boundary(MAX_BYTES),
        Err(_) => value.len().min(MAX_BYTES),
    };
    value[..length].to_vec()
}

/// A short value that is no less, if there is one: a start of `value`, whose last character or byte is raised.
fn cut_up(value: &[u8]) -> Vec<u8> {
    if value.len() <= MAX_BYTES {
        return value.to_vec();
    }
    let raised = match str::from_utf8(value) {
        Ok(text) => {
            let start = &text[..text.floor_char_boundary(MAX_BYTES)];
            let raise = |(at, last): (usize, char)| Some(format!("{}{}", &start[..at], (last..=char::MAX).nth(1)?));
            start.char_indices().rev().find_map(raise).map(String::into_bytes)
        }
        Err(_) => {
            let last = value[..MAX_BYTES].iter().rposition(|&byte| byte < u8::MAX);
            last.map(|at| [&value[..at], &[value[at] + 1]].concat())
        }
    };
    raised.unwrap_or_else(|| value.to_vec())
}
