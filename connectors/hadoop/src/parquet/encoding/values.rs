//! The values of a column's open page: indices into a dictionary for as long as that pays, and then the values themselves.

use std::ops::Range;

use parquet::basic::{Encoding, Type};
use parquet::schema::types::ColumnDescriptor;

use super::dictionary::{Dictionary, Plain, Prefixed};
use super::hybrid;
use crate::parquet::piece::{Values, float};

const MAX_DICTIONARY_BYTES: usize = 1 << 20;

/// After so many values without a repeat, none is expected.
const DISTINCT_VALUES: usize = 4096;

pub struct PageValues {
    physical: Type,
    /// The bytes of a decimal.
    width: usize,
    /// The dictionary, while values go into it.
    dictionary: Option<Dictionary>,
    /// The dictionary that earlier pages refer to, once it takes no more values.
    closed: Option<DictionaryPage>,
    /// Indices into the dictionary, or booleans.
    numbers: Vec<u32>,
    plain: Vec<u8>,
    is_first_page: bool,
}

pub struct DictionaryPage {
    pub plain: Vec<u8>,
    pub count: usize,
}

impl PageValues {
    pub fn new(column: &ColumnDescriptor) -> Self {
        let physical = column.physical_type();
        Self {
            physical,
            width: column.type_length().max(0) as usize,
            dictionary: (physical != Type::BOOLEAN).then(Dictionary::default),
            closed: None,
            numbers: Vec::new(),
            plain: Vec::new(),
            is_first_page: true,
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

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.numbers) + self.plain.len()
    }

    /// Whether the page has to end, for the next one to go on without the dictionary.
    pub fn has_full_dictionary(&self) -> bool {
        let bytes = self.dictionary.as_ref().map(|dictionary| dictionary.plain.len());
        bytes >= Some(MAX_DICTIONARY_BYTES)
    }

    /// Moves the page's values to `out`, and says how they are encoded.
    pub fn end_page(&mut self, is_last: bool, out: &mut Vec<u8>) -> Encoding {
        let has_seen_enough = is_last || self.numbers.len() >= DISTINCT_VALUES || self.has_full_dictionary();
        let may_give_up = std::mem::take(&mut self.is_first_page) && has_seen_enough;
        // Without a repeat the dictionary is the page itself. This also leaves a column of NULLs without one, and Hive 3's
        // vectorized reader throws on a dictionary that is empty.
        let has_no_repeat = |dictionary: &mut Dictionary| may_give_up && dictionary.len() == self.numbers.len();
        if let Some(dictionary) = self.dictionary.take_if(has_no_repeat) {
            self.plain = dictionary.plain;
        }

        let encoding = match &self.dictionary {
            Some(dictionary) => {
                let width = hybrid::width(dictionary.len() - 1);
                out.push(width as u8);
                hybrid::encode(&self.numbers, width, out);
                Encoding::RLE_DICTIONARY
            }
            None if self.physical == Type::BOOLEAN => {
                hybrid::pack(&self.numbers, 1, out);
                Encoding::PLAIN
            }
            None => {
                out.append(&mut self.plain);
                Encoding::PLAIN
            }
        };
        self.numbers.clear();
        if self.has_full_dictionary() {
            self.closed = self.dictionary.take().map(DictionaryPage::from);
        }
        encoding
    }

    /// The dictionary that any of the pages refer to.
    pub fn into_dictionary(self) -> Option<DictionaryPage> {
        self.closed.or(self.dictionary.map(DictionaryPage::from))
    }
}

impl From<Dictionary> for DictionaryPage {
    fn from(dictionary: Dictionary) -> Self {
        Self {
            count: dictionary.len(),
            plain: dictionary.plain,
        }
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
