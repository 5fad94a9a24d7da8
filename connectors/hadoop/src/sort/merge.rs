//! Merges runs into one.

use arrow_array::RecordBatch;
use arrow_select::interleave::interleave_record_batch;
use unmoor_records::Error;

use super::{Keys, Order, Run};

struct Cursor {
    run: Run,
    batch: RecordBatch,
    keys: Keys,
    row: usize,
}

struct Merge {
    order: Order,
    cursors: Vec<Cursor>,
    /// The cursors that have rows left, with the one whose row is next at the end.
    queue: Vec<usize>,
}

/// Of rows that compare equal, those of an earlier run come first.
pub(super) fn merge(runs: Vec<Run>, order: Order) -> Result<Run, Error> {
    let mut merge = Merge { order, cursors: Vec::new(), queue: Vec::new() };
    for mut run in runs {
        if let Some(batch) = run.next().transpose()? {
            merge.cursors.push(Cursor { run, keys: Keys::of(&batch), batch, row: 0 });
            merge.enqueue(merge.cursors.len() - 1);
        }
    }
    Ok(Box::new(std::iter::from_fn(move || merge.next_batch().transpose())))
}

impl Merge {
    fn enqueue(&mut self, cursor: usize) {
        let row = |at: usize| (&self.cursors[at].keys, self.cursors[at].row);
        let place = self
            .queue
            .partition_point(|&other| self.order.compare(row(other), row(cursor)).then(other.cmp(&cursor)).is_gt());
        self.queue.insert(place, cursor);
    }

    /// The rows up to where some cursor needs its next batch.
    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Error> {
        const MAX_ROWS: usize = 8192;
        let (mut picked, mut emptied) = (Vec::new(), None);
        while emptied.is_none()
            && picked.len() < MAX_ROWS
            && let Some(at) = self.queue.pop()
        {
            let cursor = &mut self.cursors[at];
            picked.push((at, cursor.row));
            cursor.row += 1;
            if cursor.row < cursor.batch.num_rows() { self.enqueue(at) } else { emptied = Some(at) }
        }
        if picked.is_empty() {
            return Ok(None);
        }
        let merged =
            interleave_record_batch(&self.cursors.iter().map(|cursor| &cursor.batch).collect::<Vec<_>>(), &picked)?;
        if let Some(at) = emptied
            && let Some(batch) = self.cursors[at].run.next().transpose()?
        {
            let cursor = &mut self.cursors[at];
            (cursor.keys, cursor.batch, cursor.row) = (Keys::of(&batch), batch, 0);
            self.enqueue(at);
        }
        Ok(Some(merged))
    }
}
