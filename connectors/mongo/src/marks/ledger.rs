//! What one reader has brought, in the order of the documents' values. Most of it waits in a temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use unmoor_records::Error;

use super::key::Key;

/// So many lines are sorted in memory, and then filed as one run.
const RUN_LINES: usize = 1 << 17;

/// The memory in which all runs of a merge are read ahead.
const MERGE_BYTES: usize = 4 << 20;
const MIN_LINES_IN_A_READ: usize = 64;

const LINE_BYTES: usize = size_of::<i128>() + Key::BYTES + size_of::<i32>();
const RUN_BYTES: u64 = (RUN_LINES * LINE_BYTES) as u64;

/// No hash has this value, since they are remainders of a division by its negative.
const NO_HASH: i32 = i32::MIN;

/// One document.
#[derive(Clone, Copy)]
pub struct Line {
    pub point: i128,
    pub key: Key,
    pub hash: Option<i32>,
}

#[derive(Default)]
pub struct Ledger {
    unfiled: Vec<Line>,
    file: Option<File>,
    /// How many runs the file has, one after another.
    runs: u64,
}

/// The lines of several ledgers, by rising points.
pub struct Merge<'a> {
    runs: Vec<Run<'a>>,
    /// The next point of each run that has lines left, and that run's position.
    next: BinaryHeap<Reverse<(i128, usize)>>,
    bytes_in_a_read: u64,
}

struct Run<'a> {
    /// Its next lines, the last first.
    at_hand: Vec<Line>,
    rest: Option<(&'a File, Range<u64>)>,
}

impl Ledger {
    pub fn enter(&mut self, line: Line) -> io::Result<()> {
        self.unfiled.push(line);
        if self.unfiled.len() < RUN_LINES {
            return Ok(());
        }
        self.unfiled.sort_unstable_by_key(|line| line.point);
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        for lines in self.unfiled.chunks(4096) {
            let bytes: Vec<_> = lines.iter().map(|line| line.to_bytes()).collect();
            file.write_all(bytes.as_flattened())?;
        }
        self.unfiled.clear();
        self.runs += 1;
        Ok(())
    }
}

impl<'a> Merge<'a> {
    pub fn of(ledgers: impl Iterator<Item = &'a mut Ledger>) -> io::Result<Self> {
        let mut runs = Vec::new();
        for ledger in ledgers {
            let mut at_hand = std::mem::take(&mut ledger.unfiled);
            at_hand.sort_unstable_by_key(|line| Reverse(line.point));
            runs.push(Run { at_hand, rest: None });
            if let Some(file) = &ledger.file {
                runs.extend((0..ledger.runs).map(|run| Run {
                    at_hand: Vec::new(),
                    rest: Some((file, run * RUN_BYTES..(run + 1) * RUN_BYTES)),
                }));
            }
        }
        let lines_in_a_read = MERGE_BYTES / size_of::<Line>() / runs.len().max(1);
        let bytes_in_a_read = (lines_in_a_read.max(MIN_LINES_IN_A_READ) * LINE_BYTES) as u64;
        let mut next = BinaryHeap::new();
        for (at, run) in runs.iter_mut().enumerate() {
            next.extend(run.next_point(bytes_in_a_read)?.map(|point| Reverse((point, at))));
        }
        Ok(Self {
            runs,
            next,
            bytes_in_a_read,
        })
    }

    pub fn next_point(&self) -> Option<i128> {
        self.next.peek().map(|&Reverse((point, _))| point)
    }

    pub fn pop(&mut self) -> io::Result<Option<Line>> {
        let Some(mut lowest) = self.next.peek_mut() else {
            return Ok(None);
        };
        let Reverse((_, at)) = *lowest;
        let run = &mut self.runs[at];
        let line = run.at_hand.pop();
        match run.next_point(self.bytes_in_a_read)? {
            Some(point) => *lowest = Reverse((point, at)),
            None => _ = PeekMut::pop(lowest),
        }
        Ok(line)
    }
}

impl Run<'_> {
    fn next_point(&mut self, bytes_in_a_read: u64) -> io::Result<Option<i128>> {
        if self.at_hand.is_empty()
            && let Some((file, rest)) = &mut self.rest
        {
            let length = bytes_in_a_read.min(rest.end - rest.start);
            let mut bytes = vec![0; length as usize];
            file.read_exact_at(&mut bytes, rest.start)?;
            rest.start += length;
            self.at_hand
                .extend(bytes.as_chunks().0.iter().rev().map(Line::from_bytes));
        }
        Ok(self.at_hand.last().map(|line| line.point))
    }
}

impl Line {
    fn to_bytes(self) -> [u8; LINE_BYTES] {
        let mut bytes = [0; LINE_BYTES];
        bytes[..16].copy_from_slice(&self.point.to_le_bytes());
        bytes[16..32].copy_from_slice(&self.key.to_bytes());
        bytes[32..].copy_from_slice(&self.hash.unwrap_or(NO_HASH).to_le_bytes());
        bytes
    }

    fn from_bytes(bytes: &[u8; LINE_BYTES]) -> Self {
        let ([point, key], &[a, b, c, d]) = bytes.as_chunks() else {
            unreachable!("a line has two numbers of 16 bytes, and one of 4")
        };
        Self {
            point: i128::from_le_bytes(*point),
            key: Key::from_bytes(key),
            hash: Some(i32::from_le_bytes([a, b, c, d])).filter(|&hash| hash != NO_HASH),
        }
    }
}

pub fn cannot_keep(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::failed(format!("cannot keep the roster in {}: {error}", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_has_every_line_once_by_rising_points() {
        let count = 3 * RUN_LINES as u64;
        let line = |id: u64| Line {
            point: i128::from(id * 7919 % 100_003) - 50_000,
            key: Key { id, rank: !id },
            hash: (!id.is_multiple_of(5)).then_some(1000 - id as i32),
        };
        let mut ledgers: [Ledger; 3] = Default::default();
        for id in 0..count {
            ledgers[usize::from(id % 7 == 0)].enter(line(id)).unwrap();
        }
        let mut merge = Merge::of(ledgers.iter_mut()).unwrap();
        let mut lines: Vec<_> = std::iter::from_fn(|| merge.pop().unwrap()).collect();
        assert!(lines.is_sorted_by_key(|line| line.point));

        lines.sort_unstable_by_key(|line| line.key.id);
        let parts = |line: Line| (line.point, line.key, line.hash);
        assert!(lines.into_iter().map(parts).eq((0..count).map(line).map(parts)));
    }
}
