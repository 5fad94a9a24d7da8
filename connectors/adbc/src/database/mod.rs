//! A connection through a driver. Every error that leaves here names the driver, and has no password.

mod canceller;
mod driver;
mod objects;

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use adbc_core::options::{InfoCode, IngestMode, ObjectDepth, OptionConnection, OptionStatement};
use adbc_core::{Connection, Database as _, Driver, Optionable, Statement};
use adbc_driver_manager::{ManagedConnection, ManagedStatement};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader, StringArray};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{Schema, SchemaRef};
use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

use self::canceller::Canceller;
use crate::settings::Settings;
use crate::sql::{Sql, TableName};

/// Dropping it rolls back what has not been committed.
pub struct Database {
    canceller: Option<Canceller>,
    connection: Mutex<ManagedConnection>,
    pub settings: Arc<Settings>,
    pub supervisor: Handle<dyn Supervisor>,
}

/// The batches of one query, as the driver makes them.
pub struct Answer {
    /// It is dropped before the statement that it reads from. The lock is there only to make it `Sync`.
    reader: Mutex<Box<dyn RecordBatchReader + Send>>,
    _statement: ManagedStatement,
    pub schema: SchemaRef,
}

/// The table that [`Database::ingest`] writes to.
pub enum Destination<'a> {
    Temporary(&'a str),
    Table(&'a TableName, IngestMode),
}

impl Database {
    pub fn connect(settings: Arc<Settings>, supervisor: Handle<dyn Supervisor>) -> Result<Self, Error> {
        // An entry point could be any function of a library that is given by its name.
        let library = if settings.driver.is_absolute() || settings.has_own_entrypoint {
            supervisor.ask_to_load(&settings.driver)?
        } else {
            settings.driver.clone()
        };
        let options = settings
            .options
            .iter()
            .map(|(key, value)| (key.as_str().into(), value.as_str().into()));
        let connection = driver::load(&library, &settings)?
            .new_database_with_opts(options)
            .and_then(|database| database.new_connection())
            .map_err(|error| blame(&settings, error.message))?;
        Ok(Self {
            canceller: Some(Canceller::start(connection.get_cancel_handle(), supervisor.clone())?),
            connection: Mutex::new(connection),
            settings,
            supervisor,
        })
    }

    /// What the database calls itself, unless the job has said not to go by that.
    pub fn vendor(&self) -> Option<String> {
        if self.settings.is_generic {
            return None;
        }
        let connection = self.connection();
        let info = connection
            .get_info(Some([InfoCode::VendorName].into()))
            .ok()?
            .next()?
            .ok()?;
        let value = (info.num_rows() > 0).then(|| info.column(1).as_union().value(0))?;
        Some(value.as_string_opt::<i32>()?.value(0).to_owned())
    }

    /// Runs a statement that has no result, and returns how many rows it has changed, if the driver says.
    pub fn run(&self, sql: &Sql) -> Result<Option<i64>, Error> {
        self.check(self.statement(sql)?.execute_update())
    }

    pub fn run_text(&self, text: &str) -> Result<(), Error> {
        self.run(&Sql::new(text)).map(drop)
    }

    /// Starts a query. `options` are the driver's own, for a statement.
    pub fn query(&self, sql: &Sql, options: &[(&str, &str)]) -> Result<Answer, Error> {
        let mut statement = self.statement(sql)?;
        for &(key, value) in options {
            self.check(statement.set_option(key.into(), value.into()))?;
        }
        let reader = self.check(statement.execute())?;
        Ok(Answer {
            schema: reader.schema(),
            reader: Mutex::new(reader),
            _statement: statement,
        })
    }

    pub fn next_batch(&self, answer: &mut Answer) -> Result<Option<RecordBatch>, Error> {
        let reader = answer.reader.get_mut().unwrap_or_else(PoisonError::into_inner);
        self.check(reader.next().transpose().map_err(Into::into))
    }

    /// All rows of a small query, with each value as text, and null as the empty text.
    pub fn texts(&self, sql: &Sql) -> Result<Vec<Vec<String>>, Error> {
        let mut answer = self.query(sql, &[])?;
        let mut rows = Vec::new();
        while let Some(batch) = self.next_batch(&mut answer)? {
            for row in 0..batch.num_rows() {
                let values = batch.columns().iter().map(|column| array_value_to_string(column, row));
                rows.push(values.collect::<Result<_, _>>()?);
            }
        }
        Ok(rows)
    }

    pub fn has_rows(&self, table: &TableName) -> Result<bool, Error> {
        let any_row = Sql::new(format!("SELECT 1 FROM {} LIMIT 1", table.quoted()));
        Ok(!self.texts(&any_row)?.is_empty())
    }

    /// The columns of a query, which it does not run to its end.
    pub fn describe(&self, sql: &Sql) -> Result<SchemaRef, Error> {
        let mut answer = self.query(&sql.within("SELECT *", "LIMIT 0"), &[])?;
        while self.next_batch(&mut answer)?.is_some() {}
        Ok(answer.schema)
    }

    /// Writes rows by the driver's bulk path.
    pub fn ingest(&self, destination: Destination<'_>, batch: RecordBatch) -> Result<(), Error> {
        let options = match destination {
            Destination::Temporary(name) => vec![
                (OptionStatement::TargetTable, name.into()),
                (OptionStatement::IngestMode, IngestMode::Append.into()),
                (OptionStatement::Temporary, "true".into()),
            ],
            Destination::Table(table, mode) => {
                let mut options = vec![
                    (OptionStatement::TargetTable, table.name.as_str().into()),
                    (OptionStatement::IngestMode, mode.into()),
                ];
                options.extend(
                    table
                        .schema
                        .as_deref()
                        .map(|schema| (OptionStatement::TargetDbSchema, schema.into())),
                );
                options
            }
        };
        let mut statement = self.check(self.connection().new_statement())?;
        for (key, value) in options {
            self.check(statement.set_option(key, value))?;
        }
        self.check(statement.bind(batch))?;
        self.check(statement.execute_update()).map(drop)
    }

    /// The columns of a table, or `None` if the driver finds none.
    pub fn table_schema(&self, table: &TableName) -> Option<Schema> {
        self.connection()
            .get_table_schema(None, table.schema.as_deref(), &table.name)
            .ok()
    }

    /// The schema, name and type of each table and view, by ADBC's own call.
    pub fn objects(&self) -> Result<Vec<(TableName, String)>, Error> {
        let batches = self.check(
            self.connection()
                .get_objects(ObjectDepth::Tables, None, None, None, None, None),
        )?;
        let mut found = Vec::new();
        for batch in batches {
            let batch = self.check(batch.map_err(Into::into))?;
            let tables = objects::tables_in(&batch);
            found.extend(tables.ok_or_else(|| blame(&self.settings, "its list of tables is not in ADBC's form"))?);
        }
        Ok(found)
    }

    /// From now on nothing is published until [`commit`](Self::commit).
    pub fn stop_autocommit(&self) -> Result<(), Error> {
        self.check(
            self.connection()
                .set_option(OptionConnection::AutoCommit, "false".into()),
        )
    }

    pub fn commit(&self) -> Result<(), Error> {
        self.check(self.connection().commit())
    }

    /// From now on a statement runs to its end, even if the job is told to stop.
    pub fn ignore_cancellation(&mut self) {
        self.canceller = None;
    }

    fn statement(&self, sql: &Sql) -> Result<ManagedStatement, Error> {
        let mut statement = self.check(self.connection().new_statement())?;
        self.check(statement.set_sql_query(&sql.text))?;
        if !sql.values.is_empty() {
            let column = |(index, value): (usize, &String)| {
                (
                    (index + 1).to_string(),
                    Arc::new(StringArray::from(vec![value.as_str()])) as ArrayRef,
                )
            };
            let row = RecordBatch::try_from_iter(sql.values.iter().enumerate().map(column))?;
            self.check(statement.bind(row))?;
        }
        Ok(statement)
    }

    fn connection(&self) -> MutexGuard<'_, ManagedConnection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn check<T>(&self, result: adbc_core::error::Result<T>) -> Result<T, Error> {
        result.or_else(|error| {
            // A statement that was cancelled has failed for the job's reason, not for the driver's.
            if self.canceller.is_some() {
                self.supervisor.go_on()?;
            }
            Err(blame(&self.settings, error.message))
        })
    }
}

fn blame(settings: &Settings, message: impl Display) -> Error {
    let message = settings.without_secrets(&message.to_string());
    Error::failed(format!("{} says: {message}", settings.driver_name()))
}
