//! The tables of a database, and the options that `unmoor init` writes for it.

use std::fs::File;
use std::io::Read;

use unmoor_records::{Error, Suggestion, Table, Tables};

use crate::database::Database;
use crate::dialect;
use crate::sql::TableName;

pub const PATTERN_KEY: &str = "tables";

/// Those of one `schema`. Without one, those of other schemas than the default are called `schema.table`.
pub fn list(database: &Database, schema: Option<&str>) -> Result<Tables, Error> {
    let dialect = dialect::of(database);
    let defaults = dialect.map_or(vec!["public", "main"], |dialect| vec![dialect.default_schema()]);
    let found = match dialect {
        Some(dialect) => database.texts(&dialect.tables())?.into_iter().map(of_row).collect(),
        None => Vec::from_iter(database.objects()?.into_iter().map(of_object)),
    };
    let mut all = Vec::new();
    for (table, is_hidden) in found {
        let name = match (table.schema.as_deref(), schema) {
            (own, Some(wanted)) if own != Some(wanted) => continue,
            (Some(own), None) if !defaults.contains(&own) => format!("{own}.{}", table.name),
            _ => table.name.clone(),
        };
        let mut options = vec![("table".to_owned(), table.name)];
        options.extend(table.schema.map(|schema| ("schema".to_owned(), schema)));
        all.push(Table {
            name,
            options,
            is_hidden,
        });
    }
    let pattern_key = PATTERN_KEY.to_owned();
    Ok(Tables { pattern_key, all })
}

fn of_row(row: Vec<String>) -> (TableName, bool) {
    let table = TableName {
        schema: Some(row[0].clone()),
        name: row[1].clone(),
    };
    (table, row[2] == "1")
}

fn of_object((table, kind): (TableName, String)) -> (TableName, bool) {
    let is_plain = ["table", "base table"].contains(&&*kind.to_lowercase());
    (table, !is_plain)
}

pub fn suggest(address: &str) -> Option<Suggestion> {
    let driver = match address.split_once("://") {
        Some(("postgres" | "postgresql", _)) => "adbc_driver_postgresql",
        Some(_) => return None,
        None => {
            let mut head = [0; 16];
            File::open(address).ok()?.read_exact(&mut head).ok()?;
            match &head {
                b"SQLite format 3\0" => "adbc_driver_sqlite",
                [_, _, _, _, _, _, _, _, b'D', b'U', b'C', b'K', ..] => "duckdb",
                _ => return None,
            }
        }
    };
    Some(Suggestion::of([("driver", driver), ("uri", address)]).for_all(PATTERN_KEY))
}
