//! What the footer of any writer's file says, in Hive's types.

use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::Type;
use unmoor_hadoop_services::FileSystem;
use unmoor_records::{ColumnType, Error};
use unmoor_spi::Handle;

use super::schema::{NAME, Timestamps};

const MAX_FOOTER_BYTES: u64 = 64 << 20;

pub struct Found {
    /// Each column's name and type. The type is `None` if Hive has no such type.
    pub columns: Vec<(String, Option<ColumnType>)>,
    /// How the file stores its timestamps, if it has any and this sink wrote it.
    pub timestamps: Option<Timestamps>,
    pub rows: u64,
}

impl Found {
    /// Reads the footer at `path`. Returns `None` if that is no Parquet file, or has just been overwritten.
    pub fn read(files: &Handle<dyn FileSystem>, path: &str) -> Result<Option<Self>, Error> {
        let tail = |length| match files.read(path, length) {
            Err(_) if files.status(path)?.is_none() => Ok(Vec::new()),
            bytes => bytes,
        };
        let end = tail(8)?;
        let Some(length) = end.strip_suffix(b"PAR1").and_then(|length| length.as_array()) else {
            return Ok(None);
        };
        let length = u64::from(u32::from_le_bytes(*length)).min(MAX_FOOTER_BYTES);
        let footer = tail(length + 8)?;
        let Some(Ok(metadata)) = footer
            .get(..length as usize)
            .map(ParquetMetaDataReader::decode_metadata)
        else {
            return Ok(None);
        };

        let schema = metadata.file_metadata().schema_descr();
        let timestamps =
            schema
                .columns()
                .iter()
                .find_map(|leaf| match (leaf.physical_type(), leaf.logical_type_ref()) {
                    (Physical::INT96, _) => Some(Timestamps::Int96),
                    (_, Some(LogicalType::Timestamp { .. })) => Some(Timestamps::Int64),
                    _ => None,
                });
        Ok(Some(Self {
            columns: fields(schema.root_schema()).collect(),
            timestamps: if schema.name() == NAME { timestamps } else { None },
            rows: metadata.file_metadata().num_rows().unsigned_abs(),
        }))
    }
}

/// The fields of `group`, without those that have only ever been NULL and so have no type.
fn fields(group: &Type) -> impl Iterator<Item = (String, Option<ColumnType>)> {
    let has_type =
        |field: &&std::sync::Arc<Type>| field.get_basic_info().logical_type_ref() != Some(&LogicalType::Unknown);
    group
        .get_fields()
        .iter()
        .filter(has_type)
        .map(|field| (field.name().to_owned(), kind(field)))
}

fn kind(field: &Type) -> Option<ColumnType> {
    let info = field.get_basic_info();
    let one = single(field);
    if info.has_repetition() && info.repetition() == Repetition::REPEATED {
        Some(ColumnType::Array(one?.into()))
    } else {
        one
    }
}

/// The type of one value, however often the field repeats.
fn single(field: &Type) -> Option<ColumnType> {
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
        (ConvertedType::LIST, [middle]) => Some(ColumnType::Array(kind(&middle.get_fields()[0])?.into())),
        (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [entry]) if entry.is_group() => match entry.get_fields() {
            [key, value] => Some(ColumnType::Map(kind(key)?.into(), kind(value)?.into())),
            _ => None,
        },
        _ => fields(field)
            .map(|(name, kind)| Some((name.to_lowercase(), kind?)))
            .collect::<Option<_>>()
            .map(ColumnType::Struct),
    }
}

fn scalar(field: &Type, annotation: ConvertedType) -> Option<ColumnType> {
    use ConvertedType::*;
    Some(
        match (
            field.get_physical_type(),
            annotation,
            field.get_basic_info().logical_type_ref(),
        ) {
            (Physical::INT96, ..)
            | (_, TIMESTAMP_MILLIS | TIMESTAMP_MICROS, _)
            | (.., Some(LogicalType::Timestamp { .. })) => ColumnType::Timestamp,
            (_, DECIMAL, _) => {
                let precision = u8::try_from(field.get_precision())
                    .ok()
                    .filter(|digits| *digits <= 38)?;
                ColumnType::Decimal {
                    precision,
                    scale: field.get_scale().try_into().ok()?,
                }
            }
            (_, UTF8 | ENUM | JSON, _) => ColumnType::String,
            (_, DATE, _) => ColumnType::Date,
            (_, INT_8, _) => ColumnType::TinyInt,
            (_, INT_16, _) => ColumnType::SmallInt,
            (_, INT_32, _) | (Physical::INT32, NONE, None) => ColumnType::Int,
            (_, INT_64, _) | (Physical::INT64, NONE, None) => ColumnType::BigInt,
            (Physical::BOOLEAN, ..) => ColumnType::Boolean,
            (Physical::FLOAT, ..) => ColumnType::Float,
            (Physical::DOUBLE, ..) => ColumnType::Double,
            (Physical::BYTE_ARRAY, NONE, None) => ColumnType::Binary,
            _ => return None,
        },
    )
}
