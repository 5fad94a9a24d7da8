//! Writes to a database whose SQL is not known, by ADBC's own calls and within one transaction.

use std::sync::Arc;

use adbc_core::options::IngestMode;
use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema, SchemaRef};
use unmoor_records::{Batch, Columns, Commit, Committed, Error, Stream, Supervisor, Target};
use unmoor_spi::Handle;

use super::target::{Mode, TargetTable};
use crate::database::{Database, Destination};
use crate::values::{convert, in_column};

pub struct Direct {
    database: Database,
    target: TargetTable,
    /// The columns as the driver gets them.
    schema: SchemaRef,
    has_dropped_table: bool,
    rows: u64,
}

pub fn describe(target: &TargetTable, columns: &Columns) -> Target {
    let fields = columns.0.fields().iter();
    Target {
        description: target.action(),
        columns: fields
            .map(|field| (field.name().clone(), field.data_type().to_string()))
            .collect(),
    }
}

impl Direct {
    pub fn start(database: Database, target: TargetTable, columns: &Columns) -> Result<Self, Error> {
        let unverified = "this database's SQL is not known, so its rows cannot be read back, and its driver may change values unseen";
        database.supervisor.ask_to_lose("unverified_values", unverified)?;
        let existing = database.table_schema(&target.name);
        let (mode, schema) = match (target.mode, &existing) {
            (Mode::Append, Some(table)) => (IngestMode::Append, as_in_table(columns, table)?),
            (Mode::Replace, Some(_)) => {
                let message = "ADBC cannot empty a table: `mode = \"recreate\"` drops it and makes it anew";
                return Err(Error::Invalid(message.to_owned()));
            }
            (Mode::Recreate, Some(_)) => (IngestMode::Replace, columns.0.clone()),
            _ => (IngestMode::Create, columns.0.clone()),
        };
        database.stop_autocommit()?;
        database.ingest(
            Destination::Table(&target.name, mode),
            RecordBatch::new_empty(schema.clone()),
        )?;
        Ok(Self {
            has_dropped_table: existing.is_some() && target.mode.removes_rows(),
            database,
            target,
            schema,
            rows: 0,
        })
    }
}

/// Some drivers go by the columns' positions, and some copy their bytes whatever the types. So both have to be the table's.
fn as_in_table(columns: &Columns, table: &Schema) -> Result<SchemaRef, Error> {
    let names = |schema: &Schema| Vec::from_iter(schema.fields().iter().map(|field| field.name().to_lowercase()));
    if names(&columns.0) != names(table) {
        let wanted = names(table).join(", ");
        return Err(Error::Invalid(format!(
            "the source has to have the table's columns, in their order: {wanted}"
        )));
    }
    let fields = table
        .fields()
        .iter()
        .map(|field| Field::new(field.name(), field.data_type().clone(), true));
    Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
}

impl Stream for Direct {
    fn write(&mut self, Batch(batch): Batch) -> Result<(), Error> {
        let mut arrays = Vec::new();
        for (array, field) in batch.columns().iter().zip(self.schema.fields()) {
            arrays.push(convert(array, field.data_type()).map_err(in_column(field.name()))?);
        }
        let converted = RecordBatch::try_new(self.schema.clone(), arrays)?;
        self.database
            .ingest(Destination::Table(&self.target.name, IngestMode::Append), converted)?;
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    fn stage(self) -> Result<Handle<dyn Commit>, Error> {
        if self.rows == 0 && self.has_dropped_table {
            self.target.ask_to_empty(&self.database.supervisor)?;
        }
        Ok(Handle::new(self))
    }
}

impl Commit for Direct {
    fn commit(mut self) -> Result<Committed, Error> {
        self.database.ignore_cancellation();
        self.database.commit()?;
        Ok(self.target.committed(self.rows))
    }
}
