//! Groups rows by partition and orders them within each, in bounded memory.
//!
//! With every partition's rows together, one file is open at a time however many there are.

mod keys;
mod merge;

use std::cmp::Ordering;
use std::io::{BufReader, BufWriter, Seek};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch, UInt32Array};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_select::interleave::interleave_record_batch;
pub use keys::KeyType;
use unmoor_hadoop_services::Comparator;
use unmoor_records::Error;
use unmoor_spi::Handle;

/// Each run holds a descriptor and a batch while it is merged.
const MAX_RUNS: usize = 64;

/// Batches in order. Their columns are the partition's number, the key, and then the data.
pub type Run = Box<dyn Iterator<Item = Result<RecordBatch, Error>> + Send + Sync>;

/// `None` keeps each partition's rows in the order in which they came.
#[derive(Clone)]
struct Order(Option<Handle<dyn Comparator>>);

/// The two columns of a batch that its order depends on.
struct Keys(UInt32Array, BinaryArray);

pub struct Sorter {
    order: Order,
    budget: usize,
    held: Vec<RecordBatch>,
    held_bytes: usize,
    spilled: Vec<Run>,
}

impl Keys {
    fn of(batch: &RecordBatch) -> Self {
        Self(batch.column(0).as_primitive::<UInt32Type>().clone(), batch.column(1).as_binary().clone())
    }
}

impl Order {
    fn compare(&self, (a, row_a): (&Keys, usize), (b, row_b): (&Keys, usize)) -> Ordering {
        a.0.value(row_a).cmp(&b.0.value(row_b)).then_with(|| match &self.0 {
            // A sort cannot stop halfway, so a comparator's failure goes on as this call's panic.
            Some(comparator) => {
                comparator.compare(a.1.value(row_a), b.1.value(row_b)).expect("the comparator works").cmp(&0)
            }
            None => Ordering::Equal,
        })
    }
}

impl Sorter {
    pub fn new(comparator: Option<Handle<dyn Comparator>>, budget: usize) -> Self {
        Self { order: Order(comparator), budget, held: Vec::new(), held_bytes: 0, spilled: Vec::new() }
    }

    pub fn push(&mut self, partitions: UInt32Array, keys: BinaryArray, data: Vec<ArrayRef>) -> Result<(), Error> {
        let arrays = [Arc::new(partitions) as ArrayRef, Arc::new(keys)].into_iter().chain(data);
        let batch = RecordBatch::try_from_iter_with_nullable(arrays.map(|array| ("", array, true)))?;
        // The sort itself takes a position for each row, and half as much again.
        self.held_bytes += batch.get_array_memory_size() + batch.num_rows() * 24;
        self.held.push(batch);
        if self.held_bytes >= self.budget {
            let run = self.sort_held();
            self.spilled.push(spill(run)?);
        }
        if self.spilled.len() == MAX_RUNS {
            self.spilled = vec![spill(merge::merge(std::mem::take(&mut self.spilled), self.order.clone())?)?];
        }
        Ok(())
    }

    /// Every row, in order. Rows that compare equal stay as they came.
    pub fn finish(mut self) -> Result<Run, Error> {
        let last = self.sort_held();
        if self.spilled.is_empty() {
            return Ok(last);
        }
        self.spilled.push(last);
        merge::merge(self.spilled, self.order)
    }

    fn sort_held(&mut self) -> Run {
        let (batches, bytes) = (std::mem::take(&mut self.held), std::mem::take(&mut self.held_bytes));
        let keys: Vec<_> = batches.iter().map(Keys::of).collect();
        let mut rows: Vec<_> = batches
            .iter()
            .enumerate()
            .flat_map(|(at, batch)| (0..batch.num_rows()).map(move |row| (at, row)))
            .collect();
        rows.sort_by(|a, b| self.order.compare((&keys[a.0], a.1), (&keys[b.0], b.1)));
        // Small enough for a batch of every run to fit in the budget together.
        let step = (rows.len() * (self.budget / MAX_RUNS).max(64 << 10) / bytes.max(1)).max(1);
        Box::new((0..rows.len()).step_by(step).map(move |start| {
            Ok(interleave_record_batch(
                &batches.iter().collect::<Vec<_>>(),
                &rows[start..rows.len().min(start + step)],
            )?)
        }))
    }
}

/// Moves a run to a temporary file that has no name, so that not even a kill leaves it behind.
fn spill(mut run: Run) -> Result<Run, Error> {
    let Some(first) = run.next().transpose()? else { return Ok(run) };
    let failed = |error: &dyn std::fmt::Display| {
        Error::failed(format!("cannot sort in {}: {error}", std::env::temp_dir().display()))
    };
    let mut file = tempfile::tempfile().map_err(|error| failed(&error))?;
    let mut writer = StreamWriter::try_new(BufWriter::new(&file), &first.schema())?;
    for batch in [Ok(first)].into_iter().chain(run) {
        writer.write(&batch?).map_err(|error| failed(&error))?;
    }
    writer
        .into_inner()
        .and_then(|buffer| Ok(buffer.into_inner().map_err(|error| error.into_error())?))
        .map_err(|error| failed(&error))?;
    file.rewind().map_err(|error| failed(&error))?;
    Ok(Box::new(StreamReader::try_new(BufReader::new(file), None)?.map(|batch| Ok(batch?))))
}

#[cfg(test)]
mod tests {
    use arrow_array::types::Int64Type;
    use arrow_array::{Float64Array, Int64Array, StringArray};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use unmoor_columns::HiveType;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_is_a_stable_sort_however_often_it_spills(
            rows in prop::collection::vec((0..3u32, prop::option::of("[ab]{0,2}"), prop::option::of(-2..3i8)), 0..400),
            batch in 1..40usize,
            budget in prop::sample::select(vec![1, 4096, 1 << 30]),
        ) {
            let key_type = KeyType::new(vec![HiveType::String, HiveType::Double]);
            let mut sorter = Sorter::new(Some(Handle::new(key_type.clone())), budget);
            let mut numbered: Vec<_> = rows.into_iter().zip(0i64..).collect();
            for chunk in numbered.chunks(batch) {
                let texts = Arc::new(StringArray::from_iter(chunk.iter().map(|(row, _)| row.1.as_deref())));
                let numbers = Arc::new(Float64Array::from_iter(chunk.iter().map(|(row, _)| row.2.map(f64::from))));
                let ids = Arc::new(Int64Array::from_iter_values(chunk.iter().map(|(_, id)| *id)));
                sorter.push(chunk.iter().map(|(row, _)| row.0).collect(), key_type.encode(&[texts, numbers], chunk.len()), vec![ids]).unwrap();
            }
            let sorted = sorter.finish().unwrap().flat_map(|batch| batch.unwrap().column(2).as_primitive::<Int64Type>().values().to_vec());
            numbered.sort();
            prop_assert_eq!(sorted.collect::<Vec<_>>(), numbered.into_iter().map(|(_, id)| id).collect::<Vec<_>>());
        }
    }
}
