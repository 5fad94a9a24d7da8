//! A stager's sorted rows, in one file of the staging folder.
//!
//! Each partition's records are one Snappy stream, so that it can be read by itself, and has checksums.

use std::io::{self, BufReader};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use snap::read::FrameDecoder;
use snap::write::FrameEncoder;
use unmoor_hadoop_services::Output;
use unmoor_records::Error;

use super::files::NewFiles;
use super::sort::{self, Run};
use crate::parquet::{Remote, Upload};

#[derive(Serialize, Deserialize)]
pub struct StagedRun {
    pub name: String,
    /// Where each partition is, in the order of their numbers.
    pub ranges: Vec<Range<u64>>,
}

pub struct RunWriter {
    name: String,
    /// Where each partition so far starts.
    starts: Vec<u64>,
    /// The stream that is being written. `None` after a failure.
    encoder: Option<FrameEncoder<Upload>>,
}

impl RunWriter {
    pub fn create(to: &NewFiles) -> Result<Self, Error> {
        let (name, output) = to.create_as("run")?;
        Ok(Self {
            name,
            starts: vec![0],
            encoder: Some(FrameEncoder::new(Upload::new(output, 0))),
        })
    }

    /// Appends a record. Partitions must come in order, from 0, with none left out.
    pub fn write(&mut self, (partition, key): (u32, &[u8]), values: &[u8]) -> io::Result<()> {
        if partition as usize == self.starts.len() {
            let upload = self.end_stream()?;
            self.starts.push(upload.length());
            self.encoder = Some(FrameEncoder::new(upload));
        }
        // The number means nothing to other stagers, and must not decide a merge.
        sort::write(
            self.encoder.as_mut().ok_or(io::ErrorKind::BrokenPipe)?,
            (0, key),
            values,
        )
    }

    /// Returns once the file is durable.
    pub fn finish(mut self) -> Result<StagedRun, Error> {
        let upload = self.end_stream().map_err(Error::failed)?;
        self.starts.push(upload.length());
        upload.finish().map_err(Error::failed)?.close()?;
        Ok(StagedRun {
            name: self.name,
            ranges: self.starts.windows(2).map(|pair| pair[0]..pair[1]).collect(),
        })
    }

    fn end_stream(&mut self) -> io::Result<Upload> {
        self.encoder
            .take()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .into_inner()
            .map_err(|error| error.into_error())
    }
}

/// Reads one partition of a run, which is in that `range` of `file`.
pub fn read(file: &Remote, range: &Range<u64>, buffer_bytes: u64) -> Run {
    Box::new(BufReader::new(FrameDecoder::new(
        file.up_to(range.end).read_from(range.start, buffer_bytes),
    )))
}
