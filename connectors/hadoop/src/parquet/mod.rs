//! Parquet that Hive 2 to 4 and Spark all read.
//!
//! Older Hive needs INT96 timestamps and fixed-length decimals, which `ArrowWriter` cannot write.
//! So arrays are shredded here, and go to the crate's column writers.

mod leaf;
mod schema;
mod shred;

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use arrow_array::ArrayRef;
pub use leaf::{bytes_of, integers};
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use unmoor_hadoop_services::Output;
use unmoor_spi::Handle;

use crate::layout::Column;
use leaf::Leaf;

#[derive(Clone, Copy)]
pub struct Format {
    pub compression: Compression,
    pub timestamps: Timestamps,
}

#[derive(Clone, Copy)]
pub enum Timestamps {
    Int96,
    Int64,
}

pub struct ParquetFile {
    writer: SerializedFileWriter<BufWriter<Upload>>,
    /// The row group so far; empty between groups.
    leaves: Vec<Leaf>,
}

struct Upload(Handle<dyn Output>);

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(io::Error::other)?.map_err(io::Error::other).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ParquetFile {
    pub fn new(output: Handle<dyn Output>, columns: &[Column], format: Format) -> Result<Self> {
        // Hive 3.1 and later would otherwise read days before 1582 by the Julian calendar.
        let calendar = KeyValue::new("writer.date.proleptic".to_owned(), "true".to_owned());
        let properties = WriterProperties::builder()
            .set_compression(format.compression)
            .set_key_value_metadata(Some(vec![calendar]));
        let (output, schema) =
            (BufWriter::with_capacity(256 << 10, Upload(output)), schema::message(columns, format.timestamps)?);
        Ok(Self {
            writer: SerializedFileWriter::new(output, schema, Arc::new(properties.build()))?,
            leaves: Vec::new(),
        })
    }

    /// Encodes rows into the open row group.
    pub fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        if self.leaves.is_empty() {
            let columns = self.writer.schema_descr().columns().iter();
            self.leaves = columns.map(|column| Leaf::new(column.clone(), self.writer.properties().clone())).collect();
        }
        let mut leaves = self.leaves.iter_mut();
        arrays.iter().try_for_each(|array| shred::column(array, &mut leaves))
    }

    /// The size of the open row group's values before encoding, which bounds the memory that it takes.
    pub fn group_bytes(&self) -> u64 {
        self.leaves.iter().map(Leaf::raw_bytes).sum()
    }

    pub fn written_bytes(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub fn end_group(&mut self) -> Result<()> {
        if self.leaves.is_empty() {
            return Ok(());
        }
        let mut group = self.writer.next_row_group()?;
        self.leaves.drain(..).try_for_each(|leaf| leaf.finish(&mut group))?;
        group.close().map(drop)
    }

    /// Returns the number of rows in its footer.
    pub fn close(mut self) -> Result<u64> {
        self.end_group()?;
        let rows = self.writer.flushed_row_groups().iter().map(|group| group.num_rows().unsigned_abs()).sum();
        let mut upload = self.writer.into_inner()?.into_inner().map_err(|error| error.into_error())?;
        upload.0.close().map_err(io::Error::other)?.map_err(io::Error::other)?;
        Ok(rows)
    }
}

/// A column that one of our files has with another type. `tail` reads that file's last bytes.
pub fn conflict(tail: impl Fn(u64) -> Option<Vec<u8>>, columns: &[Column], format: Format) -> Option<String> {
    let length = u32::from_le_bytes(*tail(8)?.strip_suffix(b"PAR1")?.as_array()?);
    let footer = tail(u64::from(length.min(64 << 20)) + 8)?;
    let theirs = ParquetMetaDataReader::decode_schema(footer.get(..length as usize)?)
        .ok()
        .filter(|theirs| theirs.name() == schema::NAME)?;
    let ours = schema::message(columns, format.timestamps).ok()?;
    schema::conflict(&ours, theirs.root_schema())
}
