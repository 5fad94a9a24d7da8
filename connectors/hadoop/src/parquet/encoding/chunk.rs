//! The finished pages of one column in one row group, and what the footer is to say of them.

use std::io::{self, Write};

use bytes::Bytes;
use parquet::basic::{BoundaryOrder, Compression, Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::bounds::{Bounds, statistics};

/// About the size of a page's header.
const HEADER_BYTES: usize = 32;

pub struct Chunk {
    column: ColumnDescPtr,
    compression: Compression,
    pages: Vec<CompressedPage>,
    /// What each of the data pages holds.
    contents: Vec<Contents>,
}

#[derive(Default)]
pub struct Contents {
    pub rows: usize,
    /// The number of values, NULLs and empty lists.
    pub entries: usize,
    pub values: usize,
    /// The size of the values as a piece holds them.
    pub bytes: usize,
    pub bounds: Option<Bounds>,
}

impl Contents {
    fn nulls(&self) -> u64 {
        (self.entries - self.values) as u64
    }
}

impl Chunk {
    pub fn new(column: ColumnDescPtr, compression: Compression) -> Self {
        Self {
            column,
            compression,
            pages: Vec::new(),
            contents: Vec::new(),
        }
    }

    /// Adds a data page, whose `bytes` are its levels and then its values in that `encoding`.
    pub fn push(&mut self, bytes: &[u8], encoding: Encoding, contents: Contents) -> Result<()> {
        let page = Page::DataPage {
            buf: compress(bytes, self.compression)?,
            num_values: contents.entries as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, bytes.len()));
        self.contents.push(contents);
        Ok(())
    }

    /// Gives the pages their dictionary, which has `count` values.
    pub fn set_dictionary(&mut self, plain: &[u8], count: usize) -> Result<()> {
        let page = Page::DictionaryPage {
            buf: compress(plain, self.compression)?,
            num_values: count as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        self.pages.insert(0, CompressedPage::new(page, plain.len()));
        Ok(())
    }

    pub fn finish(self) -> Result<(Bytes, ColumnCloseResult)> {
        let has_dictionary = self.pages.len() > self.contents.len();
        let encodings = self.pages.iter().map(CompressedPage::encoding).chain([Encoding::RLE]);
        let bounds = self.contents.iter().filter_map(|page| page.bounds.clone());
        let nulls = self.contents.iter().map(Contents::nulls).sum();
        let metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(self.compression)
            .set_encodings(encodings.collect())
            .set_page_encoding_stats(self.count_encodings())
            .set_num_values(self.contents.iter().map(|page| page.entries as i64).sum())
            .set_statistics(statistics(&self.column, bounds.reduce(Bounds::union).as_ref(), nulls))
            .set_dictionary_page_offset(has_dictionary.then_some(0));
        let column_index = self.column_index()?;

        let room = self.pages.iter().map(|page| HEADER_BYTES + page.compressed_size());
        let mut out = TrackedWrite::new(Vec::with_capacity(room.sum()));
        let mut offsets = OffsetIndexBuilder::new();
        let mut uncompressed_bytes = 0;
        for page in self.pages {
            let written = SerializedPageWriter::new(&mut out).write_page(page)?;
            uncompressed_bytes += written.uncompressed_size as i64;
            if written.page_type == PageType::DATA_PAGE {
                offsets.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
            }
        }
        for page in &self.contents {
            offsets.append_row_count(page.rows as i64);
        }
        let offsets = offsets.build();
        let bytes = Bytes::from(out.into_inner()?);
        let metadata = metadata
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed_bytes)
            .set_data_page_offset(offsets.page_locations().first().map_or(0, |page| page.offset));
        let summary = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.contents.iter().map(|page| page.rows as u64).sum(),
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index,
            offset_index: Some(offsets),
        };
        Ok((bytes, summary))
    }

    /// A reader goes by these to tell whether the dictionary has all of the column's values.
    fn count_encodings(&self) -> Vec<PageEncodingStats> {
        let kind = |page: &CompressedPage| (page.page_type(), page.encoding());
        let count = |alike: &[CompressedPage]| PageEncodingStats {
            page_type: alike[0].page_type(),
            encoding: alike[0].encoding(),
            count: alike.len() as i32,
        };
        self.pages.chunk_by(|a, b| kind(a) == kind(b)).map(count).collect()
    }

    /// The bounds of each page, or `None` if a page has values and no bounds.
    fn column_index(&self) -> Result<Option<ColumnIndexMetaData>> {
        let mut index = ColumnIndexBuilder::new(self.column.physical_type());
        for page in &self.contents {
            let statistics = statistics(&self.column, page.bounds.as_ref(), page.nulls());
            let (min, max) = match statistics.min_bytes_opt().zip(statistics.max_bytes_opt()) {
                Some((min, max)) => (min.to_vec(), max.to_vec()),
                None if page.values == 0 => Default::default(),
                None => return Ok(None),
            };
            index.append(page.values == 0, min, max, page.nulls() as i64, None);
        }
        let bounds = || self.contents.iter().filter_map(|page| page.bounds.as_ref());
        let rise = |a: &&Bounds, b: &&Bounds| a.min <= b.min && a.max <= b.max;
        if bounds().is_sorted_by(rise) {
            index.set_boundary_order(BoundaryOrder::ASCENDING);
        } else if bounds().rev().is_sorted_by(rise) {
            index.set_boundary_order(BoundaryOrder::DESCENDING);
        }
        index.build().map(Some)
    }
}

fn compress(bytes: &[u8], compression: Compression) -> Result<Bytes> {
    let compressed = match compression {
        Compression::UNCOMPRESSED => bytes.to_vec(),
        Compression::SNAPPY => snap::raw::Encoder::new()
            .compress_vec(bytes)
            .map_err(io::Error::other)?,
        Compression::ZSTD(level) => zstd::bulk::compress(bytes, level.compression_level())?,
        Compression::GZIP(level) => {
            let level = flate2::Compression::new(level.compression_level());
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
            encoder.write_all(bytes)?;
            encoder.finish()?
        }
        other => return Err(ParquetError::NYI(format!("the compression {other}"))),
    };
    // This gives back the room for the worst case, since pages wait until their row group ends.
    Ok(compressed.into_boxed_slice().into())
}
