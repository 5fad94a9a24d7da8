//! A query's result, with each value as the database has it. The source reads through this, and the sink reads back.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::Fields;
use unmoor_records::Error;

use crate::database::{Answer, Database};
use crate::dialect::{Reading, usual_field};
use crate::values::in_column;

pub struct Rows {
    answer: Answer,
    /// The usual type of each column, which its arrays have yet to be converted to.
    pub fields: Fields,
    rows_to_skip: usize,
    guards: Vec<Error>,
}

impl Rows {
    pub fn start(database: &Database, reading: Reading) -> Result<Self, Error> {
        let answer = database.query(&reading.sql, reading.options)?;
        let as_driver_says = || answer.schema.fields().iter().map(|field| usual_field(field)).collect();
        Ok(Self {
            fields: reading.fields.unwrap_or_else(as_driver_says),
            answer,
            rows_to_skip: reading.skipped_rows,
            guards: reading.guards,
        })
    }

    /// The columns of the next batch, in the driver's types.
    pub fn next(&mut self, database: &Database) -> Result<Option<Vec<ArrayRef>>, Error> {
        let Some(batch) = database.next_batch(&mut self.answer)? else {
            return Ok(None);
        };
        let skipped = self.rows_to_skip.min(batch.num_rows());
        self.rows_to_skip -= skipped;
        let batch = batch.slice(skipped, batch.num_rows() - skipped);

        let (columns, flags) = batch.columns().split_at(self.fields.len());
        for (flag, error) in flags.iter().zip(&self.guards) {
            if flag.as_boolean().true_count() > 0 {
                return Err(error.clone());
            }
        }
        for (column, field) in columns.iter().zip(&self.fields) {
            // SQLite lets any bytes be text, and Arrow takes a driver's word.
            column
                .to_data()
                .validate_full()
                .map_err(|error| in_column(field.name())(error.to_string()))?;
        }
        Ok(Some(columns.to_vec()))
    }
}
