//! Spreads the values that a column has over all the rows of its batch.

use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::DataType;

/// Which of `len` rows have values.
pub struct Spread {
    /// The rows that have values, in ascending order.
    pub rows: Vec<u32>,
    pub len: usize,
}

impl Spread {
    pub fn nulls(&self) -> Option<NullBuffer> {
        (self.rows.len() < self.len).then(|| self.bits(self.rows.iter()).into())
    }

    fn bits<'a>(&self, set: impl Iterator<Item = &'a u32>) -> BooleanBuffer {
        let mut bits = BooleanBufferBuilder::new(self.len);
        bits.append_n(self.len, false);
        for &row in set {
            bits.set_bit(row as usize, true);
        }
        bits.finish()
    }

    /// The offsets of all rows, given where each value's part of the data `ends`.
    pub fn offsets(&self, ends: &[u32]) -> OffsetBuffer<i32> {
        let mut offsets = Vec::with_capacity(self.len + 1);
        if self.rows.len() == self.len {
            offsets.push(0);
            offsets.extend(ends.iter().map(|end| end.cast_signed()));
            return OffsetBuffer::new(offsets.into());
        }
        let mut start = 0;
        for (&row, &end) in self.rows.iter().zip(ends) {
            offsets.resize(row as usize + 1, start);
            start = end.cast_signed();
        }
        offsets.resize(self.len + 1, start);
        OffsetBuffer::new(offsets.into())
    }

    pub fn primitive<T: ArrowPrimitiveType>(&self, values: Vec<T::Native>, data_type: &DataType) -> ArrayRef {
        let mut all = values;
        if self.rows.len() < self.len {
            let values = std::mem::replace(&mut all, vec![T::Native::default(); self.len]);
            for (&row, value) in self.rows.iter().zip(values) {
                all[row as usize] = value;
            }
        }
        Arc::new(PrimitiveArray::<T>::new(all.into(), self.nulls()).with_data_type(data_type.clone()))
    }

    /// An array of `data_type` with these values. The conversions have checked that each fits a narrower type.
    pub fn integers(&self, values: Vec<i64>, data_type: &DataType) -> ArrayRef {
        let each = values.iter();
        match data_type {
            DataType::Boolean => {
                let truths = self
                    .rows
                    .iter()
                    .zip(each)
                    .filter_map(|(row, value)| (*value != 0).then_some(row));
                Arc::new(BooleanArray::new(self.bits(truths), self.nulls()))
            }
            DataType::Int8 => self.primitive::<Int8Type>(each.map(|&value| value as i8).collect(), data_type),
            DataType::Int16 => self.primitive::<Int16Type>(each.map(|&value| value as i16).collect(), data_type),
            DataType::Int32 => self.primitive::<Int32Type>(each.map(|&value| value as i32).collect(), data_type),
            DataType::Date32 => self.primitive::<Date32Type>(each.map(|&value| value as i32).collect(), data_type),
            DataType::Int64 => self.primitive::<Int64Type>(values, data_type),
            _ => self.primitive::<TimestampMicrosecondType>(values, data_type),
        }
    }

    pub fn floats(&self, values: Vec<f64>, data_type: &DataType) -> ArrayRef {
        match data_type {
            DataType::Float32 => {
                self.primitive::<Float32Type>(values.iter().map(|&value| value as f32).collect(), data_type)
            }
            _ => self.primitive::<Float64Type>(values, data_type),
        }
    }
}

/// Takes a batch's values, and leaves room for about as many.
pub fn take<T>(values: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(values, Vec::with_capacity(values.len() + values.len() / 16))
}
