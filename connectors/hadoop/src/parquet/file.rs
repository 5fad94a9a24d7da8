//! From rows to the row groups of one file.
//!
//! A column's encoder takes up to several megabytes. So a few columns are encoded as their rows
//! arrive, and many are encoded one after another when the group ends.

use std::collections::BTreeMap;

use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescPtr;
use unmoor_hadoop_services::Output;
use unmoor_spi::Handle;

use super::bulk::Slice;
use super::container::{Closing, Container};
use super::encoding::Leaf;
use super::piece::{Path, Piece};
use super::schema::{self, Format};
use crate::table::shape::Column;

const MAX_ENCODERS: usize = 12;

/// By column, how many timestamps some readers get wrong.
pub type Outliers = BTreeMap<String, u64>;

pub struct ParquetFile {
    container: Container,
    leaves: Vec<(ColumnDescPtr, Path)>,
    compression: Compression,
    empty: Piece,
    open: Piece,
    /// The row group's rows that come before those of `open`, and are not yet encoded.
    waiting: Vec<Piece>,
    /// An encoder for each leaf, or none while rows wait to be encoded.
    encoders: Vec<Leaf>,
    /// The row group's size before `open`.
    rows: usize,
    bytes: usize,
}

impl ParquetFile {
    pub fn new(output: Handle<dyn Output>, columns: &[Column], format: Format) -> Result<Self> {
        let container = Container::new(output, schema::message(columns, format.timestamps)?)?;
        let empty = Piece::new(columns);
        Ok(Self {
            leaves: container
                .schema()
                .columns()
                .iter()
                .cloned()
                .zip(empty.leaves())
                .collect(),
            container,
            compression: format.compression,
            open: empty.clone(),
            empty,
            waiting: Vec::new(),
            encoders: Vec::new(),
            rows: 0,
            bytes: 0,
        })
    }

    /// Adds a packed row to the open row group.
    pub fn push(&mut self, row: &[u8]) -> Result<()> {
        self.open.push(row);
        self.end_piece_if_full()
    }

    /// Adds rows that are not packed.
    pub fn extend(&mut self, slice: &Slice<'_>) -> Result<()> {
        self.open.extend(slice);
        self.end_piece_if_full()
    }

    fn end_piece_if_full(&mut self) -> Result<()> {
        // Each piece costs something for every leaf, so wide ones are larger.
        if self.open.bytes < (256 << 10).max(self.leaves.len() << 11) {
            return Ok(());
        }
        self.end_piece();
        if self.encoders.is_empty() && self.leaves.len() <= MAX_ENCODERS {
            let encoder = |(column, _): &(ColumnDescPtr, Path)| Leaf::new(column.clone(), self.compression);
            self.encoders = self.leaves.iter().map(encoder).collect();
        }
        if !self.encoders.is_empty() {
            for mut piece in self.waiting.drain(..) {
                for (leaf, (_, path)) in self.encoders.iter_mut().zip(&self.leaves) {
                    leaf.write(piece.take(path))?;
                }
            }
        }
        Ok(())
    }

    fn end_piece(&mut self) {
        let mut piece = std::mem::replace(&mut self.open, self.empty.clone());
        self.rows += piece.rows;
        self.bytes += piece.bytes;
        if self.encoders.is_empty() {
            piece.shrink();
        }
        self.waiting.push(piece);
    }

    pub fn group_rows(&self) -> usize {
        self.rows + self.open.rows
    }

    /// The size of the open row group's values before encoding, which bounds the memory that it takes.
    pub fn group_bytes(&self) -> u64 {
        (self.bytes + self.open.bytes) as u64
    }

    pub fn written_bytes(&self) -> u64 {
        self.container.written_bytes()
    }

    pub fn footer_bytes(&self) -> usize {
        self.container.footer_bytes
    }

    pub fn end_group(&mut self, outliers: &mut Outliers) -> Result<()> {
        if self.group_rows() == 0 {
            return Ok(());
        }
        self.end_piece();
        self.rows = 0;
        self.bytes = 0;
        let mut pieces = std::mem::take(&mut self.waiting);
        let mut encoders = self.encoders.drain(..);
        self.container.append_group(self.leaves.iter().map(|(column, path)| {
            let mut leaf = encoders
                .next()
                .unwrap_or_else(|| Leaf::new(column.clone(), self.compression));
            for piece in pieces.iter_mut() {
                leaf.write(piece.take(path))?;
            }
            if leaf.outliers > 0 {
                *outliers.entry(column.path().parts()[0].clone()).or_default() += leaf.outliers;
            }
            leaf.finish()
        }))
    }

    pub fn close(mut self, outliers: &mut Outliers) -> Result<Closing> {
        self.end_group(outliers)?;
        self.container.close()
    }
}
