//! SQLite, in which each value has a type and a column has none.

use arrow_schema::{DataType, Field};
use unmoor_records::Error;

use super::rules::{Dialect, Form, Reading, TableColumn, cannot_replace};
use crate::database::Database;
use crate::sql::{Fractions, Query, Sql, TableName, quote};
use crate::values::in_column;

/// Without this, a job fails at once while another commits.
const WAIT_FOR_LOCKS: &str = "PRAGMA busy_timeout = 60000";

/// The kinds of value, as bits. A small integer is one that a double can hold too.
const SMALL_INTEGER: u8 = 1;
const LARGE_INTEGER: u8 = 2;
const REAL: u8 = 4;
const TEXT: u8 = 8;
const BLOB: u8 = 16;

pub struct Sqlite;

impl Dialect for Sqlite {
    fn begin_read(&self, database: &Database, query: &Query) -> Result<Sql, Error> {
        database.run_text(WAIT_FOR_LOCKS)?;
        // Both passes see the same rows.
        database.run_text("BEGIN")?;
        query.with_question_marks(Fractions::Floating)
    }

    /// The driver guesses each type from the first rows, and rounds the values that differ. So a first pass finds the types,
    /// and the second starts with a row that shows them to the driver.
    fn reading(&self, database: &Database, sql: &Sql) -> Result<Reading, Error> {
        let schema = database.describe(sql)?;
        let surveys: Vec<_> = schema.fields().iter().map(|field| kinds_in(field.name())).collect();
        let found = database
            .texts(&sql.within(&format!("SELECT {}", surveys.join(", ")), ""))?
            .concat();
        let declared = declared_kinds(database, sql)?;
        let mut examples = Vec::new();
        let mut fields = Vec::new();
        for ((field, kinds), declared) in schema.fields().iter().zip(found).zip(declared) {
            let (example, data_type) = common_type(kinds.parse().unwrap_or(declared)).ok_or_else(|| {
                let problem = "its values have types that no one type can hold exactly: use `CAST` in the query";
                in_column(field.name())(problem.to_owned())
            })?;
            examples.push(example);
            fields.push(Field::new(field.name(), data_type, true));
        }
        // The limit makes SQLite keep the query's own order.
        let limited = sql.within("SELECT *", "LIMIT -1");
        Ok(Reading {
            sql: limited.within(&format!("SELECT {} UNION ALL SELECT *", examples.join(", ")), ""),
            options: &[("adbc.sqlite.query.batch_rows", "4096")],
            fields: Some(fields.into()),
            skipped_rows: 1,
            guards: Vec::new(),
        })
    }

    fn tables(&self) -> Sql {
        Sql::new(
            "SELECT schema, name, type IN ('view', 'shadow') FROM pragma_table_list \
             WHERE schema = 'main' AND substr(name, 1, 7) <> 'sqlite_'",
        )
    }

    fn prepare_to_write(&self, database: &Database) -> Result<(), Error> {
        database.run_text(WAIT_FOR_LOCKS)
    }

    fn table_columns(&self, database: &Database, table: &TableName) -> Result<Vec<TableColumn>, Error> {
        let schema = table.schema.as_deref().unwrap_or("main");
        TableColumn::list(
            database,
            &Sql::with(
                "SELECT name, type, hidden > 1 FROM pragma_table_xinfo(?, ?)",
                [&table.name, schema],
            ),
        )
    }

    fn storage(&self, data_type: &DataType) -> Option<(Form, String)> {
        let (form, name) = match data_type {
            _ if data_type.is_integer() => (Form::Native, "INTEGER"),
            _ if data_type.is_floating() => (Form::Native, "REAL"),
            _ if data_type.is_nested() => (Form::Json, "TEXT"),
            DataType::Boolean => (Form::Native, "INTEGER"),
            DataType::Binary => (Form::Native, "BLOB"),
            DataType::Utf8
            | DataType::Decimal128(..)
            | DataType::Date32
            | DataType::Time64(_)
            | DataType::Timestamp(..) => (Form::Text, "TEXT"),
            _ => return None,
        };
        Some((form, name.to_owned()))
    }

    /// A column's declared type changes values as they are stored, so the staging table has the target's.
    fn staging_type(&self, _new: &str, target: &str) -> String {
        // In a strict table that type changes nothing, which in another takes no type at all.
        if target.eq_ignore_ascii_case("ANY") {
            String::new()
        } else {
            quote_type(target)
        }
    }

    fn held_type(&self, _: &Database, _: &str) -> Result<Option<DataType>, Error> {
        Ok(None)
    }

    fn cast(&self, column: &str, _target: &str) -> String {
        column.to_owned()
    }

    fn begin_commit(&self, database: &Database, _: &TableName) -> Result<(), Error> {
        database.run_text("BEGIN IMMEDIATE")
    }

    /// SQLite enforces foreign keys only on request, and would then also follow them into other tables.
    fn check_references(&self, database: &Database, table: &TableName) -> Result<(), Error> {
        let sql = "SELECT child.name FROM sqlite_master AS child CROSS JOIN pragma_foreign_key_list(child.name) AS reference \
                   CROSS JOIN pragma_foreign_key_check(child.name) AS broken \
                   WHERE child.type = 'table' AND reference.\"table\" = ? COLLATE NOCASE AND broken.fkid = reference.id LIMIT 1";
        match database.texts(&Sql::with(sql, [&table.name]))?.concat().first() {
            Some(child) => Err(cannot_replace(
                table,
                &format!("a foreign key of `{child}` needs a row that the job lacks"),
            )),
            None => Ok(()),
        }
    }

    /// A table can ask that a conflict drop the new row or the old.
    fn insert(&self, into: &str) -> String {
        format!("INSERT OR ABORT INTO {into}")
    }
}

/// A declared type is any text at all, or none.
fn quote_type(declared: &str) -> String {
    if declared.is_empty() {
        String::new()
    } else {
        quote(declared)
    }
}

/// The SQL for the bits of the kinds that a column has.
fn kinds_in(name: &str) -> String {
    let name = quote(name);
    let limit = 1_i64 << f64::MANTISSA_DIGITS;
    format!(
        "sum(DISTINCT CASE typeof({name}) WHEN 'real' THEN {REAL} WHEN 'text' THEN {TEXT} WHEN 'blob' THEN {BLOB} \
         WHEN 'integer' THEN CASE WHEN +{name} BETWEEN -{limit} AND {limit} THEN {SMALL_INTEGER} ELSE {LARGE_INTEGER} END END)"
    )
}

/// The kind that each column would have by its declared type. It decides for a column that has no values.
fn declared_kinds(database: &Database, sql: &Sql) -> Result<Vec<u8>, Error> {
    database.run(&sql.within("CREATE TEMPORARY TABLE unmoor_types AS SELECT *", "LIMIT 0"))?;
    let types = database.texts(&Sql::new("SELECT type FROM pragma_table_info('unmoor_types', 'temp')"))?;
    database.run_text("DROP TABLE temp.unmoor_types")?;
    let kind = |name: &String| match name.as_str() {
        "INT" => SMALL_INTEGER,
        "REAL" => REAL,
        _ => TEXT,
    };
    Ok(types.iter().flatten().map(kind).collect())
}

/// A literal of the one type that holds all of these kinds, and that type.
fn common_type(kinds: u8) -> Option<(&'static str, DataType)> {
    let is_within = |allowed: u8| kinds & !allowed == 0;
    match kinds {
        TEXT => Some(("'a'", DataType::Utf8)),
        BLOB => Some(("x'00'", DataType::Binary)),
        _ if is_within(SMALL_INTEGER | LARGE_INTEGER) => Some(("0", DataType::Int64)),
        _ if is_within(SMALL_INTEGER | REAL) => Some(("0.5", DataType::Float64)),
        _ => None,
    }
}
