//! A table's columns.

use std::sync::Arc;

use arrow_schema::Schema;
use unmoor_names::stored_name;
use unmoor_records::{ColumnType, Columns};

use crate::options::constants::Constant;

/// A column of a table. Its name, and the names within its type, are in lower case.
#[derive(Clone, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
}

/// A table's columns: those in its files, and those in its folders' names.
#[derive(Clone)]
pub struct Shape {
    pub data: Vec<Column>,
    pub keys: Vec<Column>,
}

impl Shape {
    pub fn all(&self) -> impl Iterator<Item = &Column> {
        self.data.iter().chain(&self.keys)
    }

    /// The column that stands for a source's or a job's `key`.
    pub fn find(&self, key: &str) -> Option<&Column> {
        let named = |name: &String| self.all().find(|column| column.name == *name);
        named(&stored_name(key, |name| named(name).is_some())?)
    }

    /// The columns that are left for the source to bring: all but the `constants`.
    pub fn wanted(&self, constants: &[Constant]) -> Columns {
        let is_constant = |column| {
            constants
                .iter()
                .any(|constant| self.find(&constant.name) == Some(column))
        };
        let fields = self
            .all()
            .filter(|column| !is_constant(*column))
            .map(|column| column.kind.to_arrow(&column.name));
        Columns(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
    }
}

impl Column {
    /// The column's name and type, as the metastore has them.
    pub fn as_text(&self) -> (String, String) {
        (self.name.clone(), self.kind.to_string())
    }
}
