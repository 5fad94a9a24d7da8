//! A file that is in the table already, and a copy of it under a portable footer.

use std::io::{self, Read};

use bytes::Bytes;
use parquet::basic::Type;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;
use unmoor_hadoop_services::{Input, Output};
use unmoor_spi::Handle;

use super::container::{Closing, Container};
use super::{portable, schema};

pub struct Stored {
    file: Remote,
    metadata: ParquetMetaData,
}

impl Stored {
    pub fn open(input: Handle<dyn Input>) -> Result<Self> {
        let file = Remote { length: input.length().map_err(io::Error::other)?, input };
        Ok(Self { metadata: ParquetMetaDataReader::new().parse_and_finish(&file)?, file })
    }

    pub fn rows(&self) -> u64 {
        self.metadata.file_metadata().num_rows().unsigned_abs()
    }

    /// Whether release 0.1.0 of this sink wrote it, with a column that some reader then fails on.
    pub fn needs_mending(&self) -> bool {
        let footer = self.metadata.file_metadata();
        let has = |key: &str| footer.key_value_metadata().into_iter().flatten().any(|pair| pair.key == key);
        let is_ours = footer.schema().name() == schema::NAME
            && footer.created_by().is_some_and(|writer| writer.starts_with("parquet-rs"))
            && has(portable::CALENDAR_KEY);
        let mut chunks = self.metadata.row_groups().iter().flat_map(|group| group.columns());
        is_ours && !has(portable::ZONE_KEY) && chunks.any(is_misread)
    }

    /// The pages stay as they are, byte for byte.
    pub fn copy_to(self, output: Handle<dyn Output>) -> Result<Closing> {
        let mut container = Container::new(output, self.metadata.file_metadata().schema_descr().root_schema_ptr())?;
        let with_indexes = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
        let metadata = with_indexes.parse_and_finish(&self.file)?;
        for (at, group) in metadata.row_groups().iter().enumerate() {
            let indexes = metadata.page_index_for_row_group(at);
            container.append_group(group.columns().iter().enumerate().map(|(column, chunk)| {
                let summary = ColumnCloseResult {
                    bytes_written: chunk.compressed_size().unsigned_abs(),
                    rows_written: group.num_rows().unsigned_abs(),
                    metadata: chunk.clone(),
                    bloom_filter: None,
                    column_index: indexes.column_index(column).cloned(),
                    offset_index: indexes.offset_index(column).cloned(),
                };
                // No further than the column's end, so that a narrow one does not cost a long read.
                let (start, length) = chunk.byte_range();
                Ok((Remote { length: self.file.length.min(start + length), input: self.file.input.clone() }, summary))
            }))?;
        }
        container.close()
    }
}

fn is_misread(chunk: &ColumnChunkMetaData) -> bool {
    /// 1582-10-15, before which Spark 3 refuses dates.
    const GREGORIAN_START: i32 = -141_427;
    let is_date = chunk.column_descr().logical_type_ref() == Some(&parquet::basic::LogicalType::Date);
    match chunk.statistics() {
        Some(Statistics::Int32(days)) if is_date => days.min_opt().is_some_and(|&first| first < GREGORIAN_START),
        // Its limit for times is 1900.
        Some(Statistics::Int64(micros)) if chunk.column_descr().logical_type_ref().is_some() => {
            micros.min_opt().is_some_and(|&first| first < -2_208_988_800_000_000)
        }
        _ => matches!(chunk.column_type(), Type::FLOAT | Type::DOUBLE | Type::INT96),
    }
}

/// The first `length` bytes of a file.
#[derive(Clone)]
struct Remote {
    input: Handle<dyn Input>,
    length: u64,
}

struct Download {
    file: Remote,
    offset: u64,
}

impl Length for Remote {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Remote {
    type T = io::BufReader<Download>;

    fn get_read(&self, offset: u64) -> Result<Self::T> {
        let capacity = self.length.saturating_sub(offset).min(4 << 20) as usize;
        Ok(io::BufReader::with_capacity(capacity, Download { file: self.clone(), offset }))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes> {
        if offset.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF("the footer points past the end of the file".to_owned()));
        }
        Ok(self.input.read_at(offset, length as u64).map_err(io::Error::other)?.map_err(io::Error::other)?.into())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.file.length.saturating_sub(self.offset) as usize);
        if length > 0 {
            buffer[..length].copy_from_slice(&self.file.get_bytes(self.offset, length)?);
        }
        self.offset += length as u64;
        Ok(length)
    }
}
