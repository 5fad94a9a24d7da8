//! One column's values so far. Unlike Arrow's builders it can take a half-written row back, and a
//! row without a value costs it nothing until the batch ends.

use std::collections::HashSet;
use std::hash::Hash;
use std::mem::take;
use std::sync::Arc;

use arrow_array::types::Decimal128Type;
use arrow_array::{ArrayRef, BinaryArray, ListArray, MapArray, StringArray, StructArray};
use arrow_schema::{ArrowError, DataType};
use bson::RawBsonRef;
use unmoor_columns::HiveType;

use super::arrays::Spread;
use super::convert;
use super::family::{self, Families};
use super::fields::Fields;
use super::losses::{Converted, Losses};
use super::rules::Rules;
use super::spec::{ColumnSpec, Origin};
use crate::value::{Fault, Value, elements, items, text, time};

pub struct Column {
    kind: HiveType,
    origin: Origin,
    /// The rows that have values.
    rows: Vec<u32>,
    values: Values,
    /// The values of other types that a table's column has taken.
    converted: (Families, u64),
}

enum Values {
    /// Booleans, dates and timestamps too.
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Decimals(Vec<i128>),
    Bytes(Ends, Vec<u8>),
    Array(Ends, Box<Column>),
    Map(Ends, Box<[Column; 2]>),
    Struct(Box<Fields>),
}

/// Where each value's part of the data ends. The limit on a row's size keeps it within 31 bits.
#[derive(Default)]
struct Ends(Vec<u32>);

impl Ends {
    fn last(&self) -> usize {
        self.0.last().map_or(0, |&end| end as usize)
    }

    /// Returns the length of the data that is left.
    fn truncate(&mut self, values: usize) -> usize {
        self.0.truncate(values);
        self.last()
    }
}

impl Column {
    pub fn new(kind: HiveType, mut origin: Origin) -> Self {
        let mut inner = origin.take_inner();
        let values = match &kind {
            HiveType::Float | HiveType::Double => Values::Floats(Vec::new()),
            HiveType::Decimal { .. } => Values::Decimals(Vec::new()),
            HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) | HiveType::Binary => {
                Values::Bytes(Ends::default(), Vec::new())
            }
            HiveType::Array(item) => Values::Array(Ends::default(), Self::new(*item.clone(), inner()).into()),
            HiveType::Map(key, value) => {
                let pair = [Self::new(*key.clone(), Origin::Declared), Self::new(*value.clone(), inner())];
                Values::Map(Ends::default(), pair.into())
            }
            HiveType::Struct(fields) => {
                let specs = fields.iter().map(|(name, kind)| ColumnSpec::named(name, kind.clone(), inner()));
                Values::Struct(Fields::of_struct(specs.collect()).into())
            }
            _ => Values::Integers(Vec::new()),
        };
        Self { kind, origin, rows: Vec::new(), values, converted: (0, 0) }
    }

    /// The most bytes that each row takes in Arrow, with a value or without.
    pub fn width(&self) -> usize {
        match &self.values {
            Values::Integers(_) | Values::Floats(_) => 8,
            Values::Decimals(_) => 16,
            Values::Bytes(..) | Values::Array(..) | Values::Map(..) => 4,
            Values::Struct(fields) => 1 + fields.width(),
        }
    }

    /// `row` is later than any that has a value.
    pub fn push(&mut self, row: usize, value: Value<'_>, rules: &mut Rules) -> Result<(), Fault> {
        let charged = rules.row_bytes;
        match self.try_push(row, value, rules) {
            Ok(()) => Ok(()),
            Err(fault) => {
                self.truncate(row);
                rules.row_bytes = charged;
                rules.forgive(fault)
            }
        }
    }

    fn try_push(&mut self, row: usize, value: Value<'_>, rules: &mut Rules) -> Result<(), Fault> {
        if value.is_null() {
            return Ok(());
        }
        let is_converted = self.admit(value, rules)?;
        let kind = &self.kind;
        let lossy = || misfit(value, &format!("cannot be stored as {kind} without loss"));
        match (&mut self.values, value) {
            (Values::Integers(values), _) => {
                values.push(convert::integer(value, kind, rules.zone.as_ref()).ok_or_else(lossy)?)
            }
            (Values::Floats(values), _) => values.push(convert::float(value, kind).ok_or_else(lossy)?),
            (Values::Decimals(values), _) => values.push(convert::decimal(value, kind).ok_or_else(lossy)?),
            (Values::Bytes(ends, bytes), _) => {
                convert::bytes(value, kind, bytes)?.then_some(()).ok_or_else(lossy)?;
                rules.charge(bytes.len() - ends.last())?;
                ends.0.push(bytes.len() as u32);
            }
            (Values::Array(ends, column), Value::Bson(RawBsonRef::Array(array))) => {
                let mut end = ends.last();
                for (index, item) in elements(items(array)?).enumerate() {
                    rules.charge(column.width())?;
                    column.push(end, item?.1, rules).map_err(|fault| fault.within(&index.to_string()))?;
                    end += 1;
                }
                ends.0.push(end as u32);
            }
            (Values::Map(ends, pair), Value::Bson(RawBsonRef::Document(document))) => {
                let ([keys, values], mut end) = (&mut **pair, ends.last());
                for element in elements(document) {
                    let (key, value) = element?;
                    rules.charge(keys.width() + values.width())?;
                    // A key cannot be NULL, so a bad one makes the whole map bad.
                    keys.try_push(end, Value::Bson(RawBsonRef::String(key)), rules).map_err(|_| lossy())?;
                    values.push(end, value, rules).map_err(|fault| fault.within(key))?;
                    end += 1;
                }
                if keys.has_repeats(ends.last()) {
                    return Err(misfit(value, "has a key twice"));
                }
                ends.0.push(end as u32);
            }
            (Values::Struct(fields), Value::Bson(RawBsonRef::Document(document))) => {
                fields.push(row, document, rules)?
            }
            _ => return Err(lossy()),
        }
        self.rows.push(row as u32);
        if is_converted {
            self.converted = (self.converted.0 | family::of(value), self.converted.1 + 1);
        }
        Ok(())
    }

    /// Holds a value against the type that the column was made for. Returns whether taking it deserves a warning.
    fn admit(&self, value: Value<'_>, rules: &Rules) -> Result<bool, Fault> {
        let kind = &self.kind;
        match (&self.origin, value) {
            (Origin::Declared, _) => Ok(false),
            (Origin::Sample { families, .. }, _) if family::of(value) & family::after(*families) != 0 => Ok(false),
            (Origin::Sample { .. }, _) => Err(misfit(
                value,
                &format!(
                    "is a type that the sample did not have when {kind} was inferred: raise `sample_size`, or declare the columns"
                ),
            )),
            // The numbers that are there may count seconds, or be no times at all.
            (Origin::Table, Value::Bson(RawBsonRef::DateTime(_))) if *kind == HiveType::BigInt => Err(misfit(
                value,
                "is no number, and the table's column is bigint: to store its milliseconds, declare the columns",
            )),
            (Origin::Table, _) if *kind == HiveType::Date && family::of(value) == family::DATE => {
                let instant = convert::integer(value, &HiveType::Timestamp, None);
                Ok(instant.is_some_and(|instant| !time::starts_a_day(instant, rules.zone.as_ref())))
            }
            (Origin::Table, _) => Ok(family::of(value) & family::at_home_in(kind) == 0),
        }
    }

    /// Whether two of a column of keys are equal, from the one at `start` on.
    fn has_repeats(&self, start: usize) -> bool {
        fn any<T: Hash + Eq>(mut keys: impl ExactSizeIterator<Item = T>) -> bool {
            let mut seen = HashSet::with_capacity(keys.len());
            !keys.all(|key| seen.insert(key))
        }
        match &self.values {
            _ if self.rows.len() - start < 2 => false,
            Values::Integers(keys) => any(keys[start..].iter()),
            Values::Floats(keys) => any(keys[start..].iter().map(|key| key.to_bits())),
            Values::Decimals(keys) => any(keys[start..].iter()),
            Values::Bytes(Ends(ends), bytes) => any((start..ends.len())
                .map(|at| &bytes[at.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[at] as usize])),
            _ => false,
        }
    }

    /// Forgets `row` and the later ones, whole or half written.
    pub fn truncate(&mut self, row: usize) {
        while self.rows.pop_if(|last| *last as usize >= row).is_some() {}
        let kept = self.rows.len();
        match &mut self.values {
            Values::Integers(values) => values.truncate(kept),
            Values::Floats(values) => values.truncate(kept),
            Values::Decimals(values) => values.truncate(kept),
            Values::Bytes(ends, bytes) => bytes.truncate(ends.truncate(kept)),
            Values::Array(ends, items) => items.truncate(ends.truncate(kept)),
            Values::Map(ends, pair) => pair.iter_mut().for_each(|column| column.truncate(ends.truncate(kept))),
            Values::Struct(fields) => fields.truncate(row),
        }
    }

    /// An array of `len` rows. `data_type` is the column's type in Arrow.
    pub fn finish(&mut self, len: usize, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
        let spread = Spread { rows: take(&mut self.rows), len };
        Ok(match (&mut self.values, data_type) {
            (Values::Integers(values), _) => spread.integers(take(values), data_type),
            (Values::Floats(values), _) => spread.floats(take(values), data_type),
            (Values::Decimals(values), _) => spread.primitive::<Decimal128Type>(take(values).into_iter(), data_type),
            (Values::Bytes(ends, bytes), DataType::Binary) => {
                Arc::new(BinaryArray::try_new(spread.offsets(&take(ends).0), take(bytes).into(), spread.nulls())?)
            }
            (Values::Bytes(ends, bytes), _) => {
                Arc::new(StringArray::try_new(spread.offsets(&take(ends).0), take(bytes).into(), spread.nulls())?)
            }
            (Values::Array(ends, items), DataType::List(item)) => {
                let items = items.finish(ends.last(), item.data_type())?;
                Arc::new(ListArray::try_new(item.clone(), spread.offsets(&take(ends).0), items, spread.nulls())?)
            }
            (Values::Map(ends, pair), DataType::Map(entry, _)) if let DataType::Struct(fields) = entry.data_type() => {
                let arrays =
                    pair.iter_mut().zip(fields).map(|(column, field)| column.finish(ends.last(), field.data_type()));
                let entries = StructArray::try_new(fields.clone(), arrays.collect::<Result<_, _>>()?, None)?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    spread.offsets(&take(ends).0),
                    entries,
                    spread.nulls(),
                    false,
                )?)
            }
            (Values::Struct(columns), DataType::Struct(fields)) => {
                Arc::new(StructArray::try_new(fields.clone(), columns.finish(len, fields)?, spread.nulls())?)
            }
            _ => unreachable!("the values and the Arrow type are both made from `kind`"),
        })
    }

    pub fn report(&self, path: &str, losses: &mut Losses) {
        if let (from, count @ 1..) = self.converted {
            losses.converted.push(Converted { path: path.to_owned(), from, to: self.kind.clone(), count });
        }
        match &self.values {
            Values::Array(_, items) => items.report(path, losses),
            Values::Map(_, pair) => pair[1].report(&format!("{path}.*"), losses),
            Values::Struct(fields) => fields.report(path, losses),
            _ => {}
        }
    }
}

fn misfit(value: Value<'_>, why: &str) -> Fault {
    Fault::bad(format!("has the {} {}, which {why}", text::type_name(value), text::describe(value)))
}
