//! Gathers documents into batches of a bounded size.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, Schema, SchemaRef};
use bson::RawDocument;
use jiff::tz::TimeZone;

use super::fields::Fields;
use super::losses::Losses;
use super::rules::{OnBadValue, Rules};
use super::spec::ColumnSpec;
use crate::value::Fault;

/// A batch ends at a size in Arrow, which for sparse documents is far more than their own. Handing
/// one over costs something for each column, so the size grows with their number, within these bounds.
const BATCH_BYTES: RangeInclusive<usize> = 8 << 20..=24 << 20;
const BYTES_FOR_EACH_COLUMN: usize = 32 << 10;

pub struct Decoder {
    schema: SchemaRef,
    fields: Fields,
    rules: Rules,
    rows: usize,
    bytes: usize,
    max_bytes: usize,
    skipped: u64,
}

pub fn schema(columns: &[ColumnSpec]) -> SchemaRef {
    Arc::new(Schema::new(
        columns
            .iter()
            .map(|column| column.kind.to_arrow(&column.name))
            .collect::<Vec<_>>(),
    ))
}

impl Decoder {
    pub fn new(columns: Vec<ColumnSpec>, on_bad_value: OnBadValue, zone: Option<TimeZone>) -> Self {
        let schema = schema(&columns);
        let rules = Rules {
            on_bad_value,
            zone,
            nulled: 0,
            faults: Vec::new(),
            row_bytes: 0,
            is_trial: false,
        };
        let max_bytes = schema.flattened_fields().len() * BYTES_FOR_EACH_COLUMN;
        let max_bytes = max_bytes.clamp(*BATCH_BYTES.start(), *BATCH_BYTES.end());
        Self {
            schema,
            fields: Fields::new(columns),
            rules,
            rows: 0,
            bytes: 0,
            max_bytes,
            skipped: 0,
        }
    }

    pub fn ignore_other_fields(&mut self) {
        self.fields.ignore_others();
    }

    pub fn count_other_fields(&mut self) {
        self.fields.count_others();
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        [
            ("nulled_values", self.rules.nulled),
            ("skipped_documents", self.skipped),
        ]
        .into_iter()
        .chain(self.losses().counts())
    }

    /// What the columns did not hold as it was, over all the documents so far.
    pub fn losses(&self) -> Losses {
        let mut losses = Losses::default();
        self.fields.report("", &mut losses);
        losses
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= self.max_bytes
    }

    /// The bad values of the last document, which were made NULL or had the document skipped.
    pub fn faults(&self) -> &[Fault] {
        &self.rules.faults
    }

    /// Adds the document as a whole row, or adds nothing.
    pub fn push(&mut self, document: &RawDocument) -> Result<(), String> {
        self.rules.faults.clear();
        self.rules.row_bytes = self.fields.width();
        let Err(fault) = self.fields.push(self.rows, document, &mut self.rules) else {
            self.rows += 1;
            self.bytes += self.rules.row_bytes;
            return Ok(());
        };
        self.fields.truncate(self.rows);
        match fault {
            Fault::Corrupt(problem) => return Err(problem),
            Fault::BadValue { .. } if self.rules.on_bad_value == OnBadValue::Skip => {
                self.skipped += 1;
                self.rules.faults.push(fault);
                return Ok(());
            }
            Fault::BadValue { .. } => {}
        }
        // What `null` has not forgiven keeps the rest of the document from being read.
        let policies = if self.rules.on_bad_value == OnBadValue::Null {
            "\"skip\""
        } else {
            "\"null\" or \"skip\""
        };
        Err(format!(
            "{fault}. To go on regardless, set `on_bad_value` to {policies}"
        ))
    }

    /// Takes the rows that were added since the last call, as one batch.
    pub fn finish(&mut self) -> Result<RecordBatch, ArrowError> {
        let rows = std::mem::take(&mut self.rows);
        self.bytes = 0;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(self.schema(), self.fields.finish(rows, self.schema.fields())?, &options)
    }
}
