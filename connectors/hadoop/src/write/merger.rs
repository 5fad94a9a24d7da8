//! Merges the stagers' sorted runs into files. Several threads each take one partition after another.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, panic, thread};

use parquet::file::reader::Length;
use unmoor_hadoop_services::FileSystem;
use unmoor_records::Error;

use super::files::NewFiles;
use super::rolling::{RollingWriter, Written};
use super::run::{self, StagedRun};
use super::sort::{Merge, Order};
use crate::parquet::{Remote, explain};

/// The runs that are being read share this much, within the bounds below.
const ALL_BUFFERS_BYTES: u64 = 16 << 20;
const MIN_BUFFER_BYTES: u64 = 32 << 10;
const MAX_BUFFER_BYTES: u64 = 1 << 20;

type GoOn<'a> = &'a (dyn Fn(u64) -> Result<(), Error> + Sync);

pub struct Merger<'a> {
    /// Where each partition's rows are, in the order of the tasks.
    partitions: Vec<Vec<(Remote, Range<u64>)>>,
    /// The number of the next partition that no thread has taken.
    next: AtomicUsize,
    order: Order,
    to: &'a NewFiles,
    threads: u32,
    buffer_bytes: u64,
}

impl<'a> Merger<'a> {
    /// Each run comes with the job's numbers for its partitions.
    pub fn new(runs: Vec<(StagedRun, Vec<u32>)>, order: Order, to: &'a NewFiles, threads: u32) -> Result<Self, Error> {
        let buffers = (runs.len() as u64 * u64::from(threads)).max(1);
        let buffer_bytes = (ALL_BUFFERS_BYTES / buffers).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES);
        let mut partitions: Vec<Vec<_>> = Vec::new();
        for (StagedRun { name, ranges }, numbers) in runs {
            let file = Remote::new(to.files.open(&to.path_of(&name))?).map_err(explain)?;
            // Cut short between two frames, it would pass for whole.
            if ranges.last().map(|last| last.end) != Some(file.len()) {
                return Err(Error::failed(format!(
                    "the staged file {} has changed",
                    to.path_of(&name)
                )));
            }
            for (number, range) in numbers.into_iter().zip(ranges) {
                partitions.resize_with(partitions.len().max(number as usize + 1), Vec::new);
                partitions[number as usize].push((file.clone(), range));
            }
        }
        Ok(Self {
            partitions,
            next: AtomicUsize::new(0),
            order,
            to,
            threads,
            buffer_bytes,
        })
    }

    /// Returns the files once all are durable. Each thread gets a writer from `new_writer`.
    pub fn merge(&self, new_writer: &(dyn Fn() -> RollingWriter + Sync), go_on: GoOn<'_>) -> Result<Written, Error> {
        // The first failure stops every thread.
        let failure = OnceLock::<Error>::new();
        let go_on = |rows| match failure.get() {
            Some(error) => Err(error.clone()),
            None => go_on(rows),
        };
        let work = || {
            self.merge_partitions(new_writer(), &go_on)
                .inspect_err(|error| _ = failure.set(error.clone()))
        };
        thread::scope(|scope| {
            // If a thread cannot be started, the others take its share.
            let spawn = |_| {
                thread::Builder::new()
                    .name("hadoop-merge".to_owned())
                    .spawn_scoped(scope, work)
                    .ok()
            };
            let others: Vec<_> = (1..self.threads).filter_map(spawn).collect();
            let mut all = work()?;
            for other in others {
                all.append(other.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?);
            }
            Ok(all)
        })
    }

    /// Takes partitions until none is left.
    fn merge_partitions(&self, mut writer: RollingWriter, go_on: GoOn<'_>) -> Result<Written, Error> {
        let unreadable =
            |error: io::Error| Error::failed(format!("cannot read the rows staged in {}: {error}", self.to.folder));
        loop {
            let number = self.next.fetch_add(1, Ordering::Relaxed);
            let Some(places) = self.partitions.get(number) else {
                return writer.finish();
            };
            let runs = places
                .iter()
                .map(|(file, range)| run::read(file, range, self.buffer_bytes));
            let merge = Merge::new(runs.collect(), self.order.clone()).map_err(unreadable)?;
            merge.drain(go_on, &unreadable, |_, row| writer.write(self.to, number as u32, row))?;
        }
    }
}
