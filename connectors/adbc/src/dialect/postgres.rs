//! PostgreSQL.

use std::sync::Arc;

use arrow_schema::{DataType, Field, IntervalUnit};
use unmoor_records::Error;

use super::rules::{
    Dialect, Form, Reading, TableColumn, cannot_replace, delete_rows, is_extension, type_as_read, usual_field,
};
use crate::database::Database;
use crate::sql::{Query, Sql, TableName, quote};
use crate::values::{any_within, in_column};

/// The server cuts a longer name short, with only a notice.
const MAX_NAME_BYTES: usize = 63;

/// The driver takes the server's bytes for UTF-8, whatever the database's encoding.
const USE_UTF8: &str = "SET client_encoding = 'UTF8'";

pub struct Postgres;

impl Dialect for Postgres {
    /// The driver streams a result only if its query has no parameters, and otherwise holds all of it in memory. So each
    /// value is bound to a setting of the transaction, which the query reads.
    fn begin_read(&self, database: &Database, query: &Query) -> Result<Sql, Error> {
        database.run_text(USE_UTF8)?;
        database.run_text("BEGIN READ ONLY")?;
        if query.values.is_empty() {
            return Ok(Sql::new(query.text(|_| String::new())));
        }
        // The server says which type each value needs where it stands.
        let numbered = query.text(|index| format!("${}", index + 1));
        database.run(&Sql::with("SELECT set_config('unmoor.query', $1, true)", [&numbered]))?;
        database
            .run_text("DO $$ BEGIN EXECUTE 'PREPARE unmoor_query AS ' || current_setting('unmoor.query'); END $$")?;
        let types = database.texts(&Sql::new(
            "SELECT format_type(unnest(parameter_types), -1) FROM pg_prepared_statements WHERE name = 'unmoor_query'",
        ))?;
        database.run_text("DEALLOCATE unmoor_query")?;
        for (index, value) in query.values.iter().enumerate() {
            database.run(&Sql::with(
                format!("SELECT set_config('unmoor.value_{index}', $1, true)"),
                [value],
            ))?;
        }
        let placeholder = |index: usize| {
            let sql_type = types.get(index).map_or("text", |row| &row[0]);
            // The subquery runs once. Without the cast around it, `ANY(..)` would take it for a list of rows.
            format!("CAST((SELECT CAST(current_setting('unmoor.value_{index}') AS {sql_type})) AS {sql_type})")
        };
        Ok(Sql::new(query.text(placeholder)))
    }

    fn reading(&self, database: &Database, sql: &Sql) -> Result<Reading, Error> {
        let schema = database.describe(sql)?;
        let (mut expressions, fields): (Vec<_>, Vec<_>) = schema.fields().iter().map(|field| read_as(field)).unzip();
        let mut guards = Vec::new();
        for field in &fields {
            if let DataType::List(_) = field.data_type() {
                // The driver would flatten it, and count from 1.
                let name = quote(field.name());
                expressions.push(format!("array_ndims({name}) > 1 OR array_lower({name}, 1) <> 1"));
                let problem = "it has an array of several dimensions, or one that does not start at 1: select it as text, or as `to_json(..)`";
                guards.push(in_column(field.name())(problem.to_owned()));
            }
        }
        Ok(Reading {
            fields: Some(fields.into()),
            guards,
            ..Reading::as_it_is(&sql.within(&format!("SELECT {}", expressions.join(", ")), ""))
        })
    }

    /// A parent's rows include its children's. So a child is hidden if a parent in its schema has all of its columns.
    fn tables(&self) -> Sql {
        Sql::new(
            "WITH widths AS (SELECT attrelid AS oid, count(*) AS width FROM pg_catalog.pg_attribute \
                WHERE attnum > 0 AND NOT attisdropped GROUP BY attrelid) \
             SELECT n.nspname::text, c.relname::text, (c.relkind NOT IN ('r', 'p') OR c.relispartition OR c.oid IN (\
                SELECT child.oid FROM pg_catalog.pg_inherits \
                JOIN pg_catalog.pg_class child ON child.oid = inhrelid JOIN widths own ON own.oid = inhrelid \
                JOIN pg_catalog.pg_class parent ON parent.oid = inhparent JOIN widths above ON above.oid = inhparent \
                WHERE parent.relkind = 'r' AND parent.relnamespace = child.relnamespace AND own.width = above.width))::int \
             FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace \
             WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'",
        )
    }

    fn default_schema(&self) -> &'static str {
        "public"
    }

    fn prepare_to_write(&self, database: &Database) -> Result<(), Error> {
        database.run_text(USE_UTF8)?;
        // The driver would print each notice.
        database.run_text("SET client_min_messages = 'error'")?;
        database.run_text("SET TIME ZONE 'UTC'")
    }

    fn table_columns(&self, database: &Database, table: &TableName) -> Result<Vec<TableColumn>, Error> {
        let sql = "SELECT attname::text, format_type(atttypid, atttypmod), (attgenerated <> '')::int FROM pg_attribute \
                   WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
        TableColumn::list(database, &Sql::with(sql, [&table.quoted()]))
    }

    fn storage(&self, data_type: &DataType) -> Option<(Form, String)> {
        let array = match data_type {
            DataType::List(item) => flat_type(item.data_type()).map(|item| format!("{item}[]")),
            _ => None,
        };
        match array.or_else(|| flat_type(data_type)) {
            Some(sql_type) => Some((Form::Native, sql_type)),
            None => data_type.is_nested().then(|| (Form::Json, "jsonb".to_owned())),
        }
    }

    fn staging_type(&self, new: &str, _target: &str) -> String {
        new.to_owned()
    }

    fn held_type(&self, database: &Database, target: &str) -> Result<Option<DataType>, Error> {
        type_as_read(self, database, target).map(Some)
    }

    fn check_name(&self, name: &str) -> Result<(), Error> {
        if name.len() > MAX_NAME_BYTES {
            return Err(Error::Invalid(format!(
                "the name `{name}` is longer than PostgreSQL's {MAX_NAME_BYTES} bytes"
            )));
        }
        Ok(())
    }

    fn begin_commit(&self, database: &Database, table: &TableName) -> Result<(), Error> {
        // At this level, what follows the lock sees the commit that came before it.
        database.run_text("BEGIN ISOLATION LEVEL READ COMMITTED")?;
        // A table that is still missing has no lock of its own.
        let lock = "SELECT pg_advisory_xact_lock(hashtext('unmoor'), hashtext($1))";
        database.run(&Sql::with(lock, [&table.name])).map(drop)
    }

    /// As `COPY` does, it takes the job's values for an identity column.
    fn insert(&self, into: &str) -> String {
        format!("INSERT INTO {into} OVERRIDING SYSTEM VALUE")
    }

    /// `TRUNCATE` ignores policies, and `DELETE` follows foreign keys into other tables.
    fn empty(&self, database: &Database, table: &TableName) -> Result<(), Error> {
        let sql = "WITH target AS (SELECT to_regclass($1) AS id), \
                   parts AS (SELECT id FROM target UNION SELECT relid FROM target, pg_partition_tree(id)), \
                   keys AS (SELECT confdeltype FROM pg_constraint \
                            WHERE confrelid IN (SELECT id FROM parts) AND conrelid NOT IN (SELECT id FROM parts)) \
                   SELECT CASE \
                   WHEN (SELECT relkind NOT IN ('r', 'p') FROM pg_class WHERE oid = id) THEN 'it is a view or a foreign table' \
                   WHEN row_security_active(id) THEN 'row-level security may hide some from this user' \
                   WHEN EXISTS (SELECT FROM pg_inherits WHERE inhparent = id AND inhrelid NOT IN (SELECT id FROM parts)) \
                   THEN 'another table inherits from it, and would be emptied too' \
                   WHEN EXISTS (SELECT FROM keys WHERE confdeltype IN ('c', 'n', 'd')) \
                   THEN 'a foreign key would change the rows of another table' END, \
                   has_table_privilege(id, 'TRUNCATE') AND NOT EXISTS (SELECT FROM keys) FROM target";
        let answer = database.texts(&Sql::with(sql, [&table.quoted()]))?.concat();
        let obstacle = &answer[0];
        let may_truncate = answer[1] == "true";
        if !obstacle.is_empty() {
            Err(cannot_replace(table, obstacle))
        } else if may_truncate {
            database.run_text(&format!("TRUNCATE {}", table.quoted()))
        } else {
            delete_rows(database, table)
        }
    }
}

/// The expression that selects a column exactly, and the field that the job then has.
fn read_as(field: &Field) -> (String, Field) {
    let name = quote(field.name());
    let sql_type = field.metadata().get("POSTGRESQL:type").map_or("", |name| name);
    let is_array = matches!(field.data_type(), DataType::List(_));
    let of_items = |item: DataType| {
        let data_type = if is_array {
            DataType::List(Arc::new(Field::new("element", item, true)))
        } else {
            item
        };
        Field::new(field.name(), data_type, true)
    };
    let brackets = if is_array { "[]" } else { "" };
    let cast = |sql_type: &str| format!("{name}::{sql_type}{brackets}");
    let is_encoded = |field: &Field| {
        is_extension(field, "arrow.opaque")
            || matches!(field.data_type(), DataType::FixedSizeBinary(_) | DataType::Struct(_))
    };
    match sql_type.trim_start_matches('_') {
        "numeric" => match decimal_type(field) {
            Some(decimal) => (name.clone(), of_items(decimal)),
            None => (cast("text"), of_items(DataType::Utf8)),
        },
        // The driver gives these as cents, and as a signed number.
        "money" => (cast("numeric"), of_items(DataType::Utf8)),
        "oid" => (cast("bigint"), of_items(DataType::Int64)),
        _ if sql_type.starts_with("reg") || any_within(field, &is_encoded) => (cast("text"), of_items(DataType::Utf8)),
        _ => (name.clone(), usual_field(field)),
    }
}

/// The driver gives every `numeric` as text. This is its declared type, if it has one that Arrow can hold.
fn decimal_type(field: &Field) -> Option<DataType> {
    // The modifier has the precision in its upper half and the scale in its lower, above the size of a header.
    let modifier = field
        .metadata()
        .get("POSTGRESQL:typmod")?
        .parse::<u32>()
        .ok()?
        .checked_sub(4)?;
    let precision = u8::try_from(modifier >> 16).ok()?;
    let scale = u8::try_from(modifier & 0xffff).ok()?;
    (precision <= 38 && scale <= precision).then_some(DataType::Decimal128(precision, scale.cast_signed()))
}

/// Spelt as the server's catalogue spells it.
fn flat_type(data_type: &DataType) -> Option<String> {
    let name = match data_type {
        DataType::Boolean => "boolean",
        DataType::Int8 | DataType::Int16 => "smallint",
        DataType::Int32 => "integer",
        DataType::Int64 => "bigint",
        DataType::Float32 => "real",
        DataType::Float64 => "double precision",
        DataType::Decimal128(precision, scale) => return Some(format!("numeric({precision},{scale})")),
        DataType::Utf8 => "text",
        DataType::Binary => "bytea",
        DataType::Date32 => "date",
        DataType::Time64(_) => "time without time zone",
        DataType::Timestamp(_, None) => "timestamp without time zone",
        DataType::Timestamp(_, Some(_)) => "timestamp with time zone",
        DataType::Interval(IntervalUnit::MonthDayNano) => "interval",
        _ => return None,
    };
    Some(name.to_owned())
}
