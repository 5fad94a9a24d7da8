//! Schemas and batches, whose wire forms have addresses. A buffer is copied once, into shared memory.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch, RecordBatchOptions, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use arrow_schema::ffi::{FFI_ArrowSchema, Flags};
use arrow_schema::{ArrowError, DataType, Schema};

use crate::Value;
use crate::interface::bridge::fault::{Fault, Result, ensure};
use crate::interface::bridge::message::{Reader, Writer};
use crate::interface::depth::{self, has_stack_for};
use crate::interface::value::{Record, Sealed};

/// Arrow's own functions recurse, with large frames.
const MAX_DEPTH: usize = 64;
const STACK_OF_A_LEVEL: usize = 16 << 10;

/// A slice that has fewer bytes than this beyond its own is sent as it is.
const MAX_SLACK: usize = 4096;

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        Self::refused(format_args!("its Arrow data is not valid: {error}"))
    }
}

pub fn has_addresses<T: Record>() -> bool {
    [TypeId::of::<Schema>(), TypeId::of::<RecordBatch>()].contains(&TypeId::of::<T>())
}

/// # Safety
///
/// As for lifting `wire`.
pub unsafe fn write<T: Record>(wire: Sealed<T>, message: &mut Writer) -> Result<()> {
    // SAFETY: the caller's promise.
    let value: &dyn Any = &unsafe { T::lift(wire, Location::caller()) };
    match value.downcast_ref() {
        Some(batch) => write_batch(batch, message),
        None => write_schema(value.downcast_ref().expect("it has addresses"), message),
    }
}

pub fn read<T: Record>(message: &mut Reader) -> Result<Sealed<T>> {
    let schema = Schema::try_from(&read_type(message, 0)?)?;
    let value: Box<dyn Any> = if TypeId::of::<T>() == TypeId::of::<Schema>() {
        Box::new(schema)
    } else {
        Box::new(read_batch(schema, message)?)
    };
    Ok(T::lower(*value.downcast().expect("it has addresses")))
}

fn write_schema(schema: &Schema, message: &mut Writer) -> Result<()> {
    write_type(&FFI_ArrowSchema::try_from(schema)?, message)
}

/// The C data interface has one kind of node for every type.
fn write_type(node: &FFI_ArrowSchema, message: &mut Writer) -> Result<()> {
    message.bytes(node.format().as_bytes())?;
    message.bytes(node.name().unwrap_or_default().as_bytes())?;
    message.byte(node.flags().map_or(0, |flags| flags.bits() as u8));
    let metadata = node.metadata()?;
    message.size(metadata.len());
    for (key, value) in metadata {
        message.bytes(key.as_bytes())?;
        message.bytes(value.as_bytes())?;
    }
    message.size(node.children().count());
    message.flag(node.dictionary().is_some());
    for inner in node.children().chain(node.dictionary()) {
        write_type(inner, message)?;
    }
    Ok(())
}

fn read_type(message: &mut Reader, depth: usize) -> Result<FFI_ArrowSchema> {
    if depth > MAX_DEPTH {
        return Err(Fault::refused(format_args!(
            "an Arrow type is nested more than {MAX_DEPTH} deep"
        )));
    }
    if depth > 2 && !has_stack_for(depth * STACK_OF_A_LEVEL) {
        return Err(Fault::Failed(depth::MESSAGE.to_owned()));
    }
    let format = message.text()?;
    let name = message.text()?;
    ensure(!format.contains('\0'), "it sent no Arrow type")?;
    let flags = Flags::from_bits_truncate(message.byte()?.into());
    let mut metadata = HashMap::new();
    for _ in 0..message.count(2 * size_of::<String>())? {
        metadata.insert(message.text()?, message.text()?);
    }
    let count = message.count(size_of::<FFI_ArrowSchema>())?;
    let has_dictionary = message.flag()?;
    let mut inner = || read_type(message, depth + 1);
    let children = (0..count).map(|_| inner()).collect::<Result<_>>()?;
    let dictionary = has_dictionary.then(inner).transpose()?;

    let node = FFI_ArrowSchema::try_new(&format, children, dictionary)?;
    let node = node.with_name(&name)?.with_flags(flags)?;
    // SAFETY: this side has made the node, so its private data is Arrow's own.
    Ok(unsafe { node.with_metadata(metadata) }?)
}

fn write_batch(batch: &RecordBatch, message: &mut Writer) -> Result<()> {
    write_schema(batch.schema_ref(), message)?;
    message.size(batch.num_rows());
    for column in batch.columns() {
        write_array(&trimmed(column.to_data())?, message)?;
    }
    Ok(())
}

fn read_batch(schema: Schema, message: &mut Reader) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(message.size()?));
    let mut columns = Vec::new();
    for field in schema.fields() {
        columns.push(make_array(read_array(field.data_type(), message)?));
    }
    Ok(RecordBatch::try_new_with_options(Arc::new(schema), columns, &options)?)
}

fn trimmed(array: ArrayData) -> Result<ArrayData> {
    if !has_slack(&array) {
        return Ok(array);
    }
    let mut copy = MutableArrayData::new(vec![&array], false, array.len());
    copy.try_extend(0, 0, array.len())?;
    Ok(copy.freeze())
}

/// Whether it is mostly unused. A slice of text or of lists has all the values of the array that it was cut from.
fn has_slack(array: &ArrayData) -> bool {
    use DataType::*;
    let rows = array.len();
    let used = match array.data_type() {
        Dictionary(..) => return false,
        _ if rows == 0 => return array.get_buffer_memory_size() > MAX_SLACK,
        Utf8 | Binary | List(_) | Map(..) => (array.buffer::<i32>(0)[rows] - array.buffer::<i32>(0)[0]) as usize,
        LargeUtf8 | LargeBinary | LargeList(_) => (array.buffer::<i64>(0)[rows] - array.buffer::<i64>(0)[0]) as usize,
        _ => return array.child_data().iter().any(has_slack),
    };
    match array.child_data() {
        [items] if items.len() > 2 * used => items.get_buffer_memory_size() > MAX_SLACK,
        [items] => has_slack(items),
        _ => array.buffers()[1].len() > 2 * used + MAX_SLACK,
    }
}

fn write_array(array: &ArrayData, message: &mut Writer) -> Result<()> {
    message.size(array.len());
    message.size(array.offset());
    message.flag(array.nulls().is_some());
    if let Some(nulls) = array.nulls() {
        let bytes = nulls.offset() / 8..(nulls.offset() + nulls.len()).div_ceil(8);
        message.byte((nulls.offset() % 8) as u8);
        message.buffer(&nulls.buffer()[bytes])?;
    }
    message.size(array.buffers().len());
    for buffer in array.buffers() {
        message.buffer(buffer)?;
    }
    for child in array.child_data() {
        write_array(child, message)?;
    }
    Ok(())
}

fn read_array(data_type: &DataType, message: &mut Reader) -> Result<ArrayData> {
    let length = message.size()?;
    let offset = message.size()?;
    // Rows of nulls or of empty structs take no bytes, but whoever gets them may go through each.
    message.charge(length.saturating_add(offset) / 8)?;
    let mut array = ArrayData::builder(data_type.clone()).len(length).offset(offset);
    if message.flag()? {
        let start = usize::from(message.byte()?);
        let bits = Buffer::from(message.buffer()?);
        ensure((start + length).div_ceil(8) <= bits.len(), "it sent too few null flags")?;
        array = array.nulls(Some(NullBuffer::new(BooleanBuffer::new(bits, start, length))));
    }
    for index in 0..message.count(size_of::<Buffer>())? {
        let buffer = message.buffer()?;
        // Each view's text is checked by itself, and all of them may be the same long one.
        if index == 0 && *data_type == DataType::Utf8View {
            for [a, b, c, d, ..] in buffer.as_chunks::<16>().0 {
                message.charge(u32::from_le_bytes([*a, *b, *c, *d]) as usize)?;
            }
        }
        array = array.add_buffer(buffer.into());
    }
    for child in child_types(data_type) {
        array = array.add_child_data(read_array(child, message)?);
    }
    // This validates all of it.
    Ok(array.align_buffers(true).build()?)
}

fn child_types(data_type: &DataType) -> Vec<&DataType> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) | Map(item, _) => {
            vec![item.data_type()]
        }
        Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field.data_type()).collect(),
        RunEndEncoded(ends, values) => vec![ends.data_type(), values.data_type()],
        Dictionary(_, values) => vec![values],
        _ => Vec::new(),
    }
}
