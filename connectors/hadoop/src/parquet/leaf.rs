//! One column of the open row group, encoded and compressed in memory.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, get_column_writer};
use parquet::data_type::{ByteArray, Int96};
use parquet::errors::Result;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::piece::{Levels, Values};

pub struct Leaf {
    /// The column's writer. Its lock is never taken: the writer is not `Sync`, and an interface object must be.
    writer: Mutex<ColumnWriter<'static>>,
    pages: Pages,
    /// The number of its INT96 values that a reader in nanoseconds cannot hold.
    pub outliers: u64,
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
        Self {
            writer: Mutex::new(get_column_writer(column, properties, Box::new(pages.clone()))),
            pages,
            outliers: 0,
        }
    }

    pub fn write(&mut self, (levels, values): (Levels, Values)) -> Result<()> {
        let repetitions = Some(&*levels.repetitions).filter(|repetitions| !repetitions.is_empty());
        macro_rules! write {
            ($writer:ident, $values:expr) => {
                $writer.write_batch(
                    &$values.collect::<Vec<_>>(),
                    Some(&levels.definitions),
                    repetitions,
                )
            };
        }
        let float = |word: i64| f64::from_bits(word.cast_unsigned());
        match (self.writer.get_mut().unwrap_or_else(PoisonError::into_inner), values) {
            (ColumnWriter::BoolColumnWriter(writer), Values::Words(words)) => {
                write!(writer, words.into_iter().map(|word| word != 0))
            }
            (ColumnWriter::Int32ColumnWriter(writer), Values::Words(words)) => {
                write!(writer, words.into_iter().map(|word| word as i32))
            }
            (ColumnWriter::Int64ColumnWriter(writer), Values::Words(words)) => write!(writer, words.into_iter()),
            (ColumnWriter::Int96ColumnWriter(writer), Values::Words(words)) => {
                self.outliers += words.iter().filter(|micros| micros.checked_mul(1000).is_none()).count() as u64;
                write!(writer, words.into_iter().map(julian))
            }
            (ColumnWriter::FloatColumnWriter(writer), Values::Words(words)) => {
                write!(writer, words.into_iter().map(|word| float(word) as f32))
            }
            (ColumnWriter::DoubleColumnWriter(writer), Values::Words(words)) => {
                write!(writer, words.into_iter().map(float))
            }
            (ColumnWriter::ByteArrayColumnWriter(writer), Values::Bytes { ends, bytes }) => {
                write!(writer, slices(&ends, bytes).map(ByteArray::from))
            }
            (ColumnWriter::FixedLenByteArrayColumnWriter(writer), Values::Bytes { ends, bytes }) => {
                let unused = 16 - writer.get_descriptor().type_length() as usize;
                write!(
                    writer,
                    slices(&ends, bytes).map(|decimal| ByteArray::from(decimal.slice(unused..)).into())
                )
            }
            _ => unreachable!("the values and the Parquet type are both made from the column's type"),
        }
        .map(drop)
    }

    /// Closes the column, and returns its pages and what the footer is to say of them.
    pub fn finish(self) -> Result<(Bytes, ColumnCloseResult)> {
        let summary = self
            .writer
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .close()?;
        let mut pages = self.pages.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok((
            std::mem::replace(&mut *pages, TrackedWrite::new(Vec::new()))
                .into_inner()?
                .into(),
            summary,
        ))
    }
}

fn slices(ends: &[u32], bytes: Vec<u8>) -> impl Iterator<Item = Bytes> {
    let bytes = Bytes::from(bytes);
    let mut start = 0;
    ends.iter()
        .map(move |&end| bytes.slice(std::mem::replace(&mut start, end as usize)..end as usize))
}

/// An instant as INT96: nanoseconds within the day, and then the Julian day.
fn julian(micros: i64) -> Int96 {
    const DAY: i64 = 86_400_000_000;
    const JULIAN_DAY_OF_1970: i64 = 2_440_588;
    let mut value = Int96::new();
    let nanos = micros.rem_euclid(DAY) * 1000;
    value.set_data(
        nanos as u32,
        (nanos >> 32) as u32,
        (micros.div_euclid(DAY) + JULIAN_DAY_OF_1970) as u32,
    );
    value
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_last_millisecond_of_1969_is_on_the_day_before() {
        let value = super::julian(-1000);
        let [low, high, day] = value.data() else { panic!() };
        assert_eq!(
            (u64::from(*high) << 32 | u64::from(*low), *day),
            (86_399_999_000_000, 2_440_587)
        );
    }
}
