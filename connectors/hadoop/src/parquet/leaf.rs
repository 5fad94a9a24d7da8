//! One column of the open row group, encoded and compressed in memory as its rows arrive.

use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use arrow_array::{Array, ArrowPrimitiveType, BinaryArray};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::column::writer::{ColumnWriter, get_column_writer};
use parquet::data_type::{ByteArray, Int96};
use parquet::errors::Result;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::shred::Slot;

pub struct Leaf {
    /// The lock is never taken: it is here because the writer is not `Sync`, and an interface object must be.
    writer: Mutex<ColumnWriter<'static>>,
    pages: Pages,
    raw_bytes: u64,
}

#[derive(Clone)]
struct Pages(Arc<Mutex<TrackedWrite<Vec<u8>>>>);

impl PageWriter for Pages {
    fn write_page(&mut self, page: CompressedPage) -> Result<PageWriteSpec> {
        SerializedPageWriter::new(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)).write_page(page)
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Leaf {
    pub fn new(column: ColumnDescPtr, properties: WriterPropertiesPtr) -> Self {
        let pages = Pages(Arc::new(Mutex::new(TrackedWrite::new(Vec::new()))));
        Self { writer: Mutex::new(get_column_writer(column, properties, Box::new(pages.clone()))), pages, raw_bytes: 0 }
    }

    pub fn raw_bytes(&self) -> u64 {
        self.raw_bytes
    }

    /// The slots whose definition level is `defined` have values.
    pub(super) fn write(&mut self, array: &dyn Array, slots: &[Slot], defined: i16) -> Result<()> {
        let (definitions, repetitions): (Vec<_>, Vec<_>) =
            slots.iter().map(|slot| (slot.definition, slot.repetition)).unzip();
        let rows = slots.iter().filter(|slot| slot.definition == defined).map(|slot| slot.index);
        let mut size = slots.len();
        macro_rules! write {
            ($writer:ident, $bytes:expr, $value:expr) => {{
                let values: Vec<_> = rows.map($value).collect();
                size += values.iter().map($bytes).sum::<usize>();
                $writer.write_batch(&values, Some(&definitions), Some(&repetitions))?;
            }};
        }

        match self.writer.get_mut().unwrap_or_else(PoisonError::into_inner) {
            ColumnWriter::BoolColumnWriter(writer) => write!(writer, |_| 0, |row| array.as_boolean().value(row)),
            ColumnWriter::Int32ColumnWriter(writer) => {
                let integer = integers(array);
                write!(writer, |_| 4, |row| integer(row) as i32);
            }
            ColumnWriter::Int64ColumnWriter(writer) => write!(writer, |_| 8, integers(array)),
            ColumnWriter::Int96ColumnWriter(writer) => {
                let micros = integers(array);
                write!(writer, |_| 12, |row| julian(micros(row)));
            }
            ColumnWriter::FloatColumnWriter(writer) => write!(writer, |_| 4, values::<Float32Type>(array)),
            ColumnWriter::DoubleColumnWriter(writer) => write!(writer, |_| 8, values::<Float64Type>(array)),
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                let strings = bytes_of(array);
                let (offsets, all) = (strings.value_offsets(), Bytes::from(strings.values().clone()));
                write!(writer, ByteArray::len, |row| ByteArray::from(
                    all.slice(offsets[row] as usize..offsets[row + 1] as usize)
                ));
            }
            ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
                let (width, unscaled) =
                    (writer.get_descriptor().type_length() as usize, values::<Decimal128Type>(array));
                write!(writer, |_| width, |row| unscaled(row).to_be_bytes()[16 - width..].to_vec().into());
            }
        }
        self.raw_bytes += size as u64;
        Ok(())
    }

    pub fn finish<W: Write + Send>(self, group: &mut SerializedRowGroupWriter<'_, W>) -> Result<()> {
        let summary = self.writer.into_inner().unwrap_or_else(PoisonError::into_inner).close()?;
        let mut pages = self.pages.0.lock().unwrap_or_else(PoisonError::into_inner);
        let pages = std::mem::replace(&mut *pages, TrackedWrite::new(Vec::new())).into_inner()?;
        group.append_column(&Bytes::from(pages), summary)
    }
}

fn values<T: ArrowPrimitiveType>(array: &dyn Array) -> impl Fn(usize) -> T::Native {
    let values = array.as_primitive::<T>().values();
    |row| values[row]
}

/// Reads an array of booleans, integers, dates or timestamps.
pub fn integers(array: &dyn Array) -> Box<dyn Fn(usize) -> i64 + '_> {
    fn widened<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array) -> Box<dyn Fn(usize) -> i64 + '_> {
        let value = values::<T>(array);
        Box::new(move |row| value(row).into())
    }
    match array.data_type() {
        DataType::Boolean => Box::new(|row| array.as_boolean().value(row).into()),
        DataType::Int8 => widened::<Int8Type>(array),
        DataType::Int16 => widened::<Int16Type>(array),
        DataType::Int32 => widened::<Int32Type>(array),
        DataType::Date32 => widened::<Date32Type>(array),
        DataType::Int64 => widened::<Int64Type>(array),
        _ => widened::<TimestampMicrosecondType>(array),
    }
}

/// An array of strings or binary values, as the latter.
pub fn bytes_of(array: &dyn Array) -> BinaryArray {
    array.as_string_opt::<i32>().map_or_else(|| array.as_binary().clone(), |strings| strings.clone().into())
}

/// Nanoseconds within the day, and then the Julian day.
fn julian(micros: i64) -> Int96 {
    const DAY: i64 = 86_400_000_000;
    const JULIAN_DAY_OF_1970: i64 = 2_440_588;
    let (mut value, nanos) = (Int96::new(), micros.rem_euclid(DAY) * 1000);
    value.set_data(nanos as u32, (nanos >> 32) as u32, (micros.div_euclid(DAY) + JULIAN_DAY_OF_1970) as u32);
    value
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_millisecond_of_1969_is_on_the_day_before() {
        let value = super::julian(-1000);
        let [low, high, day] = value.data() else { panic!() };
        assert_eq!((u64::from(*high) << 32 | u64::from(*low), *day), (86_399_999_000_000, 2_440_587));
    }
}
