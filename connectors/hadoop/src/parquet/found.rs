//! What the footer of any writer's file says, in Hive's types.

use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::Type;
use unmoor_columns::HiveType;
use unmoor_hadoop_services::FileSystem;
use unmoor_records::Error;
use unmoor_spi::Handle;

use super::schema::{NAME, Timestamps};

const MAX_FOOTER_BYTES: u64 = 64 << 20;

pub struct Found {
    /// Each with `None` if Hive has no such type.
    pub columns: Vec<(String, Option<HiveType>)>,
    /// How it has its timestamps, if it has any and is this sink's.
    pub timestamps: Option<Timestamps>,
    pub rows: u64,
}

impl Found {
    /// `None` if it is no Parquet file, or has just been overwritten.
    pub fn read(files: &Handle<dyn FileSystem>, path: &str) -> Result<Option<Self>, Error> {
        let tail = |length| match files.read(path, length)? {
            Err(_) if files.status(path)??.is_none() => Ok(Vec::new()),
            bytes => bytes,
        };
        let end = tail(8)?;
        let Some(length) = end.strip_suffix(b"PAR1").and_then(|length| length.as_array()) else { return Ok(None) };
        let length = u64::from(u32::from_le_bytes(*length)).min(MAX_FOOTER_BYTES);
        let footer = tail(length + 8)?;
        let Some(Ok(metadata)) = footer.get(..length as usize).map(ParquetMetaDataReader::decode_metadata) else {
            return Ok(None);
        };

        let schema = metadata.file_metadata().schema_descr();
        let timestamps =
            schema.columns().iter().find_map(|leaf| match (leaf.physical_type(), leaf.logical_type_ref()) {
                (Physical::INT96, _) => Some(Timestamps::Int96),
                (_, Some(LogicalType::Timestamp { .. })) => Some(Timestamps::Int64),
                _ => None,
            });
        Ok(Some(Self {
            columns: fields(schema.root_schema()).collect(),
            timestamps: timestamps.filter(|_| schema.name() == NAME),
            rows: metadata.file_metadata().num_rows().unsigned_abs(),
        }))
    }
}

/// Without those that have only ever been NULL, and so have no type.
fn fields(group: &Type) -> impl Iterator<Item = (String, Option<HiveType>)> {
    let has_type =
        |field: &&std::sync::Arc<Type>| field.get_basic_info().logical_type_ref() != Some(&LogicalType::Unknown);
    group.get_fields().iter().filter(has_type).map(|field| (field.name().to_owned(), kind(field)))
}

fn kind(field: &Type) -> Option<HiveType> {
    let info = field.get_basic_info();
    let one = single(field);
    if info.has_repetition() && info.repetition() == Repetition::REPEATED {
        Some(HiveType::Array(one?.into()))
    } else {
        one
    }
}

/// The type of one value, however often the field repeats.
fn single(field: &Type) -> Option<HiveType> {
    let annotation = field.get_basic_info().converted_type();
    if field.is_primitive() {
        return scalar(field, annotation);
    }
    match (annotation, field.get_fields()) {
        // Old writers have the items themselves repeat.
        (ConvertedType::LIST, [middle])
            if middle.is_primitive() || middle.get_fields().len() != 1 || middle.name() == "array" =>
        {
            kind(middle)
        }
        (ConvertedType::LIST, [middle]) => Some(HiveType::Array(kind(&middle.get_fields()[0])?.into())),
        (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [entry]) if entry.is_group() => match entry.get_fields() {
            [key, value] => Some(HiveType::Map(kind(key)?.into(), kind(value)?.into())),
            _ => None,
        },
        _ => fields(field)
            .map(|(name, kind)| Some((name.to_lowercase(), kind?)))
            .collect::<Option<_>>()
            .map(HiveType::Struct),
    }
}

fn scalar(field: &Type, annotation: ConvertedType) -> Option<HiveType> {
    use ConvertedType::*;
    Some(match (field.get_physical_type(), annotation, field.get_basic_info().logical_type_ref()) {
        (Physical::INT96, ..)
        | (_, TIMESTAMP_MILLIS | TIMESTAMP_MICROS, _)
        | (.., Some(LogicalType::Timestamp { .. })) => HiveType::Timestamp,
        (_, DECIMAL, _) => {
            let precision = u8::try_from(field.get_precision()).ok().filter(|digits| *digits <= 38)?;
            HiveType::Decimal { precision, scale: field.get_scale().try_into().ok()? }
        }
        (_, UTF8 | ENUM | JSON, _) => HiveType::String,
        (_, DATE, _) => HiveType::Date,
        (_, INT_8, _) => HiveType::TinyInt,
        (_, INT_16, _) => HiveType::SmallInt,
        (_, INT_32, _) | (Physical::INT32, NONE, None) => HiveType::Int,
        (_, INT_64, _) | (Physical::INT64, NONE, None) => HiveType::BigInt,
        (Physical::BOOLEAN, ..) => HiveType::Boolean,
        (Physical::FLOAT, ..) => HiveType::Float,
        (Physical::DOUBLE, ..) => HiveType::Double,
        (Physical::BYTE_ARRAY, NONE, None) => HiveType::Binary,
        _ => return None,
    })
}
