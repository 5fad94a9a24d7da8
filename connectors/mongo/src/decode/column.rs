//! One column's values so far. Unlike Arrow's builders it can take a half-written row back, and a
//! row without a value costs it nothing until the batch ends.

use std::collections::HashSet;
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use arrow_array::types::Decimal128Type;
use arrow_array::{ArrayRef, BinaryArray, ListArray, MapArray, StringArray, StructArray};
use arrow_schema::{ArrowError, DataType};
use bson::{RawBsonRef, RawDocument};
use jiff::tz::TimeZone;
use unmoor_records::ColumnType;

use super::arrays::{Spread, take};
use super::conversion::Conversion;
use super::convert;
use super::family::{self, Families};
use super::fields::Fields;
use super::losses::{Converted, Losses};
use super::rules::Rules;
use super::spec::{ColumnOrigin, ColumnSpec};
use crate::value::{Fault, Plain, Value, Walk, elements, text, time};

pub struct Column {
    kind: ColumnType,
    origin: ColumnOrigin,
    conversion: Option<Conversion>,
    /// The families of values that the column takes with no check and no warning.
    welcome: Families,
    /// The rows that have values.
    rows: Vec<u32>,
    values: Values,
    /// The families and the number of the values of other types that a table's column has converted.
    converted: (Families, u64),
}

enum Values {
    /// The values of an integer, boolean, date or timestamp column.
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

    #[inline(always)]
    fn append(&mut self, data: &mut Vec<u8>, value: &[u8]) {
        data.extend_from_slice(value);
        self.0.push(data.len() as u32);
    }

    /// Keeps the first `values` ends, and returns the length of the data that is left.
    fn truncate(&mut self, values: usize) -> usize {
        self.0.truncate(values);
        self.last()
    }
}

impl Column {
    pub fn new(kind: ColumnType, mut origin: ColumnOrigin, conversion: Option<Conversion>) -> Self {
        let mut inner = origin.take_inner();
        let values = match &kind {
            ColumnType::Float | ColumnType::Double => Values::Floats(Vec::new()),
            ColumnType::Decimal { .. } => Values::Decimals(Vec::new()),
            ColumnType::String | ColumnType::Varchar(_) | ColumnType::Char(_) | ColumnType::Binary => {
                Values::Bytes(Ends::default(), Vec::new())
            }
            ColumnType::Array(item) => {
                Values::Array(Ends::default(), Self::new(*item.clone(), inner(), conversion).into())
            }
            ColumnType::Map(key, value) => {
                let pair = [
                    Self::new(*key.clone(), ColumnOrigin::Declared, None),
                    Self::new(*value.clone(), inner(), conversion),
                ];
                Values::Map(Ends::default(), pair.into())
            }
            ColumnType::Struct(fields) => {
                let specs = fields
                    .iter()
                    .map(|(name, kind)| ColumnSpec::named(name, kind.clone(), inner()));
                Values::Struct(Fields::of_struct(specs.map(|spec| ColumnSpec { conversion, ..spec }).collect()).into())
            }
            _ => Values::Integers(Vec::new()),
        };
        let welcome = match origin {
            ColumnOrigin::Declared | ColumnOrigin::Established => Families::MAX,
            ColumnOrigin::Sample { families, .. } => family::after(families),
            ColumnOrigin::Table if matches!(kind, ColumnType::Date) => 0,
            ColumnOrigin::Table => family::at_home_in(&kind),
        };
        Self {
            kind,
            origin,
            conversion,
            welcome,
            rows: Vec::new(),
            values,
            converted: (0, 0),
        }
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

    /// Adds `value` as `row`, which must be later than any row that has a value.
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

    pub fn has_row(&self, row: usize) -> bool {
        self.rows.last().is_some_and(|&last| last as usize == row)
    }

    pub fn is_established(&self) -> bool {
        !matches!(self.origin, ColumnOrigin::Declared)
    }

    /// Whether the column holds such a value as what it is, or is a string column, the last resort.
    pub fn is_for(&self, value: Value<'_>) -> bool {
        self.kind == ColumnType::String || family::of(value) & family::at_home_in(&self.kind) != 0
    }

    /// Adds the value only if all of it fits. Returns whether it was added.
    pub fn offer(&mut self, row: usize, value: Value<'_>, rules: &mut Rules) -> Result<bool, Fault> {
        if self.has_row(row) || is_cut_short(value, &self.kind, rules.zone.as_ref()) {
            return Ok(false);
        }
        let was_trial = std::mem::replace(&mut rules.is_trial, true);
        let pushed = self.push(row, value, rules);
        rules.is_trial = was_trial;
        match pushed {
            Err(Fault::BadValue { .. }) => Ok(false),
            pushed => pushed.map(|()| true),
        }
    }

    /// Adds the value under `key` as `push` does, with a shortcut for a scalar that is stored as it is.
    #[inline(always)]
    pub fn push_plain(
        &mut self,
        row: usize,
        key: impl Display,
        value: Plain<'_>,
        rules: &mut Rules,
    ) -> Result<(), Fault> {
        use ColumnType::{BigInt, Boolean, Double, Int, String, Timestamp};
        let takes = |family: Families| self.welcome & family != 0;
        match (value, &self.kind, &mut self.values) {
            (Plain::Null, ..) => return Ok(()),
            (Plain::Boolean(flag), Boolean, Values::Integers(all)) if takes(family::BOOLEAN) => all.push(flag.into()),
            (Plain::Int32(n), Int | BigInt, Values::Integers(all)) if takes(family::INTEGER) => all.push(n.into()),
            (Plain::Int64(n), BigInt, Values::Integers(all)) if takes(family::INTEGER) => all.push(n),
            (Plain::Int32(n), Double, Values::Floats(all)) if takes(family::INTEGER) => all.push(n.into()),
            (Plain::Double(n), Double, Values::Floats(all)) if takes(family::DOUBLE) => all.push(n),
            (Plain::Date(millis), Timestamp, Values::Integers(all))
                if takes(family::DATE) && time::of_millis(millis).is_some() =>
            {
                all.extend(time::of_millis(millis))
            }
            (Plain::String(text), String, Values::Bytes(ends, bytes))
                if takes(family::STRING)
                    && (text.is_ascii() || str::from_utf8(text).is_ok())
                    && rules.try_charge(text.len()) =>
            {
                ends.append(bytes, text)
            }
            (Plain::ObjectId(id), String, Values::Bytes(ends, bytes))
                if takes(family::OTHER) && rules.try_charge(2 * id.len()) =>
            {
                ends.append(bytes, text::hex(id).as_flattened())
            }
            _ => return rules.within(key, |rules| self.push(row, value.into(), rules)),
        }
        self.rows.push(row as u32);
        Ok(())
    }

    /// Takes an array's items as the rows from `start` on, and returns where they end.
    fn push_items(&mut self, start: usize, items: &RawDocument, rules: &mut Rules) -> Result<usize, Fault> {
        let mut walk = Walk::new(items);
        let mut row = start;
        let width = self.width();
        while !walk.is_done() {
            rules.charge(width)?;
            match walk.plain_item() {
                Some(value) => self.push_plain(row, row - start, value, rules)?,
                None => {
                    let Some((_, value)) = walk.next().transpose()? else {
                        break;
                    };
                    let value = value?;
                    rules.within(row - start, |rules| self.push(row, value, rules))?
                }
            }
            row += 1;
        }
        Ok(row)
    }

    fn try_push(&mut self, row: usize, value: Value<'_>, rules: &mut Rules) -> Result<(), Fault> {
        if value.is_null() {
            return Ok(());
        }
        let is_converted = self.admit(value, rules)?;
        let kind = &self.kind;
        let cure = self.cure();
        let lossy = || misfit(value, &format!("cannot be stored as {kind} without loss{cure}"));
        match (&mut self.values, value) {
            (Values::Integers(values), _) => {
                let zone = rules.zone.as_ref();
                let asked_for = self
                    .conversion
                    .and_then(|conversion| conversion.integer(value, kind, zone));
                values.push(
                    asked_for
                        .or_else(|| convert::integer(value, kind, zone))
                        .ok_or_else(lossy)?,
                )
            }
            (Values::Floats(values), _) => values.push(convert::float(value, kind).ok_or_else(lossy)?),
            (Values::Decimals(values), _) => {
                let asked_for = || self.conversion?.decimal(value, kind);
                values.push(convert::decimal(value, kind).or_else(asked_for).ok_or_else(lossy)?)
            }
            (Values::Bytes(ends, bytes), _) => {
                convert::bytes(value, kind, bytes)?.then_some(()).ok_or_else(lossy)?;
                rules.charge(bytes.len() - ends.last())?;
                ends.0.push(bytes.len() as u32);
            }
            (Values::Array(ends, column), Value::Array(items)) => {
                let end = column.push_items(ends.last(), items, rules)?;
                ends.0.push(end as u32);
            }
            (Values::Map(ends, pair), Value::Bson(RawBsonRef::Document(document))) => {
                let [keys, values] = &mut **pair;
                let mut end = ends.last();
                for element in elements(document) {
                    let (key, value) = element?;
                    rules.charge(keys.width() + values.width())?;
                    // A key cannot be NULL, so a bad one makes the whole map bad.
                    keys.try_push(end, Value::Bson(RawBsonRef::String(key)), rules)
                        .map_err(|_| lossy())?;
                    rules.within(key, |rules| values.push(end, value, rules))?;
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

    /// How a job can keep a value that this column cannot hold.
    fn cure(&self) -> &'static str {
        match self.origin {
            ColumnOrigin::Declared | ColumnOrigin::Established => "",
            ColumnOrigin::Sample { .. } => ": set `sample_size = \"all\"`, or declare the columns",
            ColumnOrigin::Table => {
                ": with `add_columns = true` in [sink] it gets a second column, unless it names a partition, \
                 and a declared column converts what it can"
            }
        }
    }

    /// Checks a value against the type that the column was made for. Returns whether to report taking it.
    fn admit(&self, value: Value<'_>, rules: &Rules) -> Result<bool, Fault> {
        let kind = &self.kind;
        match &self.origin {
            ColumnOrigin::Declared | ColumnOrigin::Established => Ok(false),
            _ if family::of(value) & self.welcome != 0 => Ok(false),
            ColumnOrigin::Sample { .. } => Err(misfit(
                value,
                &format!(
                    "is a type that the sample did not have when {kind} was inferred: raise `sample_size`, or declare the columns"
                ),
            )),
            ColumnOrigin::Table if !family::keeps_its_meaning(value, kind) => Err(misfit(
                value,
                &format!("is no {kind}, as the table's column is{}", self.cure()),
            )),
            ColumnOrigin::Table if *kind == ColumnType::Date => Ok(is_cut_short(value, kind, rules.zone.as_ref())),
            ColumnOrigin::Table => Ok(family::of(value) & family::at_home_in(kind) == 0),
        }
    }

    /// Whether this column of map keys has two equal keys, from the key at `start` on.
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
            Values::Map(ends, pair) => {
                for column in pair.iter_mut() {
                    column.truncate(ends.truncate(kept));
                }
            }
            Values::Struct(fields) => fields.truncate(row),
        }
    }

    /// Takes the values out as an array of `len` rows. `data_type` is the column's type in Arrow.
    pub fn finish(&mut self, len: usize, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
        let spread = Spread {
            rows: take(&mut self.rows),
            len,
        };
        Ok(match (&mut self.values, data_type) {
            (Values::Integers(values), _) => spread.integers(take(values), data_type),
            (Values::Floats(values), _) => spread.floats(take(values), data_type),
            (Values::Decimals(values), _) => spread.primitive::<Decimal128Type>(take(values), data_type),
            (Values::Bytes(ends, bytes), DataType::Binary) => Arc::new(BinaryArray::try_new(
                spread.offsets(&take(&mut ends.0)),
                take(bytes).into(),
                spread.nulls(),
            )?),
            (Values::Bytes(ends, bytes), _) => Arc::new(StringArray::try_new(
                spread.offsets(&take(&mut ends.0)),
                take(bytes).into(),
                spread.nulls(),
            )?),
            (Values::Array(ends, items), DataType::List(item)) => {
                let items = items.finish(ends.last(), item.data_type())?;
                Arc::new(ListArray::try_new(
                    item.clone(),
                    spread.offsets(&take(&mut ends.0)),
                    items,
                    spread.nulls(),
                )?)
            }
            (Values::Map(ends, pair), DataType::Map(entry, _)) => {
                let DataType::Struct(fields) = entry.data_type() else {
                    unreachable!("a map's entry is a struct")
                };
                let arrays = pair
                    .iter_mut()
                    .zip(fields)
                    .map(|(column, field)| column.finish(ends.last(), field.data_type()));
                let entries = StructArray::try_new(fields.clone(), arrays.collect::<Result<_, _>>()?, None)?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    spread.offsets(&take(&mut ends.0)),
                    entries,
                    spread.nulls(),
                    false,
                )?)
            }
            (Values::Struct(columns), DataType::Struct(fields)) => Arc::new(StructArray::try_new(
                fields.clone(),
                columns.finish(len, fields)?,
                spread.nulls(),
            )?),
            _ => unreachable!("the values and the Arrow type are both made from `kind`"),
        })
    }

    pub fn report(&self, path: &str, losses: &mut Losses) {
        if let (from, count @ 1..) = self.converted {
            losses.converted.push(Converted {
                path: path.to_owned(),
                from,
                to: self.kind.to_string(),
                count,
            });
        }
        match &self.values {
            Values::Array(_, items) => items.report(path, losses),
            Values::Map(_, pair) => pair[1].report(&format!("{path}.*"), losses),
            Values::Struct(fields) => fields.report(path, losses),
            _ => {}
        }
    }
}

/// Whether a column of days would drop this value's time of day.
fn is_cut_short(value: Value<'_>, kind: &ColumnType, zone: Option<&TimeZone>) -> bool {
    let instant = || convert::integer(value, &ColumnType::Timestamp, zone);
    *kind == ColumnType::Date && instant().is_some_and(|instant| !time::starts_a_day(instant, zone))
}

fn misfit(value: Value<'_>, why: &str) -> Fault {
    Fault::bad(format!(
        "has the {} {}, which {why}",
        text::type_name(value),
        text::describe(value)
    ))
}
