//! One column's values so far. Unlike Arrow's builders it can take a half-written row back.

use std::mem::{replace, take};
use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray, StringArray,
    StructArray,
};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};
use bson::RawBsonRef;
use unmoor_columns::HiveType;

use super::fields::Fields;
use super::infer::Seen;
use super::{ColumnSpec, Fault, Rules, convert, text};

pub struct Column {
    kind: HiveType,
    /// The BSON types that an inferred column was chosen for.
    admits: Option<Seen>,
    nulls: NullBufferBuilder,
    values: Values,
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

/// Where each row's part of the data ends, after a leading zero.
struct Ends(Vec<i32>);

impl Ends {
    fn new() -> Self {
        Self(vec![0])
    }

    fn push(&mut self, end: usize) {
        self.0.push(end.try_into().expect("a chunk of documents is far smaller than 2 GiB"));
    }

    /// Returns the length of the data that is left.
    fn truncate(&mut self, rows: usize) -> usize {
        self.0.truncate(rows + 1);
        self.0[rows] as usize
    }

    fn finish(&mut self) -> OffsetBuffer<i32> {
        OffsetBuffer::new(replace(self, Self::new()).0.into())
    }
}

impl Column {
    pub fn new(kind: HiveType, mut seen: Option<Seen>) -> Self {
        let mut inner = seen.as_mut().map(Seen::take_inner).unwrap_or_default().into_iter();
        let values = match &kind {
            HiveType::Float | HiveType::Double => Values::Floats(Vec::new()),
            HiveType::Decimal { .. } => Values::Decimals(Vec::new()),
            HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) | HiveType::Binary => {
                Values::Bytes(Ends::new(), Vec::new())
            }
            HiveType::Array(item) => Values::Array(Ends::new(), Self::new(*item.clone(), inner.next()).into()),
            HiveType::Map(key, value) => {
                Values::Map(Ends::new(), [key, value].map(|kind| Self::new(*kind.clone(), None)).into())
            }
            HiveType::Struct(fields) => {
                let spec = |(name, kind): &(String, HiveType)| ColumnSpec {
                    seen: inner.next(),
                    ..ColumnSpec::declared(name.clone(), vec![name.clone()], kind.clone())
                };
                Values::Struct(Fields::new(fields.iter().map(spec).collect()).into())
            }
            _ => Values::Integers(Vec::new()),
        };
        Self { kind, admits: seen, nulls: NullBufferBuilder::new(0), values }
    }

    pub fn len(&self) -> usize {
        self.nulls.len()
    }

    pub fn push(&mut self, value: RawBsonRef<'_>, rules: &mut Rules) -> Result<(), Fault> {
        if !matches!(value, RawBsonRef::Null | RawBsonRef::Undefined) {
            let Err(fault) = self.push_value(value, rules) else {
                self.nulls.append_non_null();
                return Ok(());
            };
            self.truncate(self.len());
            rules.forgive(fault)?;
        }
        self.push_null();
        Ok(())
    }

    pub fn push_null(&mut self) {
        self.nulls.append_null();
        match &mut self.values {
            Values::Integers(values) => values.push(0),
            Values::Floats(values) => values.push(0.0),
            Values::Decimals(values) => values.push(0),
            Values::Bytes(ends, _) | Values::Array(ends, _) | Values::Map(ends, _) => {
                ends.0.push(ends.0[ends.0.len() - 1])
            }
            Values::Struct(fields) => fields.push_missing(),
        }
    }

    fn push_value(&mut self, value: RawBsonRef<'_>, rules: &mut Rules) -> Result<(), Fault> {
        let kind = &self.kind;
        let misfit = |why: &str| {
            Fault::bad(format!("has the {} {}, which {why}", text::type_name(value), text::describe(value)))
        };
        let lossy = || misfit(&format!("cannot be stored as {kind} without loss"));
        if self.admits.as_ref().is_some_and(|seen| !seen.admits(value)) {
            return Err(misfit(&format!(
                "is a type that the sample did not have when {kind} was inferred: raise `sample_size`, or declare the columns"
            )));
        }
        match (&mut self.values, value) {
            (Values::Integers(values), _) => {
                values.push(convert::integer(value, kind, rules.zone.as_ref()).ok_or_else(lossy)?)
            }
            (Values::Floats(values), _) => values.push(convert::float(value, kind).ok_or_else(lossy)?),
            (Values::Decimals(values), _) => values.push(convert::decimal(value, kind).ok_or_else(lossy)?),
            (Values::Bytes(ends, bytes), _) => {
                convert::bytes(value, kind, bytes)?.then_some(()).ok_or_else(lossy)?;
                ends.push(bytes.len());
            }
            (Values::Array(ends, items), RawBsonRef::Array(array)) => {
                for (index, item) in array.into_iter().enumerate() {
                    items.push(item?, rules).map_err(|fault| fault.within(&index.to_string()))?;
                }
                ends.push(items.len());
            }
            (Values::Map(ends, pair), RawBsonRef::Document(document)) => {
                let [keys, values] = &mut **pair;
                for element in document {
                    let (key, value) = element?;
                    // A key cannot be NULL, so a bad one makes the whole map bad.
                    keys.push_value(RawBsonRef::String(key.as_str()), rules).map_err(|_| lossy())?;
                    keys.nulls.append_non_null();
                    values.push(value, rules).map_err(|fault| fault.within(key.as_str()))?;
                }
                ends.push(keys.len());
            }
            (Values::Struct(fields), RawBsonRef::Document(document)) => fields.push(document, rules)?,
            _ => return Err(lossy()),
        }
        Ok(())
    }

    pub fn truncate(&mut self, rows: usize) {
        self.nulls.truncate(rows);
        match &mut self.values {
            Values::Integers(values) => values.truncate(rows),
            Values::Floats(values) => values.truncate(rows),
            Values::Decimals(values) => values.truncate(rows),
            Values::Bytes(ends, bytes) => bytes.truncate(ends.truncate(rows)),
            Values::Array(ends, items) => items.truncate(ends.truncate(rows)),
            Values::Map(ends, pair) => pair.iter_mut().for_each(|column| column.truncate(ends.truncate(rows))),
            Values::Struct(fields) => fields.truncate(rows),
        }
    }

    /// `data_type` is the column's type in Arrow.
    pub fn finish(&mut self, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
        let nulls = self.nulls.finish();
        // The conversions have checked that each value fits the narrower type.
        Ok(match (&mut self.values, data_type) {
            (Values::Integers(values), DataType::Boolean) => {
                Arc::new(BooleanArray::new(values.drain(..).map(|value| value != 0).collect(), nulls))
            }
            (Values::Integers(values), DataType::Int8) => {
                primitive::<Int8Type, _>(values, |value| value as i8, nulls, data_type)
            }
            (Values::Integers(values), DataType::Int16) => {
                primitive::<Int16Type, _>(values, |value| value as i16, nulls, data_type)
            }
            (Values::Integers(values), DataType::Int32) => {
                primitive::<Int32Type, _>(values, |value| value as i32, nulls, data_type)
            }
            (Values::Integers(values), DataType::Date32) => {
                primitive::<Date32Type, _>(values, |value| value as i32, nulls, data_type)
            }
            (Values::Integers(values), DataType::Int64) => {
                primitive::<Int64Type, _>(values, |value| value, nulls, data_type)
            }
            (Values::Integers(values), _) => {
                primitive::<TimestampMicrosecondType, _>(values, |value| value, nulls, data_type)
            }
            (Values::Floats(values), DataType::Float32) => {
                primitive::<Float32Type, _>(values, |value| value as f32, nulls, data_type)
            }
            (Values::Floats(values), _) => primitive::<Float64Type, _>(values, |value| value, nulls, data_type),
            (Values::Decimals(values), _) => primitive::<Decimal128Type, _>(values, |value| value, nulls, data_type),
            (Values::Bytes(ends, bytes), DataType::Binary) => {
                Arc::new(BinaryArray::try_new(ends.finish(), take(bytes).into(), nulls)?)
            }
            (Values::Bytes(ends, bytes), _) => {
                Arc::new(StringArray::try_new(ends.finish(), take(bytes).into(), nulls)?)
            }
            (Values::Array(ends, items), DataType::List(item)) => {
                Arc::new(ListArray::try_new(item.clone(), ends.finish(), items.finish(item.data_type())?, nulls)?)
            }
            (Values::Map(ends, pair), DataType::Map(entry, _)) if let DataType::Struct(fields) = entry.data_type() => {
                let arrays = pair
                    .iter_mut()
                    .zip(fields)
                    .map(|(column, field)| column.finish(field.data_type()))
                    .collect::<Result<_, _>>()?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    ends.finish(),
                    StructArray::try_new(fields.clone(), arrays, None)?,
                    nulls,
                    false,
                )?)
            }
            (Values::Struct(columns), DataType::Struct(fields)) => {
                Arc::new(StructArray::try_new(fields.clone(), columns.finish(fields)?, nulls)?)
            }
            _ => unreachable!("the values and the Arrow type are both made from `kind`"),
        })
    }
}

fn primitive<T: ArrowPrimitiveType, V>(
    values: &mut Vec<V>,
    narrow: impl Fn(V) -> T::Native,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.drain(..).map(narrow).collect(), nulls).with_data_type(data_type.clone()))
}
