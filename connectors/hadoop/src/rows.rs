//! A job's rows on their way to files.

use arrow_array::RecordBatch;
use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

use crate::cluster::Cluster;
use crate::commit::Staging;
use crate::layout::Layout;
use crate::pack::Packer;
use crate::partition::Partitions;
use crate::rolling::Rolling;
use crate::settings::Settings;
use crate::shape::Shape;
use crate::sort::{KeyType, Merge, Sorter};

/// How much one call of `drain` writes, between which a job can be cancelled.
const STEP_BYTES: usize = 1 << 20;

pub struct Rows {
    pub layout: Layout,
    pub partitions: Partitions,
    pub rolling: Rolling,
    key_type: KeyType,
    phase: Phase,
}

enum Phase {
    /// They go straight to one partition's files.
    Writing,
    Sorting(Sorter),
    Merging(Merge),
    Staged,
}

impl Rows {
    pub fn new(layout: Layout, settings: &Settings, cluster: &Cluster) -> Result<Self, Error> {
        let Shape { data, keys } = layout.shape.clone();
        let key_type = KeyType::new(layout.sort.iter().map(|&at| data[at].kind.clone()).collect());
        let phase = match (!layout.sort.is_empty()).then(|| cluster.comparator(&key_type)).transpose()? {
            None if keys.is_empty() => Phase::Writing,
            comparator => Phase::Sorting(Sorter::new(comparator, settings.sort_buffer_bytes)),
        };
        Ok(Self {
            partitions: Partitions::new(keys, settings.max_partitions),
            rolling: Rolling::new(data, settings.format, settings.max_file_bytes),
            key_type,
            layout,
            phase,
        })
    }

    pub fn push(&mut self, batch: &RecordBatch, staging: &Staging) -> Result<(), Error> {
        let partitions = self.partitions.assign(&self.layout.keys(batch), batch.num_rows())?;
        let keys = self.key_type.encode(&self.layout.sorted(batch), batch.num_rows());
        let (packer, mut values) = (Packer::new(self.layout.data(batch)), Vec::new());
        for (row, &partition) in partitions.iter().enumerate() {
            values.clear();
            packer.pack(row, &mut values);
            match &mut self.phase {
                Phase::Writing => self.rolling.write(staging, partition, &values)?,
                Phase::Sorting(sorter) => sorter.push(partition, keys.value(row), &values)?,
                Phase::Merging(_) | Phase::Staged => return Err(Error::failed("rows came after the last")),
            }
        }
        Ok(())
    }

    /// Writes some of the sorted rows, and returns whether all files are closed.
    pub fn drain(&mut self, staging: &Staging, supervisor: &Handle<dyn Supervisor>) -> Result<bool, Error> {
        let mut merge = match std::mem::replace(&mut self.phase, Phase::Staged) {
            Phase::Writing => return self.finish(supervisor),
            Phase::Sorting(sorter) => sorter.finish()?,
            Phase::Merging(merge) => merge,
            Phase::Staged => return Ok(true),
        };
        let (files, mut values, mut bytes) = (self.rolling.files.len(), Vec::new(), 0);
        while bytes < STEP_BYTES && self.rolling.files.len() == files {
            let Some(partition) = merge.next(&mut values)? else {
                drop(merge);
                return self.finish(supervisor);
            };
            self.rolling.write(staging, partition, &values)?;
            bytes += values.len();
        }
        self.phase = Phase::Merging(merge);
        Ok(false)
    }

    /// Closes the files, and reports the values that will not read back as they came.
    fn finish(&mut self, supervisor: &Handle<dyn Supervisor>) -> Result<bool, Error> {
        self.rolling.finish()?;
        for (column, count) in &self.rolling.outliers {
            supervisor.count("timestamps_out_of_range", *count)?;
            supervisor.warn(&format!(
                "`{column}` has {count} timestamps outside the years 1677 to 2262. As INT96, pyarrow and pandas misread \
                 them without `coerce_int96_timestamp_unit=\"us\"`, and Hive 4 shifts those before 1582: \
                 write all of the table with `timestamps = \"int64\"`, unless Hive 3 or older reads it"
            ))?;
        }
        for (column, count) in self.partitions.nulled() {
            supervisor.count("nulled_partition_values", count)?;
            supervisor.warn(&format!(
                "`{column}` is an empty string in {count} rows, which will read as NULL: Hive has one partition for both"
            ))?;
        }
        Ok(true)
    }
}
