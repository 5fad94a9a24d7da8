//! Thrift's values, as they come.
//!
//! A metastore is sent whole records to change one field. Typed structs would drop the fields that a newer Hive has
//! added, such as an owner's kind, and so reset them.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TSetIdentifier,
    TStructIdentifier, TType,
};
use thrift::{ProtocolErrorKind, Result, new_protocol_error};

/// The most values in one answer: with more, it is no answer to our requests. Memory is taken as values arrive,
/// whatever number an answer claims.
const MAX_VALUES: usize = 8 << 20;
const MAX_DEPTH: usize = 32;

#[derive(Clone, PartialEq)]
pub enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Record(Record),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

/// A struct's fields, by their numbers.
#[derive(Clone, Default, PartialEq)]
pub struct Record(pub BTreeMap<i16, Value>);

impl Record {
    pub fn with(mut self, field: i16, value: impl Into<Value>) -> Self {
        self.0.insert(field, value.into());
        self
    }

    pub fn with_some(self, field: i16, value: Option<impl Into<Value>>) -> Self {
        value.into_iter().fold(self, |record, value| record.with(field, value))
    }

    /// The text in `field`, or an empty one if the field is missing.
    pub fn text(&self, field: i16) -> String {
        self.0.get(&field).map(Value::text).unwrap_or_default()
    }

    pub fn record(&self, field: i16) -> Self {
        self.0.get(&field).map(Value::record).unwrap_or_default()
    }

    pub fn items(&self, field: i16) -> &[Value] {
        self.0.get(&field).map_or(&[], Value::items)
    }

    pub fn pairs(&self, field: i16) -> BTreeMap<String, String> {
        let Some(Value::Map(_, _, pairs)) = self.0.get(&field) else {
            return BTreeMap::new();
        };
        pairs.iter().map(|(key, value)| (key.text(), value.text())).collect()
    }

    pub fn read(input: &mut dyn TInputProtocol) -> Result<Self> {
        Ok(Value::read(input, TType::Struct, MAX_DEPTH, &mut { MAX_VALUES })?.record())
    }

    pub fn write(&self, output: &mut dyn TOutputProtocol) -> Result<()> {
        output.write_struct_begin(&TStructIdentifier::new(""))?;
        for (&field, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier::new::<_, &str, _>(None, value.kind(), field))?;
            value.write(output)?;
            output.write_field_end()?;
        }
        output.write_field_stop()?;
        output.write_struct_end()
    }
}

impl Value {
    pub fn records(records: impl IntoIterator<Item = Record>) -> Self {
        Self::List(TType::Struct, records.into_iter().map(Self::Record).collect())
    }

    pub fn texts(texts: &[String]) -> Self {
        Self::List(TType::String, texts.iter().map(|text| text.as_str().into()).collect())
    }

    pub fn pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self::Map(
            TType::String,
            TType::String,
            pairs
                .into_iter()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        )
    }

    pub fn text(&self) -> String {
        if let Self::Bytes(bytes) = self {
            String::from_utf8_lossy(bytes).into_owned()
        } else {
            String::new()
        }
    }

    pub fn record(&self) -> Record {
        if let Self::Record(record) = self {
            record.clone()
        } else {
            Record::default()
        }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(_, items) = self { items } else { &[] }
    }

    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Record(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    fn read(input: &mut dyn TInputProtocol, kind: TType, depth: usize, values: &mut usize) -> Result<Self> {
        let damage = |what| new_protocol_error(ProtocolErrorKind::InvalidData, what);
        let depth = depth.checked_sub(1).ok_or_else(|| damage("it nests too deep"))?;
        *values = values.checked_sub(1).ok_or_else(|| damage("it has too many values"))?;
        let mut inner = |input: &mut dyn TInputProtocol, kind| Self::read(input, kind, depth, values);
        Ok(match kind {
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::I8(input.read_i8()?),
            TType::I16 => Self::I16(input.read_i16()?),
            TType::I32 => Self::I32(input.read_i32()?),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => {
                let mut record = Record::default();
                input.read_struct_begin()?;
                while let TFieldIdentifier {
                    field_type,
                    id: Some(field),
                    ..
                } = input.read_field_begin()?
                    && field_type != TType::Stop
                {
                    record.0.insert(field, inner(input, field_type)?);
                    input.read_field_end()?;
                }
                input.read_struct_end()?;
                Self::Record(record)
            }
            TType::List => {
                let TListIdentifier { element_type, size } = input.read_list_begin()?;
                let items = (0..size).map(|_| inner(input, element_type)).collect::<Result<_>>()?;
                input.read_list_end()?;
                Self::List(element_type, items)
            }
            TType::Set => {
                let TSetIdentifier { element_type, size } = input.read_set_begin()?;
                let items = (0..size).map(|_| inner(input, element_type)).collect::<Result<_>>()?;
                input.read_set_end()?;
                Self::Set(element_type, items)
            }
            TType::Map => {
                let TMapIdentifier {
                    key_type,
                    value_type,
                    size,
                } = input.read_map_begin()?;
                let keys = key_type.unwrap_or(TType::String);
                let values = value_type.unwrap_or(TType::String);
                let pairs = (0..size)
                    .map(|_| Ok((inner(input, keys)?, inner(input, values)?)))
                    .collect::<Result<_>>()?;
                input.read_map_end()?;
                Self::Map(keys, values, pairs)
            }
            _ => return Err(damage("it has a value of no type that Hive uses")),
        })
    }

    fn write(&self, output: &mut dyn TOutputProtocol) -> Result<()> {
        match self {
            Self::Bool(flag) => output.write_bool(*flag),
            Self::I8(number) => output.write_i8(*number),
            Self::I16(number) => output.write_i16(*number),
            Self::I32(number) => output.write_i32(*number),
            Self::I64(number) => output.write_i64(*number),
            Self::Double(number) => output.write_double(*number),
            Self::Bytes(bytes) => output.write_bytes(bytes),
            Self::Record(record) => record.write(output),
            Self::List(kind, items) => {
                output.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                for item in items.iter() {
                    item.write(output)?;
                }
                output.write_list_end()
            }
            Self::Set(kind, items) => {
                output.write_set_begin(&TSetIdentifier::new(*kind, items.len() as i32))?;
                for item in items.iter() {
                    item.write(output)?;
                }
                output.write_set_end()
            }
            Self::Map(keys, values, pairs) => {
                output.write_map_begin(&TMapIdentifier::new(*keys, *values, pairs.len() as i32))?;
                for (key, value) in pairs.iter() {
                    key.write(output)?;
                    value.write(output)?;
                }
                output.write_map_end()
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<Record> for Value {
    fn from(record: Record) -> Self {
        Self::Record(record)
    }
}
