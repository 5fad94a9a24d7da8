//! Writes rows to staged files, and starts a new one with each partition and at a size limit.

use arrow_array::ArrayRef;
use parquet::errors::ParquetError;
use unmoor_records::Error;

use crate::commit::Staging;
use crate::layout::Column;
use crate::parquet::{Format, ParquetFile};

const MAX_GROUP_BYTES: u64 = 64 << 20;

pub struct Rolling {
    columns: Vec<Column>,
    format: Format,
    max_file_bytes: u64,
    open: Option<(u32, ParquetFile)>,
    /// Each file's partition and name.
    pub files: Vec<(u32, String)>,
    /// The sum of the closed files' footers.
    pub rows: u64,
}

impl Rolling {
    pub fn new(columns: Vec<Column>, format: Format, max_file_bytes: u64) -> Self {
        Self { columns, format, max_file_bytes, open: None, files: Vec::new(), rows: 0 }
    }

    pub fn write(&mut self, staging: &Staging, partition: u32, arrays: &[ArrayRef]) -> Result<(), Error> {
        // A file's size is known only after each row group, so it has several.
        let group_bytes = MAX_GROUP_BYTES.min(self.max_file_bytes / 4);
        let (rows, bytes) = (
            arrays[0].len(),
            arrays.iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0)).sum::<usize>(),
        );
        let step = (rows * (group_bytes as usize / 4) / bytes.max(1)).max(1);
        for start in (0..rows).step_by(step) {
            let slices: Vec<_> = arrays.iter().map(|array| array.slice(start, step.min(rows - start))).collect();
            let limit = self.max_file_bytes;
            let file = self.file_for(staging, partition)?;
            file.write(&slices).map_err(explain)?;
            if file.group_bytes() >= group_bytes {
                file.end_group().map_err(explain)?;
                if file.written_bytes() + group_bytes > limit {
                    self.close()?;
                }
            }
        }
        Ok(())
    }

    pub fn close(&mut self) -> Result<(), Error> {
        if let Some((_, file)) = self.open.take() {
            self.rows += file.close().map_err(explain)?;
        }
        Ok(())
    }

    fn file_for(&mut self, staging: &Staging, partition: u32) -> Result<&mut ParquetFile, Error> {
        if self.open.as_ref().is_some_and(|(open, _)| *open != partition) {
            self.close()?;
        }
        let open = match self.open.take() {
            Some(open) => open,
            None => {
                let (name, output) = staging.create(self.files.len())?;
                self.files.push((partition, name));
                (partition, ParquetFile::new(output, &self.columns, self.format).map_err(explain)?)
            }
        };
        Ok(&mut self.open.insert(open).1)
    }
}

fn explain(error: ParquetError) -> Error {
    match error {
        // The file system's own message.
        ParquetError::External(cause) => Error::failed(cause),
        other => Error::failed(other),
    }
}
