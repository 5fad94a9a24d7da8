//! Merges runs into one. Of each it holds only the next key, since rows may be large.

use std::io::{self, Read, Write};

use unmoor_records::Error;

use super::record::{self, HEADER_BYTES, Header, Order, Rank, Run};

/// How much is written between two looks at whether the job is cancelled.
const CHECK_BYTES: usize = 1 << 20;

pub struct Merge {
    order: Order,
    cursors: Vec<Cursor>,
    /// The cursors that have rows left, with the one whose row is next at the end.
    queue: Vec<usize>,
}

/// A run that has been read up to the values of its next row.
struct Cursor {
    run: Run,
    partition: u32,
    key: Vec<u8>,
    value_bytes: usize,
}

impl Cursor {
    fn rank(&self) -> Rank<'_> {
        (self.partition, &self.key)
    }
}

fn read_into(buffer: &mut Vec<u8>, run: &mut Run, length: usize) -> io::Result<()> {
    buffer.resize(length, 0);
    run.read_exact(buffer)
}

impl Merge {
    /// Starts merging `runs`. Of rows that compare equal, those of an earlier run come first.
    pub fn new(runs: Vec<Run>, order: Order) -> io::Result<Self> {
        let cursors = runs
            .into_iter()
            .map(|run| Cursor {
                run,
                partition: 0,
                key: Vec::new(),
                value_bytes: 0,
            })
            .collect();
        let mut merge = Self {
            order,
            cursors,
            queue: Vec::new(),
        };
        for at in 0..merge.cursors.len() {
            merge.advance(at)?;
        }
        Ok(merge)
    }

    /// Passes each packed row to `use_row`, in order. Now and then it gives `go_on` the number of rows since the last time, and has `explain` word a failure to read.
    pub fn drain(
        mut self,
        go_on: &dyn Fn(u64) -> Result<(), Error>,
        explain: &dyn Fn(io::Error) -> Error,
        mut use_row: impl FnMut(Rank<'_>, &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut values = Vec::new();
        let mut unchecked_bytes = 0;
        let mut unchecked_rows = 0;
        let mut last_partition = None;
        while let Some((partition, used)) = self
            .take(&mut values, |rank, row| Ok((rank.0, use_row(rank, row))))
            .map_err(explain)?
        {
            used?;
            unchecked_bytes += values.len() + HEADER_BYTES;
            unchecked_rows += 1;
            // Each partition costs a file, however small it is.
            let is_new_partition = last_partition.replace(partition) != Some(partition);
            if is_new_partition || unchecked_bytes >= CHECK_BYTES {
                go_on(std::mem::take(&mut unchecked_rows))?;
                unchecked_bytes = 0;
            }
        }
        go_on(unchecked_rows)
    }

    pub(super) fn write_to(mut self, out: &mut impl Write) -> io::Result<()> {
        let mut values = Vec::new();
        while self
            .take(&mut values, |rank, values| record::write(out, rank, values))?
            .is_some()
        {}
        Ok(())
    }

    /// Passes the next row to `use_it`.
    pub(super) fn take<T>(
        &mut self,
        values: &mut Vec<u8>,
        use_it: impl FnOnce(Rank<'_>, &[u8]) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        let Some(at) = self.queue.pop() else { return Ok(None) };
        let cursor = &mut self.cursors[at];
        read_into(values, &mut cursor.run, cursor.value_bytes)?;
        let used = use_it(cursor.rank(), values)?;
        self.advance(at)?;
        Ok(Some(used))
    }

    /// Reads a cursor's next key, if it has one, and queues it.
    fn advance(&mut self, at: usize) -> io::Result<()> {
        let cursor = &mut self.cursors[at];
        if cursor.run.fill_buf()?.is_empty() {
            return Ok(());
        }
        let mut header = [0; HEADER_BYTES];
        cursor.run.read_exact(&mut header)?;
        let Header {
            partition,
            key_bytes,
            value_bytes,
        } = Header::of(&header);
        cursor.partition = partition;
        cursor.value_bytes = value_bytes;
        read_into(&mut cursor.key, &mut cursor.run, key_bytes)?;

        let rank = self.cursors[at].rank();
        let is_later = |&other: &usize| {
            self.order
                .compare(self.cursors[other].rank(), rank)
                .then(other.cmp(&at))
                .is_gt()
        };
        self.queue.insert(self.queue.partition_point(is_later), at);
        Ok(())
    }
}
