//! Takes a job's rows into a temporary table, and proves that the target will hold them as they are.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use unmoor_records::{Batch, Columns, Commit, Error, Stream, Supervisor};
use unmoor_spi::Handle;

use super::layout::{Column, Layout};
use super::publish::{STAGING_TABLE, Verified, staged_name};
use super::target::TargetTable;
use crate::database::{Database, Destination};
use crate::dialect::{Dialect, Form};
use crate::rows::Rows;
use crate::sql::Sql;
use crate::values::{Checksum, convert, in_column, to_json, type_name};

/// Types that refuse a text or keep its meaning, and print it in their own way.
const PARSED_TEXT: [&str; 6] = ["cidr", "inet", "json", "jsonb", "macaddr", "uuid"];

pub struct Staging {
    database: Database,
    dialect: &'static dyn Dialect,
    target: TargetTable,
    given: Columns,
    layout: Layout,
    /// For each column, of what has been written.
    checksums: Vec<Checksum>,
    rows: u64,
}

impl Staging {
    pub fn start(
        database: Database,
        dialect: &'static dyn Dialect,
        target: TargetTable,
        columns: &Columns,
    ) -> Result<Self, Error> {
        let layout = Layout::new(&database, dialect, &target, columns)?;
        create_temporary(&database, STAGING_TABLE, &layout.columns)?;
        Ok(Self {
            checksums: vec![Checksum::default(); layout.columns.len()],
            database,
            dialect,
            target,
            given: columns.clone(),
            layout,
            rows: 0,
        })
    }

    fn ingest(&self, table: &str, arrays: &[ArrayRef]) -> Result<(), Error> {
        let named = arrays
            .iter()
            .enumerate()
            .map(|(index, array)| (staged_name(index), array.clone(), true));
        self.database.ingest(
            Destination::Temporary(table),
            RecordBatch::try_from_iter_with_nullable(named)?,
        )
    }

    /// Fails unless these columns, read as the target's types, have the checksums of what was written.
    fn verify(&self, indices: &[usize]) -> Result<(), Error> {
        let select = |&index: &usize| {
            let column = &self.layout.columns[index];
            let name = staged_name(index);
            let cast = self.dialect.cast(&name, &column.target.sql_type);
            if column.target.sql_type.starts_with("character(") {
                // That type adds blanks at the end, and ignores them.
                return format!("CASE WHEN rtrim({cast}) = rtrim({name}) THEN {name} END AS {name}");
            }
            if column.target.is_one_of(&PARSED_TEXT) {
                // The cast is made, so that a text which it refuses is found here.
                return format!("CASE WHEN {cast} IS NOT NULL THEN {name} END AS {name}");
            }
            format!("{cast} AS {name}")
        };
        let expressions: Vec<_> = indices.iter().map(select).collect();
        let sql = Sql::new(format!("SELECT {} FROM {STAGING_TABLE}", expressions.join(", ")));
        let mut rows = Rows::start(&self.database, self.dialect.reading(&self.database, &sql)?)?;

        let changed = || Error::Invalid("a value would not be the same there".to_owned());
        let mut checksums = vec![Checksum::default(); indices.len()];
        while let Some(arrays) = rows.next(&self.database)? {
            self.database.supervisor.go_on()?;
            for ((array, &index), checksum) in arrays.iter().zip(indices).zip(&mut checksums) {
                let column = &self.layout.columns[index];
                convert(array, &column.compared_type())
                    .and_then(|array| checksum.add(&array, column.target.holds_numbers()))
                    .map_err(|_| changed())?;
            }
        }
        if indices.iter().map(|&index| self.checksums[index]).eq(checksums) {
            Ok(())
        } else {
            Err(changed())
        }
    }

    /// Finds the column that is to blame for `error`, by making the `attempt` with each alone.
    fn blame(&self, error: Error, attempt: impl Fn(usize) -> Result<(), Error>) -> Error {
        // A connection that is lost, or a job that is cancelled, fails with any column.
        let is_well = || self.database.supervisor.go_on().is_ok() && self.database.texts(&Sql::new("SELECT 1")).is_ok();
        for (index, column) in self.layout.columns.iter().enumerate() {
            let Err(own) = attempt(index) else { continue };
            if !is_well() {
                break;
            }
            let problem = format!(
                "it is {}, which the table keeps as {}: {own}. Give the column another type, in the table or in [source.columns]",
                type_name(self.given.0.field(index).data_type()),
                column.target.sql_type
            );
            return in_column(&column.target.name)(problem);
        }
        error
    }
}

impl Stream for Staging {
    fn write(&mut self, Batch(batch): Batch) -> Result<(), Error> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let mut arrays = Vec::new();
        for ((array, column), checksum) in batch
            .columns()
            .iter()
            .zip(&self.layout.columns)
            .zip(&mut self.checksums)
        {
            arrays.push(column.encode(array, checksum).map_err(in_column(&column.target.name))?);
        }
        self.ingest(STAGING_TABLE, &arrays).map_err(|error| {
            self.blame(error, |index| {
                let table = format!("{STAGING_TABLE}_{index}");
                create_temporary(&self.database, &table, &self.layout.columns[index..=index])?;
                self.ingest(&table, &arrays[index..=index])
            })
        })?;
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    fn stage(self) -> Result<Handle<dyn Commit>, Error> {
        let all = Vec::from_iter(0..self.layout.columns.len());
        self.verify(&all)
            .map_err(|error| self.blame(error, |index| self.verify(&[index])))?;
        let would_empty = self.rows == 0 && self.layout.has_table && self.target.mode.removes_rows();
        if would_empty && self.database.has_rows(&self.target.name)? {
            self.target.ask_to_empty(&self.database.supervisor)?;
        }
        Ok(Handle::new(Verified {
            database: self.database,
            dialect: self.dialect,
            target: self.target,
            given: self.given,
            layout: self.layout,
            rows: self.rows,
        }))
    }
}

impl Column {
    /// The type in which what was written is compared with what is read.
    fn compared_type(&self) -> DataType {
        if self.form == Form::Json || (self.form == Form::Text && self.target.holds_numbers()) {
            DataType::Utf8
        } else {
            self.data_type.clone()
        }
    }

    /// The array to give to the driver. Its values are added to `checksum`.
    fn encode(&self, array: &ArrayRef, checksum: &mut Checksum) -> Result<ArrayRef, String> {
        let mut array = convert(array, &self.data_type)?;
        if self.form == Form::Json {
            array = to_json(&array)?;
        }
        checksum.add(&convert(&array, &self.compared_type())?, self.target.holds_numbers())?;
        if self.form == Form::Text {
            convert(&array, &DataType::Utf8)
        } else {
            Ok(array)
        }
    }
}

fn create_temporary(database: &Database, table: &str, columns: &[Column]) -> Result<(), Error> {
    let declare = |(index, column): (usize, &Column)| format!("{} {}", staged_name(index), column.staging_type);
    let columns: Vec<_> = columns.iter().enumerate().map(declare).collect();
    database.run_text(&format!("CREATE TEMPORARY TABLE {table} ({})", columns.join(", ")))
}
