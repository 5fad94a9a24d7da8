//! One column of the open row group, which is cut into pages between its rows.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::{Compression, Type};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;

use super::bounds::Bounds;
use super::chunk::{Chunk, Contents};
use super::hybrid;
use super::values::ValueEncoder;
use crate::parquet::piece::{Levels, Values};

/// A page ends soon after it has so many rows or so many bytes before they are encoded.
const PAGE_ROWS: usize = 20_000;
const PAGE_BYTES: usize = 1 << 20;

/// About how much is added to a page between two looks at its size.
const STEP_ENTRIES: usize = 1024;
const STEP_BYTES: usize = PAGE_BYTES / 8;

pub struct Leaf {
    column: ColumnDescPtr,
    chunk: Chunk,
    /// The open page.
    levels: Levels,
    values: ValueEncoder,
    contents: Contents,
    /// The number of its INT96 values that a reader in nanoseconds cannot hold.
    pub outliers: u64,
}

impl Leaf {
    pub fn new(column: ColumnDescPtr, compression: Compression) -> Self {
        Self {
            chunk: Chunk::new(column.clone(), compression),
            levels: Levels::default(),
            values: ValueEncoder::new(&column),
            contents: Contents::default(),
            outliers: 0,
            column,
        }
    }

    /// Adds whole rows.
    pub fn write(&mut self, (levels, values): (Levels, Values)) -> Result<()> {
        if self.column.physical_type() == Type::INT96 {
            let overflows = |micros: &i64| micros.checked_mul(1000).is_none();
            self.outliers += values.words(0..values.len()).filter(overflows).count() as u64;
        }
        let entries = levels.definitions.len();
        let step = (entries * STEP_BYTES / values.bytes(0..values.len()).max(1)).clamp(1, STEP_ENTRIES);
        let mut start = 0;
        let mut first_value = 0;
        while start < entries {
            if self.is_page_full() {
                self.end_page(false)?;
            }
            let end = levels.row_start_from(entries.min(start + step));
            let count = self.add_levels(&levels, start..end);
            self.add_values(&values, first_value..first_value + count);
            start = end;
            first_value += count;
        }
        Ok(())
    }

    /// Returns how many of the `entries` have a value.
    fn add_levels(&mut self, levels: &Levels, entries: Range<usize>) -> usize {
        let count = |levels: &[i16], wanted: i16| levels.iter().map(|&level| u32::from(level == wanted)).sum::<u32>();
        let definitions = &levels.definitions[entries.clone()];
        self.levels.definitions.extend_from_slice(definitions);
        self.contents.entries += entries.len();
        if self.column.max_rep_level() == 0 {
            self.contents.rows += entries.len();
        } else {
            let repetitions = &levels.repetitions[entries];
            self.levels.repetitions.extend_from_slice(repetitions);
            self.contents.rows += count(repetitions, 0) as usize;
        }
        count(definitions, self.column.max_def_level()) as usize
    }

    fn add_values(&mut self, values: &Values, range: Range<usize>) {
        let bounds = Bounds::of(self.column.physical_type(), values, range.clone());
        let earlier = self.contents.bounds.take();
        self.contents.bounds = earlier.into_iter().chain(bounds).reduce(Bounds::union);
        self.contents.values += range.len();
        self.contents.bytes += values.bytes(range.clone());
        self.values.extend(values, range);
    }

    fn is_page_full(&self) -> bool {
        let bytes = self.contents.bytes + size_of_val(&*self.levels.definitions);
        self.contents.rows >= PAGE_ROWS || bytes >= PAGE_BYTES || self.values.has_full_dictionary()
    }

    fn end_page(&mut self, is_last: bool) -> Result<()> {
        let mut levels = Vec::new();
        write_levels(&mut self.levels.repetitions, self.column.max_rep_level(), &mut levels);
        write_levels(&mut self.levels.definitions, self.column.max_def_level(), &mut levels);
        let contents = std::mem::take(&mut self.contents);
        self.values.end_page(levels, contents, is_last, &mut self.chunk)
    }

    /// Closes the column, and returns its pages and what the footer is to say of them.
    pub fn finish(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        self.end_page(true)?;
        self.chunk.finish()
    }
}

/// Moves `levels` to `out`, behind their length. A column writes no levels that can only be 0.
fn write_levels(levels: &mut Vec<i16>, max: i16, out: &mut Vec<u8>) {
    if max > 0 {
        let start = out.len() + size_of::<u32>();
        out.resize(start, 0);
        hybrid::encode(levels, hybrid::width(max as usize), out);
        let length = (out.len() - start) as u32;
        out[start - size_of::<u32>()..start].copy_from_slice(&length.to_le_bytes());
    }
    levels.clear();
}
