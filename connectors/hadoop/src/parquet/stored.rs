//! A file that has been written already, and copies of its row groups under a portable footer.

use std::sync::Arc;

use parquet::basic::Type;
use parquet::column::reader::ColumnReaderImpl;
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::Int32Type;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::statistics::Statistics;
use unmoor_hadoop_services::{Input, Output};
use unmoor_spi::Handle;

use super::container::Container;
use super::encoding::Leaf;
use super::piece::{Levels, Values};
use super::remote::Remote;
use super::{portable, schema};

pub struct Stored {
    file: Remote,
    metadata: ParquetMetaData,
}

impl Stored {
    pub fn open(input: Handle<dyn Input>) -> Result<Self> {
        let file = Remote::new(input)?;
        Ok(Self {
            metadata: ParquetMetaDataReader::new().parse_and_finish(&file)?,
            file,
        })
    }

    pub fn rows(&self) -> u64 {
        self.metadata.file_metadata().num_rows().unsigned_abs()
    }

    /// Whether the first release of this sink wrote it, with a column that some reader then fails on.
    pub fn needs_mending(&self) -> bool {
        let footer = self.metadata.file_metadata();
        let has = |key: &str| {
            footer
                .key_value_metadata()
                .into_iter()
                .flatten()
                .any(|pair| pair.key == key)
        };
        let is_ours = footer.schema().name() == schema::NAME
            && footer
                .created_by()
                .is_some_and(|writer| writer.starts_with("parquet-rs"))
            && has(portable::CALENDAR_KEY);
        let mut chunks = self.metadata.row_groups().iter().flat_map(|group| group.columns());
        is_ours && !has(portable::ZONE_KEY) && chunks.any(is_misread)
    }

    /// An empty file with the same columns.
    pub fn container(&self, output: Handle<dyn Output>) -> Result<Container> {
        Container::new(output, self.metadata.file_metadata().schema_descr().root_schema_ptr())
    }

    /// Appends this file's row groups to `container`. Pages that have values stay as they are, byte for byte.
    pub fn copy_to(self, container: &mut Container) -> Result<()> {
        let with_indexes = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
        let metadata = with_indexes.parse_and_finish(&self.file)?;
        for (at, group) in metadata.row_groups().iter().enumerate() {
            let indexes = metadata.page_index_for_row_group(at);
            container.append_group(group.columns().iter().enumerate().map(|(column, chunk)| {
                // No further than the column's end, so that a narrow one does not cost a long read.
                let (start, length) = chunk.byte_range();
                let pages = self.file.up_to(start + length);
                if has_empty_dictionary(chunk) {
                    return without_dictionary(pages, chunk, group.num_rows() as usize);
                }
                let summary = ColumnCloseResult {
                    bytes_written: chunk.compressed_size().unsigned_abs(),
                    rows_written: group.num_rows().unsigned_abs(),
                    metadata: chunk.clone(),
                    bloom_filter: None,
                    column_index: indexes.column_index(column).cloned(),
                    offset_index: indexes.offset_index(column).cloned(),
                };
                Ok((pages, summary))
            }))?;
        }
        Ok(())
    }
}

/// Whether a column has a dictionary and only NULLs. Hive 3's vectorized reader throws on such a column.
fn has_empty_dictionary(chunk: &ColumnChunkMetaData) -> bool {
    let nulls = chunk.statistics().and_then(Statistics::null_count_opt);
    chunk.dictionary_page_offset().is_some() && nulls == Some(chunk.num_values().unsigned_abs())
}

/// Encodes the levels of a column that has no values again.
fn without_dictionary(pages: Remote, chunk: &ColumnChunkMetaData, rows: usize) -> Result<(Remote, ColumnCloseResult)> {
    let column = chunk.column_descr_ptr();
    let mut leaf = Leaf::new(column.clone(), chunk.compression());
    let pages = Box::new(SerializedPageReader::new(Arc::new(pages), chunk, rows, None)?);
    // With no value to decode, any type will do.
    let mut reader = ColumnReaderImpl::<Int32Type>::new(column.clone(), pages);
    loop {
        let mut levels = Levels::default();
        let definitions = Some(&mut levels.definitions);
        let repetitions = Some(&mut levels.repetitions);
        if reader
            .read_records(1 << 16, definitions, repetitions, &mut Vec::new())?
            .0
            == 0
        {
            break;
        }
        let none = match column.physical_type() {
            Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => Values::Bytes {
                ends: Vec::new(),
                bytes: Vec::new(),
            },
            _ => Values::Words(Vec::new()),
        };
        leaf.write((levels, none))?;
    }
    let (pages, summary) = leaf.finish()?;
    Ok((Remote::of_bytes(pages)?, summary))
}

fn is_misread(chunk: &ColumnChunkMetaData) -> bool {
    /// 1582-10-15, before which Spark 3 refuses dates.
    const GREGORIAN_START: i32 = -141_427;
    let is_date = chunk.column_descr().logical_type_ref() == Some(&parquet::basic::LogicalType::Date);
    match chunk.statistics() {
        _ if has_empty_dictionary(chunk) => true,
        Some(Statistics::Int32(days)) if is_date => days.min_opt().is_some_and(|&first| first < GREGORIAN_START),
        // Its limit for times is 1900.
        Some(Statistics::Int64(micros)) if chunk.column_descr().logical_type_ref().is_some() => {
            micros.min_opt().is_some_and(|&first| first < -2_208_988_800_000_000)
        }
        _ => matches!(chunk.column_type(), Type::FLOAT | Type::DOUBLE | Type::INT96),
    }
}
