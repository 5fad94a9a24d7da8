//! Columns as a job file declares them.

use unmoor_records::{ColumnType, Columns};

/// `None` if there are none, or one has a type that no job file can name.
pub fn columns(Columns(schema): &Columns) -> Option<String> {
    let mut table = toml::Table::new();
    for field in schema.fields() {
        table.insert(field.name().clone(), ColumnType::from_arrow(field)?.to_string().into());
    }
    (!table.is_empty()).then(|| format!("[source.columns]\n{table}"))
}
