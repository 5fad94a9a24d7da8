//! DuckDB.

use arrow_schema::{DataType, Field, IntervalUnit};
use unmoor_records::Error;

use super::rules::{Dialect, Form, Reading, TableColumn, is_extension, type_as_read};
use crate::database::Database;
use crate::sql::{Fractions, Query, Sql, TableName, quote};
use crate::values::any_within;

pub struct DuckDb;

impl Dialect for DuckDb {
    fn begin_read(&self, database: &Database, query: &Query) -> Result<Sql, Error> {
        limit_memory(database)?;
        query.with_question_marks(Fractions::Decimal)
    }

    /// Asked to be lossless, the driver marks each type that it would otherwise change or leave encoded. Those are read as text.
    fn reading(&self, database: &Database, sql: &Sql) -> Result<Reading, Error> {
        database.run_text("SET arrow_lossless_conversion = true")?;
        let schema = database.describe(sql);
        database.run_text("SET arrow_lossless_conversion = false")?;
        // A `HUGEINT`, as every sum of integers is, comes as a decimal whose digits are checked.
        let needs_text = |field: &Field| {
            let is_hugeint = field
                .extension_type_metadata()
                .is_some_and(|about| about.contains("\"hugeint\""));
            (is_extension(field, "arrow.opaque") && !is_hugeint) || matches!(field.data_type(), DataType::Union(..))
        };
        let mut expressions = Vec::new();
        for field in schema?.fields() {
            let name = quote(field.name());
            expressions.push(if any_within(field, &needs_text) {
                format!("CAST({name} AS VARCHAR) AS {name}")
            } else {
                name
            });
        }
        Ok(Reading::as_it_is(
            &sql.within(&format!("SELECT {}", expressions.join(", ")), ""),
        ))
    }

    fn tables(&self) -> Sql {
        Sql::new(
            "SELECT table_schema, table_name, CAST(table_type <> 'BASE TABLE' AS INTEGER) FROM information_schema.tables \
             WHERE table_catalog = current_database()",
        )
    }

    fn prepare_to_write(&self, database: &Database) -> Result<(), Error> {
        limit_memory(database)?;
        // Only a DuckDB with its extension for zones has that setting, and asking for it would start a download.
        let has_zones = Sql::new("SELECT name FROM duckdb_settings() WHERE name = 'TimeZone'");
        if !database.texts(&has_zones)?.is_empty() {
            database.run_text("SET TimeZone = 'UTC'")?;
        }
        Ok(())
    }

    fn table_columns(&self, database: &Database, table: &TableName) -> Result<Vec<TableColumn>, Error> {
        let sql = "SELECT column_name, data_type, 0 FROM duckdb_columns() WHERE database_name = current_database() \
                   AND lower(schema_name) = lower(?) AND lower(table_name) = lower(?) ORDER BY column_index";
        TableColumn::list(
            database,
            &Sql::with(sql, [table.schema.as_deref().unwrap_or("main"), &table.name]),
        )
    }

    fn storage(&self, data_type: &DataType) -> Option<(Form, String)> {
        Some((Form::Native, sql_type(data_type)?))
    }

    fn staging_type(&self, new: &str, _target: &str) -> String {
        new.to_owned()
    }

    fn held_type(&self, database: &Database, target: &str) -> Result<Option<DataType>, Error> {
        type_as_read(self, database, target).map(Some)
    }

    /// Only one process at a time can have the file, and each job is like a process.
    fn begin_commit(&self, database: &Database, _: &TableName) -> Result<(), Error> {
        database.run_text("BEGIN")
    }
}

/// DuckDB would keep what it reads and stages until it has most of the machine's memory. Past this limit it uses the disk.
fn limit_memory(database: &Database) -> Result<(), Error> {
    if database.settings.has_option("memory_limit") || database.settings.has_option("max_memory") {
        return Ok(());
    }
    database.run_text("SET memory_limit = '512MiB'")
}

fn sql_type(data_type: &DataType) -> Option<String> {
    let name = match data_type {
        DataType::Boolean => "BOOLEAN",
        DataType::Int8 => "TINYINT",
        DataType::Int16 => "SMALLINT",
        DataType::Int32 => "INTEGER",
        DataType::Int64 => "BIGINT",
        DataType::Float32 => "FLOAT",
        DataType::Float64 => "DOUBLE",
        DataType::Decimal128(precision, scale) => &format!("DECIMAL({precision},{scale})"),
        DataType::Utf8 => "VARCHAR",
        DataType::Binary => "BLOB",
        DataType::Date32 => "DATE",
        DataType::Time64(_) => "TIME",
        DataType::Timestamp(_, None) => "TIMESTAMP",
        DataType::Timestamp(_, Some(_)) => "TIMESTAMP WITH TIME ZONE",
        DataType::Interval(IntervalUnit::MonthDayNano) => "INTERVAL",
        DataType::List(item) => &format!("{}[]", sql_type(item.data_type())?),
        DataType::Map(entries, _) => {
            let DataType::Struct(pair) = entries.data_type() else {
                return None;
            };
            &format!(
                "MAP({}, {})",
                sql_type(pair.first()?.data_type())?,
                sql_type(pair.get(1)?.data_type())?
            )
        }
        DataType::Struct(fields) if !fields.is_empty() => {
            let declare = |field: &Field| Some(format!("{} {}", quote(field.name()), sql_type(field.data_type())?));
            let fields: Vec<_> = fields.iter().map(|field| declare(field)).collect::<Option<_>>()?;
            &format!("STRUCT({})", fields.join(", "))
        }
        _ => return None,
    };
    Some(name.to_owned())
}
