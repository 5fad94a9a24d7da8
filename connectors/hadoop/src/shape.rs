//! A table's columns.

use std::sync::Arc;

use arrow_schema::Schema;
use unmoor_columns::HiveType;
use unmoor_records::Columns;

/// Its name, and the names within its type, are in lower case.
#[derive(Clone, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: HiveType,
}

/// Those in its files, and those in its folders' names.
#[derive(Clone)]
pub struct Shape {
    pub data: Vec<Column>,
    pub keys: Vec<Column>,
}

impl Shape {
    pub fn all(&self) -> impl Iterator<Item = &Column> {
        self.data.iter().chain(&self.keys)
    }

    pub fn to_arrow(&self) -> Columns {
        Columns(Arc::new(Schema::new(self.all().map(|column| column.kind.to_arrow(&column.name)).collect::<Vec<_>>())))
    }
}
