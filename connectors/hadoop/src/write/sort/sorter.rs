//! Sorts as many rows as fit in its budget, and spills each such run to a file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek};
use std::ops::Range;

use unmoor_hadoop_services::Comparator;
use unmoor_records::Error;
use unmoor_spi::Handle;

use super::merge::Merge;
use super::record::{self, HEADER_BYTES, Header, Order, Rank, Run};

/// The most runs of all of a job's sorters together. Each sorter's share stays within `RUNS`. A run holds a descriptor,
/// a buffer and a key while it is merged.
const ALL_RUNS: usize = 256;
const RUNS: (usize, usize) = (8, 64);
const MAX_KEY_BYTES: usize = 32 << 20;
const BUFFER_BYTES: usize = 64 << 10;

pub struct Sorter {
    order: Order,
    budget: usize,
    records: Vec<u8>,
    /// Each record's partition, and where it starts.
    held: Vec<(u32, u32)>,
    longest_key: usize,
    spilled: Vec<Spilled>,
    max_runs: usize,
}

struct Spilled {
    run: Run,
    longest_key: usize,
    /// How often the run's first rows have been merged. No later run has more merges.
    merges: u32,
}

impl Sorter {
    /// One of `at_once` sorters that share `budget`. That is at most 1 GiB, so a record starts within 32 bits.
    pub fn new(comparator: Option<Handle<dyn Comparator>>, budget: usize, at_once: usize) -> Self {
        let budget = budget / at_once;
        let max_runs = (ALL_RUNS / at_once).clamp(RUNS.0, RUNS.1);
        let (records, held, spilled) = Default::default();
        Self {
            order: Order(comparator),
            budget,
            records,
            held,
            longest_key: 0,
            spilled,
            max_runs,
        }
    }

    /// Takes a packed row.
    pub fn push(&mut self, partition: u32, key: &[u8], values: &[u8]) -> Result<(), Error> {
        self.held.push((partition, self.records.len() as u32));
        record::write(&mut self.records, (partition, key), values).map_err(Error::failed)?;
        self.longest_key = self.longest_key.max(key.len());
        // The sort itself takes as much again as the positions.
        if self.records.len() + 2 * size_of_val(&*self.held) >= self.budget {
            self.spill_held().map_err(record::failed)?;
        }
        Ok(())
    }

    /// Every row, in order. Rows that compare equal stay as they came.
    pub fn finish(mut self) -> Result<Merge, Error> {
        let last: Run = Box::new(self.sort_held());
        let runs = self.spilled.into_iter().map(|spilled| spilled.run).chain([last]);
        Merge::new(runs.collect(), self.order).map_err(record::failed)
    }

    fn spill_held(&mut self) -> io::Result<()> {
        let mut sorted = self.sort_held();
        let run = spill(|file| io::copy(&mut sorted, file).map(drop))?;
        drop(sorted);
        self.spilled.push(Spilled {
            run,
            longest_key: std::mem::take(&mut self.longest_key),
            merges: 0,
        });
        let key_bytes: usize = self.spilled.iter().map(|spilled| spilled.longest_key).sum();
        match &self.spilled[..] {
            [_, _, _, ..] if key_bytes > MAX_KEY_BYTES => self.merge_from(0),
            // The short runs only, so that a long job does not copy its first rows again and again.
            all @ [.., last_but_one, _] if all.len() >= self.max_runs => {
                self.merge_from(all.partition_point(|spilled| spilled.merges > last_but_one.merges))
            }
            _ => Ok(()),
        }
    }

    fn merge_from(&mut self, first: usize) -> io::Result<()> {
        let merges = self.spilled[first].merges + 1;
        let longest_key = self.spilled[first..]
            .iter()
            .map(|spilled| spilled.longest_key)
            .max()
            .unwrap_or(0);
        let merge = Merge::new(
            self.spilled.drain(first..).map(|spilled| spilled.run).collect(),
            self.order.clone(),
        )?;
        self.spilled.push(Spilled {
            run: spill(|file| merge.write_to(file))?,
            longest_key,
            merges,
        });
        Ok(())
    }

    fn sort_held(&mut self) -> Sorted {
        let records = std::mem::take(&mut self.records);
        let mut held = std::mem::take(&mut self.held);
        let rank = |&(partition, start): &(u32, u32)| -> Rank<'_> {
            let record = &records[start as usize..];
            (partition, &record[HEADER_BYTES..][..Header::of(record).key_bytes])
        };
        held.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| self.order.compare(rank(a), rank(b))));
        Sorted {
            records,
            rest: held.into_iter(),
            unread: 0..0,
        }
    }
}

/// Moves a run to a temporary file that has no name, so that not even a kill leaves it behind.
fn spill(write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<Run> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile()?);
    write(&mut out)?;
    let mut file = out.into_inner()?;
    file.rewind()?;
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, file)))
}

/// The run that is in memory.
struct Sorted {
    records: Vec<u8>,
    rest: std::vec::IntoIter<(u32, u32)>,
    /// The bytes of the record at hand that are still to be read.
    unread: Range<usize>,
}

impl BufRead for Sorted {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty()
            && let Some((_, start)) = self.rest.next()
        {
            let start = start as usize;
            let header = Header::of(&self.records[start..]);
            self.unread = start..start + HEADER_BYTES + header.key_bytes + header.value_bytes;
        }
        Ok(&self.records[self.unread.clone()])
    }

    fn consume(&mut self, length: usize) {
        self.unread.start += length;
    }
}

impl Read for Sorted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Float64Array, StringArray};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use unmoor_records::ColumnType;

    use super::*;
    use crate::write::sort::KeyType;

    proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn it_is_a_stable_sort_however_often_it_spills(
        rows in prop::collection::vec((0..3u32, prop::option::of("[ab]{0,2}"), prop::option::of(-2..3i8)), 0..400),
        budget in prop::sample::select(vec![1, 4096, 1 << 30]),
        at_once in prop::sample::select(vec![1, 32]),
    ) {
        let key_type = KeyType::new(vec![ColumnType::String, ColumnType::Double]);
        let mut sorter = Sorter::new(Some(Handle::new(key_type.clone())), budget, at_once);
        let texts = Arc::new(StringArray::from_iter(rows.iter().map(|row| row.1.as_deref())));
        let numbers = Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.2.map(f64::from))));
        let keys = key_type.encode(&[texts, numbers], rows.len());
        let mut numbered: Vec<_> = rows.into_iter().zip(0usize..).collect();
        for (row, id) in &numbered {
            sorter.push(row.0, keys.value(*id), id.to_string().as_bytes()).unwrap();
        }
        let mut merge = sorter.finish().unwrap();
        let mut values = Vec::new();
        numbered.sort();
        for (row, id) in numbered {
            let partition = merge.take(&mut values, |(partition, _), _| Ok(partition)).unwrap();
            prop_assert_eq!((partition, &values), (Some(row.0), &id.to_string().into_bytes()));
        }
        prop_assert_eq!(merge.take(&mut values, |_, _| Ok(())).unwrap(), None);
    }
    }
}
