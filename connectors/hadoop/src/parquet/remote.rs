//! A file of the parent's file system, as the `parquet` crate reads one.

use std::io::{self, Read};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};
use unmoor_hadoop_services::Input;
use unmoor_spi::Handle;

/// The first `length` bytes of a file.
#[derive(Clone)]
pub struct Remote {
    input: Handle<dyn Input>,
    length: u64,
}

pub struct Download {
    file: Remote,
    offset: u64,
}

impl Remote {
    pub fn new(input: Handle<dyn Input>) -> Result<Self> {
        Ok(Self {
            length: input.length(),
            input,
        })
    }

    pub fn of_bytes(bytes: Bytes) -> Result<Self> {
        Self::new(Handle::new(InMemory(bytes)))
    }

    pub fn up_to(&self, end: u64) -> Self {
        Self {
            input: self.input.clone(),
            length: self.length.min(end),
        }
    }

    pub fn read_from(&self, offset: u64, max_buffer_bytes: u64) -> io::BufReader<Download> {
        let capacity = self.length.saturating_sub(offset).min(max_buffer_bytes) as usize;
        io::BufReader::with_capacity(
            capacity,
            Download {
                file: self.clone(),
                offset,
            },
        )
    }
}

impl Length for Remote {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Remote {
    type T = io::BufReader<Download>;

    fn get_read(&self, offset: u64) -> Result<Self::T> {
        Ok(self.read_from(offset, 4 << 20))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes> {
        if offset.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF(
                "the footer points past the end of the file".to_owned(),
            ));
        }
        Ok(self
            .input
            .read_at(offset, length as u64)
            .map_err(io::Error::other)?
            .into())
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

struct InMemory(Bytes);

impl Input for InMemory {
    fn length(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, length: u64) -> std::result::Result<Vec<u8>, unmoor_records::Error> {
        Ok(self.0[offset as usize..][..length as usize].to_vec())
    }
}
