//! A file that takes encoded columns, and gets a portable footer.

use std::io;
use std::sync::Arc;

use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::ChunkReader;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, TypePtr};
use unmoor_hadoop_services::Output;
use unmoor_records::Error;
use unmoor_spi::Handle;

use super::portable;
use super::upload::Upload;

pub struct Container {
    writer: SerializedFileWriter<Upload>,
    /// About how much memory the file's footer takes so far.
    pub footer_bytes: usize,
}

/// A whole file that is not yet known to be durable.
pub struct Closing {
    output: Handle<dyn Output>,
    /// The number of rows that the file's footer states.
    pub rows: u64,
    pub bytes: u64,
}

impl Container {
    pub fn new(output: Handle<dyn Output>, schema: TypePtr) -> Result<Self> {
        let tail = portable::tail_length(SchemaDescriptor::new(schema.clone()).num_columns());
        let properties = WriterProperties::builder()
            .set_key_value_metadata(Some(portable::key_values()))
            .build();
        let upload = Upload::new(output, tail);
        Ok(Self {
            writer: SerializedFileWriter::new(upload, schema, Arc::new(properties))?,
            footer_bytes: 0,
        })
    }

    pub fn schema(&self) -> &SchemaDescriptor {
        self.writer.schema_descr()
    }

    pub fn written_bytes(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    /// Appends a row group. Each of `columns` is where its pages are, and what the footer is to say of them.
    pub fn append_group<R: ChunkReader>(
        &mut self,
        columns: impl Iterator<Item = Result<(R, ColumnCloseResult)>>,
    ) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for column in columns {
            let (pages, summary) = column?;
            let page_count = summary
                .offset_index
                .as_ref()
                .map_or(0, |index| index.page_locations().len());
            let bound = summary
                .metadata
                .statistics()
                .and_then(|of| of.max_bytes_opt())
                .map_or(0, <[u8]>::len);
            self.footer_bytes += 1024 + page_count * 256 + 2 * bound;
            group.append_column(&pages, portable::fit_statistics(summary)?)?;
        }
        group.close().map(drop)
    }

    pub fn close(self) -> Result<Closing> {
        let rows = self
            .writer
            .flushed_row_groups()
            .iter()
            .map(|group| group.num_rows().unsigned_abs())
            .sum();
        let leaves = self.schema().num_columns();
        let mut upload = self.writer.into_inner()?;
        portable::declare_type_order(&mut upload.held, leaves)?;
        let bytes = upload.length();
        let mut output = upload.finish()?;
        output.begin_close().map_err(io::Error::other)?;
        Ok(Closing { output, rows, bytes })
    }
}

impl Closing {
    pub fn wait(mut self) -> std::result::Result<(), Error> {
        self.output.close()
    }
}

pub fn explain(error: ParquetError) -> Error {
    match error {
        // The file system's own message.
        ParquetError::External(cause) => Error::failed(cause),
        other => Error::failed(other),
    }
}
