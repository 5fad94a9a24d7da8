//! Writes rows to staged files, and starts a new one with each partition and at a size limit.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};
use unmoor_records::Error;

use super::files::NewFiles;
use crate::options::settings::Settings;
use crate::parquet::{Closing, Format, Outliers, ParquetFile, Slice, explain};
use crate::table::shape::Column;

/// The size of all row groups that are open at once. Each one's share stays within `GROUP_BYTES`.
const ALL_GROUPS_BYTES: u64 = 64 << 20;
const GROUP_BYTES: RangeInclusive<u64> = 8 << 20..=32 << 20;
const MAX_GROUP_ROWS: usize = 1 << 20;

/// The size at which a footer ends its file. It is in memory until then, and very repetitive rows fill many groups.
pub const MAX_FOOTER_BYTES: usize = 16 << 20;

/// How many files may wait for their servers at once, and how large they may be together: the
/// driver may still hold their last bytes.
const MAX_CLOSING_FILES: usize = 64;
const MAX_CLOSING_BYTES: u64 = 16 << 20;

pub struct RollingWriter {
    columns: Vec<Column>,
    format: Format,
    max_file_bytes: u64,
    group_bytes: u64,
    open: Option<Open>,
    closing: VecDeque<Closing>,
    written: Written,
}

struct Open {
    partition: u32,
    name: String,
    file: ParquetFile,
}

/// Files in the staging folder.
#[derive(Default, Serialize, Deserialize)]
pub struct Written {
    pub files: Vec<StagedFile>,
    pub outliers: Outliers,
}

#[derive(Serialize, Deserialize)]
pub struct StagedFile {
    pub partition: u32,
    pub name: String,
    /// The number of rows that the file's footer states.
    pub rows: u64,
    pub bytes: u64,
}

impl Written {
    pub fn append(&mut self, Self { files, outliers }: Self) {
        self.files.extend(files);
        for (column, count) in outliers {
            *self.outliers.entry(column).or_default() += count;
        }
    }
}

impl RollingWriter {
    /// A writer that is one of `at_once` in this process, which share the memory for row groups.
    pub fn new(columns: Vec<Column>, settings: &Settings, at_once: u32) -> Self {
        let format = settings.format;
        let max_file_bytes = settings.max_file_bytes;
        let share = (ALL_GROUPS_BYTES / u64::from(at_once)).clamp(*GROUP_BYTES.start(), *GROUP_BYTES.end());
        // A file's size is known only after each row group, so it has several.
        let group_bytes = share.min(max_file_bytes / 4);
        let (closing, written) = Default::default();
        Self {
            columns,
            format,
            max_file_bytes,
            group_bytes,
            open: None,
            closing,
            written,
        }
    }

    /// Takes a packed row.
    pub fn write(&mut self, to: &NewFiles, partition: u32, row: &[u8]) -> Result<(), Error> {
        self.file(to, partition)?.push(row).map_err(explain)?;
        self.end_group_if_full()
    }

    /// Takes rows of a job that has only one partition. Row groups end where they would row by row.
    pub fn write_all(&mut self, to: &NewFiles, slice: Slice<'_>) -> Result<(), Error> {
        let max_bytes = self.group_bytes;
        let Range { start, end } = slice.rows.clone();
        let file = self.file(to, 0)?;
        let fits =
            file.group_bytes() + slice.bytes() as u64 <= max_bytes && file.group_rows() + end - start <= MAX_GROUP_ROWS;
        if fits || end - start == 1 {
            file.extend(&slice).map_err(explain)?;
            return self.end_group_if_full();
        }
        let middle = start.midpoint(end);
        for rows in [start..middle, middle..end] {
            self.write_all(to, Slice { rows, ..slice })?;
        }
        Ok(())
    }

    fn file(&mut self, to: &NewFiles, partition: u32) -> Result<&mut ParquetFile, Error> {
        if self.open.as_ref().is_some_and(|open| open.partition != partition) {
            self.end_file()?;
        }
        let open = match &mut self.open {
            Some(open) => open,
            none => {
                let (name, output) = to.create()?;
                let file = ParquetFile::new(output, &self.columns, self.format).map_err(explain)?;
                none.insert(Open { partition, name, file })
            }
        };
        Ok(&mut open.file)
    }

    fn end_group_if_full(&mut self) -> Result<(), Error> {
        if let Some(Open { file, .. }) = &mut self.open
            && (file.group_bytes() >= self.group_bytes || file.group_rows() >= MAX_GROUP_ROWS)
        {
            file.end_group(&mut self.written.outliers).map_err(explain)?;
            if file.written_bytes() + self.group_bytes > self.max_file_bytes || file.footer_bytes() > MAX_FOOTER_BYTES {
                self.end_file()?;
            }
        }
        Ok(())
    }

    /// Returns once every file is durable.
    pub fn finish(&mut self) -> Result<Written, Error> {
        self.end_file()?;
        for file in self.closing.drain(..) {
            file.wait()?;
        }
        Ok(std::mem::take(&mut self.written))
    }

    fn end_file(&mut self) -> Result<(), Error> {
        let Some(Open { partition, name, file }) = self.open.take() else {
            return Ok(());
        };
        let closing = file.close(&mut self.written.outliers).map_err(explain)?;
        self.written.files.push(StagedFile {
            partition,
            name,
            rows: closing.rows,
            bytes: closing.bytes,
        });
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
