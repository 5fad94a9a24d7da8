//! Chooses for each field the type that holds everything in a sample without loss.

use std::collections::HashMap;

use bson::{RawBsonRef, RawDocument};
use unmoor_columns::{HiveType, MAX_DEPTH};

use super::{ColumnSpec, convert, text};

/// Past this, keys are most likely data, such as ids or dates.
const MAX_FIELDS: usize = 2000;

// The families of BSON types, as bits.
const BOOLEAN: u16 = 1;
const INTEGER: u16 = 1 << 1;
const DOUBLE: u16 = 1 << 2;
const DECIMAL: u16 = 1 << 3;
const DATE: u16 = 1 << 4;
const BINARY: u16 = 1 << 5;
const ARRAY: u16 = 1 << 6;
const DOCUMENT: u16 = 1 << 7;
const STRING: u16 = 1 << 8;
const OTHER: u16 = 1 << 9;
const NUMBER: u16 = INTEGER | DOUBLE | DECIMAL;

#[derive(Default)]
pub struct Inference {
    root: Seen,
    fields: usize,
}

/// All the values that the sample had in one place.
#[derive(Default)]
pub struct Seen {
    families: u16,
    /// Some value does not fit its family's usual type, such as a date in the year 20000.
    has_outlier: bool,
    has_long_integer: bool,
    /// The most digits before and after the point.
    width: (u32, u32),
    item: Option<Box<Seen>>,
    fields: Vec<(String, Seen)>,
    positions: HashMap<String, usize>,
}

fn family(value: RawBsonRef<'_>) -> u16 {
    match value {
        RawBsonRef::Null | RawBsonRef::Undefined => 0,
        RawBsonRef::Boolean(_) => BOOLEAN,
        RawBsonRef::Int32(_) | RawBsonRef::Int64(_) => INTEGER,
        RawBsonRef::Double(_) => DOUBLE,
        RawBsonRef::Decimal128(_) => DECIMAL,
        RawBsonRef::DateTime(_) => DATE,
        RawBsonRef::Binary(_) if text::uuid(value).is_none() => BINARY,
        RawBsonRef::Array(_) => ARRAY,
        RawBsonRef::Document(_) => DOCUMENT,
        RawBsonRef::String(_) => STRING,
        _ => OTHER,
    }
}

impl Inference {
    pub fn add(&mut self, document: &RawDocument) -> Result<(), String> {
        self.root
            .add(RawBsonRef::Document(document), 0, &mut self.fields)
            .map_err(|error| format!("the document is corrupt: {error}"))?;
        if self.fields > MAX_FIELDS {
            return Err(format!(
                "the sample has more than {MAX_FIELDS} fields, which is the limit: declare the columns, with a map where keys are data"
            ));
        }
        Ok(())
    }

    pub fn into_columns(self) -> Vec<ColumnSpec> {
        let column = |(name, seen): (String, Seen)| ColumnSpec {
            path: vec![name.clone()],
            name,
            kind: seen.kind(),
            seen: Some(seen),
        };
        self.root.fields.into_iter().map(column).collect()
    }
}

impl Seen {
    /// Whether a value after the sample is of a type that the column was chosen for.
    pub fn admits(&self, value: RawBsonRef<'_>) -> bool {
        // Numbers mix freely in MongoDB, and their conversions refuse any loss.
        let numbers = if self.families & NUMBER != 0 { NUMBER } else { 0 };
        let strings = if self.families == 0 { STRING } else { 0 };
        family(value) & (self.families | numbers | strings) != 0
    }

    /// What was seen within: an array's items, or a document's fields in order.
    pub fn take_inner(&mut self) -> Vec<Self> {
        self.item.take().map(|item| *item).into_iter().chain(self.fields.drain(..).map(|(_, seen)| seen)).collect()
    }

    fn add(&mut self, value: RawBsonRef<'_>, depth: usize, count: &mut usize) -> bson::error::Result<()> {
        self.families |= family(value);
        match value {
            RawBsonRef::Array(_) | RawBsonRef::Document(_) if depth > MAX_DEPTH => self.has_outlier = true,
            RawBsonRef::Array(array) => {
                let item = self.item.get_or_insert_default();
                array.into_iter().try_for_each(|value| item.add(value?, depth + 1, count))?;
            }
            RawBsonRef::Document(document) => {
                for element in document.into_iter().take(MAX_FIELDS + 1) {
                    let (key, value) = element?;
                    let at = self.positions.get(key.as_str()).copied().unwrap_or_else(|| {
                        *count += 1;
                        self.positions.insert(key.as_str().to_owned(), self.fields.len());
                        self.fields.push((key.as_str().to_owned(), Self::default()));
                        self.fields.len() - 1
                    });
                    self.fields[at].1.add(value, depth + 1, count)?;
                }
            }
            RawBsonRef::DateTime(_) => {
                self.has_outlier |= convert::integer(value, &HiveType::Timestamp, None).is_none()
            }
            RawBsonRef::Int64(_) => self.has_long_integer |= convert::float(value, &HiveType::Double).is_none(),
            RawBsonRef::Decimal128(_) => match convert::exact(value).map(|number| number.width()) {
                Some((before, after)) => self.width = (self.width.0.max(before), self.width.1.max(after)),
                None => self.has_outlier = true,
            },
            _ => {}
        }
        Ok(())
    }

    /// A string holds whatever no other type does.
    fn kind(&self) -> HiveType {
        // A long has up to 19 digits.
        let before = self.width.0.max(if self.families & INTEGER != 0 { 19 } else { 0 });
        match (self.families, &self.item) {
            _ if self.has_outlier => HiveType::String,
            (BOOLEAN, _) => HiveType::Boolean,
            (INTEGER, _) => HiveType::BigInt,
            (mixed, _) if mixed & !INTEGER == DOUBLE && !self.has_long_integer => HiveType::Double,
            (mixed, _) if mixed & !INTEGER == DECIMAL && before + self.width.1 <= 38 => {
                // Room for later values, and for later jobs that append to the same table.
                HiveType::Decimal { precision: 38, scale: self.width.1.max(10.min(38 - before)) as u8 }
            }
            (DATE, _) => HiveType::Timestamp,
            (BINARY, _) => HiveType::Binary,
            (ARRAY, Some(item)) => HiveType::Array(item.kind().into()),
            (DOCUMENT, _) if !self.fields.is_empty() => {
                HiveType::Struct(self.fields.iter().map(|(name, seen)| (name.clone(), seen.kind())).collect())
            }
            _ => HiveType::String,
        }
    }
}
