//! The submissions that have ended.

use std::collections::VecDeque;

/// The results that are kept may have this much JSON in all.
const MAX_BYTES: usize = 128 << 20;

/// One job file, and what its jobs have come to so far. It has none of the request's secrets.
pub struct Record {
    pub id: String,
    /// Tells a repeat from another request under the same id.
    pub digest: u64,
    pub path: Option<String>,
    /// Each job's result, as JSON.
    pub results: Vec<String>,
    pub rows: u64,
    /// Whether no job has failed.
    pub is_ok: bool,
}

pub struct History {
    /// The oldest first.
    records: VecDeque<Record>,
    max_records: usize,
    bytes: usize,
}

impl Record {
    fn bytes(&self) -> usize {
        self.results.iter().map(String::len).sum()
    }
}

impl History {
    pub fn new(max_records: usize) -> Self {
        Self {
            records: VecDeque::new(),
            max_records,
            bytes: 0,
        }
    }

    pub fn add(&mut self, record: Record) {
        self.bytes += record.bytes();
        self.records.push_back(record);
        // The newest stays however large it is, since its client has yet to see it.
        while self.records.len() > self.max_records || (self.bytes > MAX_BYTES && self.records.len() > 1) {
            self.forget_oldest();
        }
    }

    pub fn get(&self, id: &str) -> Option<&Record> {
        self.records.iter().rev().find(|record| record.id == id)
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.iter()
    }

    fn forget_oldest(&mut self) {
        let Some(oldest) = self.records.pop_front() else { return };
        self.bytes -= oldest.bytes();
    }
}
