//! What a job wants in a column, and who said so.

use serde::{Deserialize, Serialize};
use unmoor_records::ColumnType;

use super::conversion::Conversion;
use super::family::Families;

pub struct ColumnSpec {
    pub name: String,
    /// The keys that lead to the column's value. Empty for the whole document.
    pub path: Vec<String>,
    pub kind: ColumnType,
    pub origin: ColumnOrigin,
    pub conversion: Option<Conversion>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum ColumnOrigin {
    /// The job file declares the column, and so has chosen what to leave out and what to convert.
    Declared,
    /// A declared column that the sink has already, and that therefore is not misspelt.
    Established,
    /// The column comes from the sink's table. Nobody has chosen, so what it leaves out is a loss.
    Table,
    /// The column is inferred from the sample. What the sample did not have is a bad value.
    Sample {
        families: Families,
        /// The origins of an array's items, or of a document's fields in order.
        inner: Vec<ColumnOrigin>,
    },
}

impl ColumnSpec {
    /// A column that is filled from the field of the same name.
    pub fn named(name: &str, kind: ColumnType, origin: ColumnOrigin) -> Self {
        Self {
            name: name.to_owned(),
            path: vec![name.to_owned()],
            kind,
            origin,
            conversion: None,
        }
    }
}

impl ColumnOrigin {
    pub fn is_declared(&self) -> bool {
        matches!(self, Self::Declared | Self::Established)
    }

    /// Returns a function that gives the origin of each column within this one, in turn.
    pub fn take_inner(&mut self) -> impl FnMut() -> Self + use<> {
        let (mut inner, otherwise) = match self {
            Self::Sample { inner, .. } => (std::mem::take(inner).into_iter(), Self::Declared),
            same => (Vec::new().into_iter(), same.clone()),
        };
        move || inner.next().unwrap_or_else(|| otherwise.clone())
    }
}
