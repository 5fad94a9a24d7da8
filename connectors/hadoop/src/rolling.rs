//! Writes rows to staged files, and starts a new one with each partition and at a size limit.

use std::collections::VecDeque;

use unmoor_records::Error;

use crate::commit::Staging;
use crate::parquet::{Closing, Format, Outliers, ParquetFile, explain};
use crate::shape::Column;

const MAX_GROUP_BYTES: u64 = 32 << 20;
const MAX_GROUP_ROWS: usize = 1 << 20;

/// A footer is in memory until its file ends, and very repetitive rows fill many groups first.
const MAX_FOOTER_BYTES: usize = 16 << 20;

/// How many files may wait for their servers at once, and how large they may be together: the
/// driver may still hold their last bytes.
const MAX_CLOSING_FILES: usize = 64;
const MAX_CLOSING_BYTES: u64 = 16 << 20;

pub struct Rolling {
    columns: Vec<Column>,
    format: Format,
    max_file_bytes: u64,
    open: Option<(u32, ParquetFile)>,
    closing: VecDeque<Closing>,
    /// Each file's partition and name.
    pub files: Vec<(u32, String)>,
    /// The sum of the closed files' footers.
    pub rows: u64,
    pub outliers: Outliers,
}

impl Rolling {
    pub fn new(columns: Vec<Column>, format: Format, max_file_bytes: u64) -> Self {
        let (closing, files, outliers) = Default::default();
        Self { columns, format, max_file_bytes, open: None, closing, files, rows: 0, outliers }
    }

    /// Takes a packed row.
    pub fn write(&mut self, staging: &Staging, partition: u32, row: &[u8]) -> Result<(), Error> {
        if self.open.as_ref().is_some_and(|(open, _)| *open != partition) {
            self.end_file()?;
        }
        let (_, file) = match &mut self.open {
            Some(open) => open,
            none => {
                let (name, output) = staging.create(self.files.len())?;
                self.files.push((partition, name));
                none.insert((partition, ParquetFile::new(output, &self.columns, self.format).map_err(explain)?))
            }
        };
        file.push(row).map_err(explain)?;
        // A file's size is known only after each row group, so it has several.
        let group_bytes = MAX_GROUP_BYTES.min(self.max_file_bytes / 4);
        if file.group_bytes() >= group_bytes || file.group_rows() >= MAX_GROUP_ROWS {
            file.end_group(&mut self.outliers).map_err(explain)?;
            if file.written_bytes() + group_bytes > self.max_file_bytes || file.footer_bytes() > MAX_FOOTER_BYTES {
                self.end_file()?;
            }
        }
        Ok(())
    }

    /// Returns once every file is durable.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.end_file()?;
        self.closing.drain(..).try_for_each(Closing::wait)
    }

    fn end_file(&mut self) -> Result<(), Error> {
        let Some((_, file)) = self.open.take() else { return Ok(()) };
        let closing = file.close(&mut self.outliers).map_err(explain)?;
        self.rows += closing.rows;
        // The newest can always wait, while the next is being written.
        while (self.closing.len() >= MAX_CLOSING_FILES
            || self.closing.iter().map(|file| file.bytes).sum::<u64>() > MAX_CLOSING_BYTES)
            && let Some(oldest) = self.closing.pop_front()
        {
            oldest.wait()?;
        }
        self.closing.push_back(closing);
        Ok(())
    }
}
