//! The distinct values of a column, kept just as its dictionary page has them.

use std::hash::Hash;
use std::hint::black_box;

const MAX_BYTES: usize = 1 << 20;

/// The slots for so many values, and for a few more, take 2 MiB.
const MAX_VALUES: usize = 120_000;

/// So many values are looked up together. Their slots stay in the first cache meanwhile.
const BATCH: usize = 128;

#[derive(Default)]
pub struct Dictionary {
    /// The values in the plain encoding, in the order in which they first came.
    plain: Vec<u8>,
    /// Each value's hash and its start in `plain`, by its index.
    hashes: Vec<u32>,
    starts: Vec<u32>,
    /// How many values have been looked up.
    searches: usize,
    /// A hash table that is at most half full. A value is in the first free slot from that of its hash on.
    slots: Vec<Slot>,
    hasher: ahash::RandomState,
}

#[derive(Clone, Copy)]
struct Slot {
    index: u32,
    /// Where the value is in `plain`.
    start: u32,
}

const FREE: Slot = Slot {
    index: u32::MAX,
    start: 0,
};

/// A value that has a plain encoding. Equal values are equal bit for bit, so each NaN and each zero stays what it is.
pub trait Plain: Copy + Hash {
    fn write(self, out: &mut Vec<u8>);

    fn is_start_of(self, plain: &[u8]) -> bool;
}

/// A string or a binary value, which is written behind its length.
#[derive(Clone, Copy, Hash)]
pub struct Prefixed<'a>(pub &'a [u8]);

impl Dictionary {
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn is_full(&self) -> bool {
        self.plain.len() >= MAX_BYTES || self.len() >= MAX_VALUES
    }

    pub fn has_repeats(&self) -> bool {
        self.searches > self.len()
    }

    pub fn plain(&self) -> &[u8] {
        &self.plain
    }

    /// One value, in the plain encoding.
    pub fn value(&self, index: u32) -> &[u8] {
        let start = self.starts[index as usize] as usize;
        let next = self.starts.get(index as usize + 1);
        &self.plain[start..next.map_or(self.plain.len(), |&next| next as usize)]
    }

    /// Appends the index of each of the `values` to `indices`, and takes in those that are new.
    pub fn look_up(&mut self, mut values: impl Iterator<Item = impl Plain>, indices: &mut Vec<u32>) {
        let mut batch = Vec::with_capacity(BATCH);
        loop {
            let hashed = |value| (value, self.hasher.hash_one(value) as u32);
            batch.extend(values.by_ref().take(BATCH).map(hashed));
            if batch.is_empty() {
                return;
            }
            self.searches += batch.len();
            self.make_room(batch.len());
            self.fetch(batch.iter().map(|&(_, hash)| hash));
            indices.extend(batch.drain(..).map(|(value, hash)| self.index(value, hash)));
        }
    }

    /// Brings what a search for these `hashes` will read into the cache. A large dictionary is not there, and a loop
    /// that does not branch on what it reads waits for many such reads at once.
    fn fetch(&self, hashes: impl Iterator<Item = u32>) {
        let mask = self.slots.len() - 1;
        let first_byte = |hash: u32| self.plain.get(self.slots[hash as usize & mask].start as usize);
        black_box(hashes.filter_map(first_byte).fold(0, |all, byte| all | byte));
    }

    #[inline(always)]
    fn index(&mut self, value: impl Plain, hash: u32) -> u32 {
        let mask = self.slots.len() - 1;
        let mut at = hash as usize & mask;
        while let Slot { index, start } = self.slots[at]
            && index != FREE.index
        {
            if value.is_start_of(&self.plain[start as usize..]) {
                return index;
            }
            at = (at + 1) & mask;
        }
        let index = self.len() as u32;
        let start = self.plain.len() as u32;
        self.slots[at] = Slot { index, start };
        self.hashes.push(hash);
        self.starts.push(start);
        value.write(&mut self.plain);
        index
    }

    /// Sees to it that the table can take so many `more` values.
    fn make_room(&mut self, more: usize) {
        let needed = 2 * (self.len() + more);
        if needed <= self.slots.len() {
            return;
        }
        self.slots = vec![FREE; needed.next_power_of_two()];
        let mask = self.slots.len() - 1;
        for (index, (&hash, &start)) in (0..).zip(self.hashes.iter().zip(&self.starts)) {
            let mut at = hash as usize & mask;
            while self.slots[at].index != FREE.index {
                at = (at + 1) & mask;
            }
            self.slots[at] = Slot { index, start };
        }
    }
}

impl<const N: usize> Plain for [u8; N] {
    fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self);
    }

    fn is_start_of(self, plain: &[u8]) -> bool {
        plain.first_chunk() == Some(&self)
    }
}

/// A value of the length that all in its column have.
impl Plain for &[u8] {
    fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn is_start_of(self, plain: &[u8]) -> bool {
        plain.starts_with(self)
    }
}

impl Prefixed<'_> {
    fn prefix(self) -> [u8; 4] {
        (self.0.len() as u32).to_le_bytes()
    }
}

impl Plain for Prefixed<'_> {
    #[inline]
    fn write(self, out: &mut Vec<u8>) {
        self.prefix().write(out);
        self.0.write(out);
    }

    #[inline]
    fn is_start_of(self, plain: &[u8]) -> bool {
        self.prefix().is_start_of(plain) && self.0.is_start_of(&plain[4..])
    }
}
