//! From BSON documents to Arrow batches. The column's type decides each conversion.

mod column;
mod convert;
mod decimal;
mod fields;
mod infer;
#[cfg(test)]
pub mod tests;
mod text;
pub mod time;

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use bson::RawDocument;
use fields::Fields;
pub use infer::Inference;
use infer::Seen;
use jiff::tz::TimeZone;
pub use text::describe;
use unmoor_columns::HiveType;

pub struct ColumnSpec {
    pub name: String,
    /// The keys that lead to its value; none for the whole document.
    path: Vec<String>,
    kind: HiveType,
    /// What the sample held here, for an inferred column.
    seen: Option<Seen>,
}

impl ColumnSpec {
    pub fn declared(name: String, path: Vec<String>, kind: HiveType) -> Self {
        Self { name, path, kind, seen: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnBadValue {
    Fail,
    Null,
    Skip,
}

/// Why a document gave no row.
enum Fault {
    /// `on_bad_value` decides what becomes of it.
    BadValue {
        path: Vec<String>,
        problem: String,
    },
    Corrupt(String),
}

impl Fault {
    fn bad(problem: String) -> Self {
        Self::BadValue { path: Vec::new(), problem }
    }

    /// The same fault, seen from one level further out.
    fn within(mut self, key: &str) -> Self {
        if let Self::BadValue { path, .. } = &mut self {
            path.insert(0, key.to_owned());
        }
        self
    }
}

impl From<bson::error::Error> for Fault {
    fn from(error: bson::error::Error) -> Self {
        Self::Corrupt(format!("the document is corrupt: {error}"))
    }
}

/// What every column's conversion goes by.
struct Rules {
    on_bad_value: OnBadValue,
    /// `None` for UTC.
    zone: Option<TimeZone>,
    nulled: u64,
}

impl Rules {
    /// Passes `fault` on, unless it is a bad value that is to become NULL.
    fn forgive(&mut self, fault: Fault) -> Result<(), Fault> {
        if !matches!((&fault, self.on_bad_value), (Fault::BadValue { .. }, OnBadValue::Null)) {
            return Err(fault);
        }
        self.nulled += 1;
        Ok(())
    }
}

pub struct Decoder {
    schema: SchemaRef,
    fields: Fields,
    rules: Rules,
    rows: usize,
    skipped: u64,
}

impl Decoder {
    pub fn new(columns: Vec<ColumnSpec>, on_bad_value: OnBadValue, zone: Option<TimeZone>) -> Self {
        let schema =
            Arc::new(Schema::new(columns.iter().map(|column| column.kind.to_arrow(&column.name)).collect::<Vec<_>>()));
        Self {
            schema,
            fields: Fields::new(columns),
            rules: Rules { on_bad_value, zone, nulled: 0 },
            rows: 0,
            skipped: 0,
        }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn counts(&self) -> [(&'static str, u64); 2] {
        [("nulled_values", self.rules.nulled), ("skipped_documents", self.skipped)]
    }

    /// The paths of columns that no document so far has had, which may be misspelt.
    pub fn unmatched(&self) -> Vec<String> {
        self.fields.unmatched()
    }

    /// Adds a whole row or nothing.
    pub fn push(&mut self, document: &RawDocument) -> Result<(), String> {
        let Err(fault) = self.fields.push(document, &mut self.rules) else {
            self.rows += 1;
            return Ok(());
        };
        self.fields.truncate(self.rows);
        match fault {
            Fault::BadValue { .. } if self.rules.on_bad_value == OnBadValue::Skip => self.skipped += 1,
            Fault::BadValue { path, problem } => {
                let subject =
                    if path.is_empty() { "the document".to_owned() } else { format!("field `{}`", path.join(".")) };
                return Err(format!(
                    "{subject} {problem}. To go on regardless, set `on_bad_value` to \"null\" or \"skip\""
                ));
            }
            Fault::Corrupt(problem) => return Err(problem),
        }
        Ok(())
    }

    /// The rows since the last call.
    pub fn finish(&mut self) -> Result<RecordBatch, ArrowError> {
        let options = RecordBatchOptions::new().with_row_count(Some(std::mem::take(&mut self.rows)));
        RecordBatch::try_new_with_options(self.schema(), self.fields.finish(self.schema.fields())?, &options)
    }
}
