//! What the source and the sink ask of a dialect.

use arrow_schema::{DataType, Field, Fields};
use unmoor_records::Error;

use crate::database::Database;
use crate::sql::{Query, Sql, TableName};
use crate::values::usual_type;

pub trait Dialect: Sync {
    /// Starts a source's transaction, and makes its query ready to run.
    fn begin_read(&self, database: &Database, query: &Query) -> Result<Sql, Error>;

    /// Rewrites a query so that the driver can deliver each of its values as it is.
    fn reading(&self, database: &Database, sql: &Sql) -> Result<Reading, Error>;

    /// A query for the users' tables. Each row has a schema, a name, and 1 for a view or for what has another table's rows.
    fn tables(&self) -> Sql;

    /// The schema that every database starts with.
    fn default_schema(&self) -> &'static str {
        "main"
    }

    /// Sets up a sink's connection.
    fn prepare_to_write(&self, database: &Database) -> Result<(), Error>;

    /// A table's columns. There are none if the table is missing.
    fn table_columns(&self, database: &Database, table: &TableName) -> Result<Vec<TableColumn>, Error>;

    /// How values of a usual type are given to the driver, and the type of a new column for them. `None` if there is none.
    fn storage(&self, data_type: &DataType) -> Option<(Form, String)>;

    /// The type of the staging table's column, for values that a new table would keep as `new` and this one as `target`.
    fn staging_type(&self, new: &str, target: &str) -> String;

    /// The usual type to convert values to, for a column of the type `target`. `None` leaves that to the database.
    fn held_type(&self, database: &Database, target: &str) -> Result<Option<DataType>, Error>;

    /// The SQL that gives a staged column the type of its target.
    fn cast(&self, column: &str, target: &str) -> String {
        format!("CAST({column} AS {target})")
    }

    /// Refuses a name that the database would change.
    fn check_name(&self, _name: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Starts the transaction of a commit. Other jobs' commits to this table come before it or after it.
    fn begin_commit(&self, database: &Database, table: &TableName) -> Result<(), Error>;

    /// The start of the statement that adds rows `into` a table's columns, and fails at one that breaks a constraint.
    fn insert(&self, into: &str) -> String {
        format!("INSERT INTO {into}")
    }

    /// Removes a table's rows, and no other table's.
    fn empty(&self, database: &Database, table: &TableName) -> Result<(), Error> {
        delete_rows(database, table)
    }

    /// Fails if another table refers to a row that `table` no longer has. Most databases see to that themselves.
    fn check_references(&self, _: &Database, _: &TableName) -> Result<(), Error> {
        Ok(())
    }
}

/// How a query is read.
pub struct Reading {
    pub sql: Sql,
    /// The driver's own options for the statement.
    pub options: &'static [(&'static str, &'static str)],
    /// Each column's name and usual type. `None` if those are as the driver says.
    pub fields: Option<Fields>,
    /// How many of the first rows are no part of the result.
    pub skipped_rows: usize,
    /// For each column after the result's own, the error if it is ever true.
    pub guards: Vec<Error>,
}

impl Reading {
    pub fn as_it_is(sql: &Sql) -> Self {
        Self {
            sql: sql.clone(),
            options: &[],
            fields: None,
            skipped_rows: 0,
            guards: Vec::new(),
        }
    }
}

/// How a column's values are given to a driver.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Native,
    Text,
    Json,
}

#[derive(Clone, PartialEq)]
pub struct TableColumn {
    pub name: String,
    pub sql_type: String,
    /// Whether the database computes its values.
    pub is_generated: bool,
}

impl TableColumn {
    pub fn is_one_of(&self, sql_types: &[&str]) -> bool {
        sql_types
            .iter()
            .any(|sql_type| self.sql_type.eq_ignore_ascii_case(sql_type))
    }

    /// Whether its type is one for fractions, which spells a number in its own way.
    pub fn holds_numbers(&self) -> bool {
        let sql_type = self.sql_type.to_lowercase();
        ["dec", "doub", "float", "money", "num", "real"]
            .iter()
            .any(|start| sql_type.starts_with(start))
    }

    /// Runs a query of the catalogue, whose rows are a name, a type, and 1 for a generated column.
    pub(super) fn list(database: &Database, sql: &Sql) -> Result<Vec<Self>, Error> {
        let column = |row: Vec<String>| Self {
            name: row[0].clone(),
            sql_type: row[1].clone(),
            is_generated: row[2] == "1",
        };
        Ok(database.texts(sql)?.into_iter().map(column).collect())
    }
}

pub(super) fn delete_rows(database: &Database, table: &TableName) -> Result<(), Error> {
    database.run_text(&format!("DELETE FROM {}", table.quoted()))?;
    if database.has_rows(table)? {
        return Err(cannot_replace(table, "a trigger or a rule of it keeps some"));
    }
    Ok(())
}

pub(super) fn cannot_replace(table: &TableName, why: &str) -> Error {
    Error::Invalid(format!(
        "the rows of the table {} cannot be replaced: {why}",
        table.quoted()
    ))
}

/// The usual type in which the dialect reads a column of `sql_type`.
pub(super) fn type_as_read(dialect: &dyn Dialect, database: &Database, sql_type: &str) -> Result<DataType, Error> {
    let sql = Sql::new(format!("SELECT CAST(CAST(NULL AS text) AS {sql_type}) AS typed"));
    let reading = dialect.reading(database, &sql)?;
    Ok(match reading.fields {
        Some(fields) => fields[0].data_type().clone(),
        None => usual_type(database.describe(&reading.sql)?.field(0).data_type()),
    })
}

/// A driver's column, as a job has it.
pub fn usual_field(field: &Field) -> Field {
    Field::new(field.name(), usual_type(field.data_type()), true)
}

/// Whether it has this extension type, such as `arrow.opaque` for what a driver has left in its database's own encoding.
pub(super) fn is_extension(field: &Field, name: &str) -> bool {
    field.extension_type_name() == Some(name)
}
