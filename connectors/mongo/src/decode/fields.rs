//! Sends each element of a document to the columns that want it, in one pass.

use std::collections::HashMap;

use arrow_array::ArrayRef;
use arrow_schema::ArrowError;
use bson::{RawBsonRef, RawDocument};

use super::column::Column;
use super::{ColumnSpec, Fault, Rules};

/// The columns of a table, or the fields of a struct.
pub struct Fields {
    columns: Vec<Column>,
    root: Route,
    /// Inferred columns stand for the whole document, so a field without one is being lost.
    is_inferred: bool,
    rows: usize,
}

/// What is wanted of one value: its place in some columns, and values within it.
#[derive(Default)]
struct Route {
    key: String,
    columns: Vec<usize>,
    children: Vec<Route>,
    /// Each child's position, by its key and then by that key in lower case.
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
    /// The last row that had this key, counted from 1.
    row: usize,
}

/// What one document's elements are pushed into.
struct Row<'a> {
    number: usize,
    columns: &'a mut [Column],
    rules: &'a mut Rules,
    is_inferred: bool,
}

impl Fields {
    pub fn new(specs: Vec<ColumnSpec>) -> Self {
        let (mut root, is_inferred) = (Route::default(), specs.iter().all(|spec| spec.seen.is_some()));
        let column = |(index, spec): (usize, ColumnSpec)| {
            spec.path.iter().fold(&mut root, |route, key| route.child(key)).columns.push(index);
            Column::new(spec.kind, spec.seen)
        };
        Self { columns: specs.into_iter().enumerate().map(column).collect(), root, is_inferred, rows: 0 }
    }

    /// After a fault, the caller truncates.
    pub fn push(&mut self, document: &RawDocument, rules: &mut Rules) -> Result<(), Fault> {
        let mut row =
            Row { number: self.root.row + 1, columns: &mut self.columns, rules, is_inferred: self.is_inferred };
        self.root.send(RawBsonRef::Document(document), &mut row)?;
        self.push_missing();
        Ok(())
    }

    /// Ends a row, with NULL in each column that got no value.
    pub fn push_missing(&mut self) {
        self.rows += 1;
        self.columns.iter_mut().filter(|column| column.len() < self.rows).for_each(Column::push_null);
    }

    /// The paths that no document so far has had.
    pub fn unmatched(&self) -> Vec<String> {
        if self.root.row == 0 { Vec::new() } else { self.root.unmatched() }
    }

    pub fn truncate(&mut self, rows: usize) {
        self.rows = rows;
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    pub fn finish(&mut self, fields: &arrow_schema::Fields) -> Result<Vec<ArrayRef>, ArrowError> {
        self.rows = 0;
        self.columns.iter_mut().zip(fields).map(|(column, field)| column.finish(field.data_type())).collect()
    }
}

impl Route {
    fn child(&mut self, key: &str) -> &mut Self {
        let at = *self.exact.entry(key.to_owned()).or_insert(self.children.len());
        if at == self.children.len() {
            self.folded.insert(key.to_lowercase(), at);
            self.children.push(Self { key: key.to_owned(), ..Self::default() });
        }
        &mut self.children[at]
    }

    fn unmatched(&self) -> Vec<String> {
        let within = |child: &Self| match child.row {
            0 => vec![child.key.clone()],
            _ => child.unmatched().iter().map(|rest| format!("{}.{rest}", child.key)).collect(),
        };
        self.children.iter().flat_map(within).collect()
    }

    fn send(&mut self, value: RawBsonRef<'_>, row: &mut Row<'_>) -> Result<(), Fault> {
        if std::mem::replace(&mut self.row, row.number) == row.number {
            return row.rules.forgive(Fault::bad(
                "is in the document twice, or in two spellings of which neither is the column's".to_owned(),
            ));
        }
        for &column in &self.columns {
            row.columns[column].push(value, row.rules)?;
        }
        match value {
            _ if self.children.is_empty() && !self.columns.is_empty() => Ok(()),
            RawBsonRef::Document(document) => self.descend(document, row),
            RawBsonRef::Array(_)
                if let Some(child) = self.children.iter().find(|child| child.key.parse::<usize>().is_err()) =>
            {
                row.rules.forgive(Fault::bad(format!(
                    "is an array, so it has no one `{}`: name an index, or declare an array column",
                    child.key
                )))
            }
            // An array is a document whose keys are its indices.
            RawBsonRef::Array(array) => self.descend(RawDocument::from_bytes(array.as_bytes())?, row),
            _ => Ok(()),
        }
    }

    fn descend(&mut self, document: &RawDocument, row: &mut Row<'_>) -> Result<(), Fault> {
        // Documents mostly have their keys in one order, so the next child is tried first.
        let mut next = 0;
        for element in document.iter_elements() {
            let element = element?;
            let key = element.key().as_str();
            let expected = self.children.get(next).filter(|child| child.key == key).map(|_| next);
            match expected.or_else(|| self.find(key, document, row.is_inferred)) {
                Some(at) => {
                    next = at + 1;
                    self.children[at].send(element.value()?, row).map_err(|fault| fault.within(key))?;
                }
                None if row.is_inferred && !matches!(element.value()?, RawBsonRef::Null) => {
                    let problem = "first shows up after the sample, so it has no column: raise `sample_size`, set it to \"all\", or declare the columns";
                    row.rules.forgive(Fault::bad(problem.to_owned()).within(key))?;
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Hive's names have no case, so a declared key matches another spelling if its own is absent.
    fn find(&self, key: &str, document: &RawDocument, is_inferred: bool) -> Option<usize> {
        if let Some(&at) = self.exact.get(key) {
            return Some(at);
        }
        let is_lowercase = key.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
        let at = *if is_lowercase { self.folded.get(key) } else { self.folded.get(&key.to_lowercase()) }?;
        (!is_inferred && matches!(document.get(&self.children[at].key), Ok(None))).then_some(at)
    }
}
