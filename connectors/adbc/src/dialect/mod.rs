//! What ADBC leaves to each database: its SQL, its types, and the values that its driver gets wrong.

mod duckdb;
mod postgres;
mod rules;
mod sqlite;

pub use rules::{Dialect, Form, Reading, TableColumn, usual_field};

use crate::database::Database;

/// `None` for a database that is known only through ADBC's own calls.
pub fn of(database: &Database) -> Option<&'static dyn Dialect> {
    match database.vendor()?.to_lowercase().as_str() {
        "postgresql" => Some(&postgres::Postgres),
        "sqlite" => Some(&sqlite::Sqlite),
        "duckdb" => Some(&duckdb::DuckDb),
        _ => None,
    }
}
