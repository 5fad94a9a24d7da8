//! Rows as bytes. Only what is present takes room, so the cost of sorting and buffering rows
//! follows their data and not their number of columns.
//!
//! | Value | Bytes |
//! |---|---|
//! | boolean, integer, date, timestamp, float | 8, as an `i64` or an `f64` |
//! | string, binary, decimal | its length, and that many |
//! | array | its length, and for each item 0 for NULL, or 1 and the item |
//! | map | an array of structs of a key and a value |
//! | struct, row | for each field that is not NULL, its position + 1 and its value; then 0 |

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BinaryArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

/// Packs the rows of a batch, or the structs of an array.
pub struct Packer<'a> {
    /// Each field to pack, or `None` for a column that the source lacks.
    fields: Vec<Option<Field<'a>>>,
    /// The fields that are looked at for each row.
    dense: Vec<usize>,
    /// Each row and field that has a value, in order, for the fields that are not `dense`.
    sparse: Vec<(usize, usize)>,
}

struct Field<'a> {
    nulls: Option<&'a NullBuffer>,
    content: Content<'a>,
}

enum Content<'a> {
    Words(Box<dyn Fn(usize) -> i64 + 'a>),
    Decimals(&'a [i128]),
    Bytes(BinaryArray),
    Lists(&'a [i32], Box<Field<'a>>),
    Structs(Packer<'a>),
}

impl<'a> Packer<'a> {
    pub fn new(arrays: impl Iterator<Item = Option<&'a ArrayRef>>) -> Self {
        let fields: Vec<_> = arrays.map(|array| Some(Field::new(&**array?))).collect();
        let mut dense = Vec::new();
        let mut sparse = Vec::new();
        for (position, field) in fields.iter().enumerate() {
            match field.as_ref().map(|field| field.nulls) {
                Some(Some(nulls)) if nulls.null_count() > nulls.len() / 16 * 15 => {
                    sparse.extend(nulls.valid_indices().map(|row| (row, position)));
                }
                Some(_) => dense.push(position),
                None => {}
            }
        }
        sparse.sort_unstable();
        Self { fields, dense, sparse }
    }

    pub fn pack(&self, row: usize, out: &mut Vec<u8>) {
        let rest = &self.sparse[self.sparse.partition_point(|&(other, _)| other < row)..];
        let sparse = rest
            .iter()
            .take_while(|&&(other, _)| other == row)
            .map(|(_, position)| position);
        for &position in self.dense.iter().chain(sparse) {
            if let Some(field) = self.fields[position].as_ref().filter(|field| field.has_value(row)) {
                put_number(position + 1, out);
                field.pack(row, out);
            }
        }
        out.push(0);
    }
}

impl<'a> Field<'a> {
    fn new(array: &'a dyn Array) -> Self {
        let bits = |float: f64| float.to_bits().cast_signed();
        let content = match array.data_type() {
            DataType::Float32 => {
                let value = values::<Float32Type>(array);
                Content::Words(Box::new(move |row| bits(value(row).into())))
            }
            DataType::Float64 => {
                let value = values::<Float64Type>(array);
                Content::Words(Box::new(move |row| bits(value(row))))
            }
            DataType::Decimal128(..) => Content::Decimals(array.as_primitive::<Decimal128Type>().values()),
            DataType::Utf8 | DataType::Binary => Content::Bytes(bytes_of(array)),
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                Content::Lists(lists.value_offsets(), Self::new(lists.values()).into())
            }
            DataType::Map(..) => Content::Lists(
                array.as_map().value_offsets(),
                Self::new(array.as_map().entries()).into(),
            ),
            DataType::Struct(_) => Content::Structs(Packer::new(array.as_struct().columns().iter().map(Some))),
            _ => Content::Words(integers(array)),
        };
        Self {
            nulls: array.nulls(),
            content,
        }
    }

    fn has_value(&self, row: usize) -> bool {
        self.nulls.is_none_or(|nulls| nulls.is_valid(row))
    }

    fn pack(&self, row: usize, out: &mut Vec<u8>) {
        let mut put_bytes = |bytes: &[u8]| {
            put_number(bytes.len(), out);
            out.extend_from_slice(bytes);
        };
        match &self.content {
            Content::Words(value) => out.extend(value(row).to_le_bytes()),
            Content::Decimals(values) => put_bytes(&values[row].to_be_bytes()),
            Content::Bytes(values) => put_bytes(values.value(row)),
            Content::Lists(offsets, items) => {
                let range = offsets[row] as usize..offsets[row + 1] as usize;
                put_number(range.len(), out);
                for item in range {
                    let is_valid = items.has_value(item);
                    out.push(is_valid.into());
                    if is_valid {
                        items.pack(item, out);
                    }
                }
            }
            Content::Structs(fields) => fields.pack(row, out),
        }
    }
}

/// Appends a number, seven bits to a byte, the lowest first. The top bit says that more follow.
pub fn put_number(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// What is left of a packed row.
pub struct Packed<'a>(pub &'a [u8]);

impl<'a> Packed<'a> {
    /// Reads a length, a position or a flag.
    pub fn number(&mut self) -> usize {
        let mut number = 0;
        let mut shift = 0;
        loop {
            let byte = self.take(1)[0];
            number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number;
            }
            shift += 7;
        }
    }

    pub fn word(&mut self) -> i64 {
        i64::from_le_bytes(*self.take(8).as_array().expect("it is 8 bytes"))
    }

    pub fn bytes(&mut self) -> &'a [u8] {
        let length = self.number();
        self.take(length)
    }

    fn take(&mut self, length: usize) -> &'a [u8] {
        self.0
            .split_off(..length)
            .expect("a row is unpacked as the type that it was packed as")
    }
}

fn values<T: ArrowPrimitiveType>(array: &dyn Array) -> impl Fn(usize) -> T::Native {
    let values = array.as_primitive::<T>().values();
    |row| values[row]
}

/// Reads an array of booleans, integers, dates or timestamps.
pub fn integers(array: &dyn Array) -> Box<dyn Fn(usize) -> i64 + '_> {
    fn widened<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array) -> Box<dyn Fn(usize) -> i64 + '_> {
        let value = values::<T>(array);
        Box::new(move |row| value(row).into())
    }
    match array.data_type() {
        DataType::Boolean => Box::new(|row| array.as_boolean().value(row).into()),
        DataType::Int8 => widened::<Int8Type>(array),
        DataType::Int16 => widened::<Int16Type>(array),
        DataType::Int32 => widened::<Int32Type>(array),
        DataType::Date32 => widened::<Date32Type>(array),
        DataType::Int64 => widened::<Int64Type>(array),
        _ => widened::<TimestampMicrosecondType>(array),
    }
}

/// An array of strings or binary values, as binary values.
pub fn bytes_of(array: &dyn Array) -> BinaryArray {
    array
        .as_string_opt::<i32>()
        .map_or_else(|| array.as_binary().clone(), |strings| strings.clone().into())
}
