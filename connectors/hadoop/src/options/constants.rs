//! Columns whose one value the job file gives.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int8Array, Int16Array, Int32Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use jiff::civil::{Date, DateTime, date};
use unmoor_records::{ColumnType, Entry, Error, Options, Setting};

#[derive(Clone)]
pub struct Constant {
    pub name: String,
    pub text: String,
    pub kind: ColumnType,
    /// Whether the job gives the constant's type. If not, a table's column has the last word on it.
    pub is_declared: bool,
}

/// Reads `name = value` and `name = { type = "...", value = ... }`.
pub fn parse(options: &Options) -> Result<Vec<Constant>, Error> {
    let Some(table) = options.table("constants")? else {
        return Ok(Vec::new());
    };
    let constant = |Entry { key, value, .. }: &Entry| {
        let (kind, text) = match value {
            Setting::Table(entries) => {
                let inner = table.with_entries(entries.clone());
                inner.allow(&["type", "value"])?;
                let kind = inner.required("type")?.parse();
                let kind = kind.map_err(|error| table.invalid(key, format!("has no valid type: {error}")))?;
                (kind, inner.get("value").and_then(Setting::spelling))
            }
            Setting::Integer(_) => (ColumnType::BigInt, value.spelling()),
            Setting::Float(_) => (ColumnType::Double, value.spelling()),
            Setting::Boolean(_) => (ColumnType::Boolean, value.spelling()),
            _ => (ColumnType::String, value.spelling()),
        };
        let text = text.ok_or_else(|| table.invalid(key, "must be a value, or { type = \"...\", value = ... }"))?;
        Ok(Constant {
            name: key.clone(),
            text,
            kind,
            is_declared: matches!(value, Setting::Table(_)),
        })
    };
    table.entries().iter().map(constant).collect()
}

/// The value that `text` spells, `rows` times. `None` if it is no `kind`, or no constant can be.
pub fn repeat(text: &str, kind: &ColumnType, rows: usize) -> Option<ArrayRef> {
    const EPOCH: Date = date(1970, 1, 1);
    let texts = |limit: usize| {
        let fits = text.chars().count() <= limit;
        fits.then(|| Arc::new(StringArray::from_iter_values(repeat_n(text, rows))) as ArrayRef)
    };
    Some(match *kind {
        ColumnType::String => texts(usize::MAX)?,
        ColumnType::Varchar(limit) => texts(limit.into())?,
        ColumnType::Char(limit) => texts(limit.into())?,
        ColumnType::Boolean => Arc::new(BooleanArray::from(vec![text.parse::<bool>().ok()?; rows])),
        ColumnType::TinyInt => Arc::new(Int8Array::from_value(text.parse().ok()?, rows)),
        ColumnType::SmallInt => Arc::new(Int16Array::from_value(text.parse().ok()?, rows)),
        ColumnType::Int => Arc::new(Int32Array::from_value(text.parse().ok()?, rows)),
        ColumnType::BigInt => Arc::new(Int64Array::from_value(text.parse().ok()?, rows)),
        ColumnType::Double => Arc::new(Float64Array::from_value(text.parse().ok()?, rows)),
        ColumnType::Date => {
            // jiff would drop a time without a word.
            if text.contains(['T', 't', ' ']) {
                return None;
            }
            let day = text.parse::<Date>().ok()?;
            Arc::new(Date32Array::from_value((day - EPOCH).get_days(), rows))
        }
        ColumnType::Timestamp => {
            let since = match text.parse::<jiff::Timestamp>() {
                Ok(instant) => instant.as_duration(),
                Err(_) => text.parse::<DateTime>().ok()?.duration_since(EPOCH.into()),
            };
            if since.subsec_nanos() % 1000 != 0 {
                return None;
            }
            let micros = i64::try_from(since.as_micros()).ok()?;
            Arc::new(TimestampMicrosecondArray::from_value(micros, rows).with_timezone("UTC"))
        }
        _ => return None,
    })
}
