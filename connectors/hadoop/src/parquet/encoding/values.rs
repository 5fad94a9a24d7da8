//! Encodes a column's values: as indices into a dictionary for as long as that pays, and otherwise as they are.
//!
//! Pages of indices wait until it is known whether the dictionary stays. If it does not, they are written with their
//! values after all. So no column has a dictionary without a repeat, and none has an empty one, on which Hive 3's
//! vectorized reader throws.

use std::ops::Range;

use parquet::basic::{Encoding, Type};
use parquet::errors::Result;
use parquet::schema::types::ColumnDescriptor;

use super::chunk::{Chunk, Contents};
use super::dictionary::{Dictionary, Plain, Prefixed};
use super::hybrid;
use crate::parquet::piece::{Values, float};

pub struct ValueEncoder {
    physical: Type,
    /// The bytes of a decimal.
    width: usize,
    is_in_list: bool,
    /// The dictionary, while values go into it.
    dictionary: Option<Dictionary>,
    waiting: Vec<Indexed>,
    /// The open page's indices into the dictionary, or its booleans.
    numbers: Vec<u32>,
    /// The open page's values, once there is no dictionary.
    plain: Vec<u8>,
}

/// A page that has ended, and whose values are in the dictionary.
struct Indexed {
    levels: Vec<u8>,
    indices: Vec<u32>,
    contents: Contents,
}

impl ValueEncoder {
    pub fn new(column: &ColumnDescriptor) -> Self {
        let physical = column.physical_type();
        Self {
            physical,
            width: column.type_length().max(0) as usize,
            is_in_list: column.max_rep_level() > 0,
            dictionary: (physical != Type::BOOLEAN).then(Dictionary::default),
            waiting: Vec::new(),
            numbers: Vec::new(),
            plain: Vec::new(),
        }
    }

    pub fn extend(&mut self, values: &Values, range: Range<usize>) {
        let words = || values.words(range.clone());
        let slices = || values.slices(range.clone());
        let unused = size_of::<i128>() - self.width;
        match self.physical {
            Type::BOOLEAN => self.numbers.extend(words().map(|word| u32::from(word != 0))),
            Type::INT32 => self.add(words().map(|word| (word as i32).to_le_bytes())),
            Type::INT64 | Type::DOUBLE => self.add(words().map(i64::to_le_bytes)),
            Type::INT96 => self.add(words().map(julian)),
            Type::FLOAT => self.add(words().map(|word| (float(word) as f32).to_le_bytes())),
            Type::BYTE_ARRAY => self.add(slices().map(Prefixed)),
            Type::FIXED_LEN_BYTE_ARRAY => self.add(slices().map(|decimal| &decimal[unused..])),
        }
    }

    fn add(&mut self, values: impl Iterator<Item = impl Plain>) {
        match &mut self.dictionary {
            Some(dictionary) => dictionary.look_up(values, &mut self.numbers),
            None => {
                for value in values {
                    value.write(&mut self.plain);
                }
            }
        }
    }

    /// Whether the page has to end, for the next one to go on without the dictionary.
    pub fn has_full_dictionary(&self) -> bool {
        self.dictionary.as_ref().is_some_and(Dictionary::is_full)
    }

    /// Ends the open page, which has these encoded `levels`. By the last page, `chunk` has them all.
    pub fn end_page(
        &mut self,
        mut levels: Vec<u8>,
        contents: Contents,
        is_last: bool,
        chunk: &mut Chunk,
    ) -> Result<()> {
        if let Some(dictionary) = self.dictionary.take() {
            let indices = std::mem::replace(&mut self.numbers, Vec::with_capacity(contents.values));
            self.waiting.push(Indexed {
                levels,
                indices,
                contents,
            });
            return self.settle(dictionary, is_last, chunk);
        }
        if self.physical == Type::BOOLEAN {
            hybrid::pack(&self.numbers, 1, &mut levels);
            self.numbers.clear();
        } else {
            levels.append(&mut self.plain);
        }
        chunk.push(&levels, Encoding::PLAIN, contents)
    }

    /// Writes the waiting pages if their encoding is certain, and keeps the dictionary if it takes more values.
    fn settle(&mut self, dictionary: Dictionary, is_last: bool, chunk: &mut Chunk) -> Result<()> {
        let is_closed = is_last || dictionary.is_full();
        // Hive 3's vectorized reader throws on a list that has plain pages after its pages of indices.
        let is_sure_to_stay = dictionary.has_repeats() && (is_last || !self.is_in_list);
        if is_sure_to_stay {
            self.write_indices(&dictionary, chunk)?;
        }
        if !is_closed {
            self.dictionary = Some(dictionary);
            Ok(())
        } else if is_sure_to_stay {
            chunk.set_dictionary(dictionary.plain(), dictionary.len())
        } else {
            self.write_values(&dictionary, chunk)
        }
    }

    fn write_indices(&mut self, dictionary: &Dictionary, chunk: &mut Chunk) -> Result<()> {
        let width = hybrid::width(dictionary.len().saturating_sub(1));
        for page in self.waiting.drain(..) {
            let mut bytes = page.levels;
            bytes.push(width as u8);
            hybrid::encode(&page.indices, width, &mut bytes);
            chunk.push(&bytes, Encoding::RLE_DICTIONARY, page.contents)?;
        }
        Ok(())
    }

    fn write_values(&mut self, dictionary: &Dictionary, chunk: &mut Chunk) -> Result<()> {
        for page in self.waiting.drain(..) {
            let mut bytes = page.levels;
            for index in page.indices {
                bytes.extend_from_slice(dictionary.value(index));
            }
            chunk.push(&bytes, Encoding::PLAIN, page.contents)?;
        }
        Ok(())
    }
}

/// An instant as INT96: nanoseconds within the day, and then the Julian day.
fn julian(micros: i64) -> [u8; 12] {
    const DAY: i64 = 86_400_000_000;
    const JULIAN_DAY_OF_1970: i64 = 2_440_588;
    let nanos = micros.rem_euclid(DAY) * 1000;
    let day = (micros.div_euclid(DAY) + JULIAN_DAY_OF_1970) as u32;
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&nanos.to_le_bytes());
    bytes[8..].copy_from_slice(&day.to_le_bytes());
    bytes
}
