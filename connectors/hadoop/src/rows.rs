//! One stream of rows on its way to files.

use arrow_array::RecordBatch;
use unmoor_records::Error;

use crate::cluster::Cluster;
use crate::commit::NewFiles;
use crate::layout::Layout;
use crate::pack::Packer;
use crate::parquet::Slice;
use crate::partition::Partitions;
use crate::rolling::{Rolling, Written};
use crate::settings::Settings;
use crate::sort::{self, KeyType, Merge, Order, Sorter};

/// How much one step of staging writes, between which a job can be cancelled.
pub const STEP_BYTES: usize = 1 << 20;

pub struct Rows {
    pub layout: Layout,
    pub partitions: Partitions,
    pub order: Order,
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
    /// It is one of `at_once` streams in this process, which share the memory.
    pub fn new(layout: Layout, settings: &Settings, cluster: &Cluster, at_once: u32) -> Result<Self, Error> {
        let (data, keys) = (&layout.shape.data, &layout.shape.keys);
        let key_type = KeyType::new(layout.sort.iter().map(|&at| data[at].kind.clone()).collect());
        let order = Order((!layout.sort.is_empty()).then(|| cluster.comparator(&key_type)).transpose()?);
        let phase = match layout.needs_sorting() {
            true => Phase::Sorting(Sorter::new(order.0.clone(), settings.sort_buffer_bytes, at_once as usize)),
            false => Phase::Writing,
        };
        let partitions =
            Partitions::new(keys.clone(), settings.max_partitions, settings.replace.scope(keys, &settings.options)?);
        Ok(Self { partitions, order, rolling: Rolling::new(data.clone(), settings, at_once), key_type, layout, phase })
    }

    /// The batch has some rows.
    pub fn push(&mut self, batch: &RecordBatch, to: &NewFiles) -> Result<(), Error> {
        let batch = &self.layout.with_constants(batch)?;
        let (partitions, arrays) =
            (self.partitions.assign(&self.layout.keys(batch), batch.num_rows())?, self.layout.data(batch));
        match &mut self.phase {
            Phase::Writing => {
                self.rolling.write_all(to, Slice { arrays: &arrays.collect::<Vec<_>>(), rows: 0..batch.num_rows() })
            }
            Phase::Sorting(sorter) => {
                let keys = self.key_type.encode(&self.layout.sorted(batch), batch.num_rows());
                let (packer, mut values) = (Packer::new(arrays), Vec::new());
                for (row, &partition) in partitions.iter().enumerate() {
                    values.clear();
                    packer.pack(row, &mut values);
                    sorter.push(partition, keys.value(row), &values)?;
                }
                Ok(())
            }
            Phase::Merging(_) | Phase::Staged => Err(Error::failed("rows came after the last")),
        }
    }

    /// Ends the stream, and takes out its rows in order, unless they have gone to `rolling` as they came.
    pub fn take_sorted(&mut self) -> Result<Option<Merge>, Error> {
        match std::mem::replace(&mut self.phase, Phase::Staged) {
            Phase::Sorting(sorter) => sorter.finish().map(Some),
            Phase::Merging(merge) => Ok(Some(merge)),
            Phase::Writing | Phase::Staged => Ok(None),
        }
    }

    /// Writes some of the sorted rows, and returns the files once all are closed.
    pub fn drain(&mut self, to: &NewFiles) -> Result<Option<Written>, Error> {
        let Some(mut merge) = self.take_sorted()? else { return self.rolling.finish().map(Some) };
        let (mut values, mut bytes, mut first) = (Vec::new(), 0, None);
        while let Some(partition) = merge.next(&mut values).map_err(sort::failed)? {
            self.rolling.write(to, partition, &values)?;
            bytes += values.len();
            if bytes >= STEP_BYTES || *first.get_or_insert(partition) != partition {
                self.phase = Phase::Merging(merge);
                break;
            }
        }
        Ok(None)
    }
}
