//! Sends each element of a document to the columns that want it, in one pass.

use arrow_array::ArrayRef;
use arrow_schema::ArrowError;
use bson::spec::ElementType;
use bson::{RawBsonRef, RawDocument};

use super::column::Column;
use super::losses::{Losses, join};
use super::route::{Route, Spelling};
use super::rules::Rules;
use super::spec::{ColumnSpec, Origin};
use crate::value::{Fault, Value, items, text};

/// The columns of a table, or the fields of a struct.
pub struct Fields {
    columns: Vec<Column>,
    root: Route,
    unwanted: Unwanted,
    takes_plain: bool,
    width: usize,
    documents: u64,
}

/// What becomes of a field that has no column.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unwanted {
    Ignored,
    Counted,
    Bad,
}

/// One document on its way into the columns.
struct Row<'a> {
    position: usize,
    document: u64,
    columns: &'a mut [Column],
    rules: &'a mut Rules,
    unwanted: Unwanted,
    takes_plain: bool,
}

impl Fields {
    /// For a struct, whose fields have no paths, and so can reach an odd key only by its plain name.
    pub fn of_struct(specs: Vec<ColumnSpec>) -> Self {
        Self { takes_plain: true, ..Self::new(specs) }
    }

    /// All of `specs` have one kind of origin.
    pub fn new(specs: Vec<ColumnSpec>) -> Self {
        let unwanted = match specs.first().map(|spec| &spec.origin) {
            Some(Origin::Declared) => Unwanted::Ignored,
            Some(Origin::Table) => Unwanted::Counted,
            Some(Origin::Sample { .. }) | None => Unwanted::Bad,
        };
        let (mut root, mut columns) = (Route::default(), Vec::new());
        for spec in specs {
            spec.path.iter().fold(&mut root, |route, key| route.add_child(key)).columns.push(columns.len());
            columns.push(Column::new(spec.kind, spec.origin));
        }
        let (width, takes_plain) = (columns.iter().map(Column::width).sum(), unwanted == Unwanted::Counted);
        Self { columns, root, unwanted, takes_plain, width, documents: 0 }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// After a fault, the caller truncates.
    pub fn push(&mut self, position: usize, document: &RawDocument, rules: &mut Rules) -> Result<(), Fault> {
        self.documents += 1;
        let mut row = Row {
            position,
            document: self.documents,
            columns: &mut self.columns,
            rules,
            unwanted: self.unwanted,
            takes_plain: self.takes_plain,
        };
        row.send(&mut self.root, Spelling::Exact, Value::Bson(RawBsonRef::Document(document)))
    }

    pub fn truncate(&mut self, row: usize) {
        self.columns.iter_mut().for_each(|column| column.truncate(row));
    }

    pub fn finish(&mut self, len: usize, fields: &arrow_schema::Fields) -> Result<Vec<ArrayRef>, ArrowError> {
        self.columns.iter_mut().zip(fields).map(|(column, field)| column.finish(len, field.data_type())).collect()
    }

    pub fn report(&self, path: &str, losses: &mut Losses) {
        if self.documents > 0 {
            self.report_route(&self.root, path, losses);
        }
    }

    fn report_route(&self, route: &Route, path: &str, losses: &mut Losses) {
        route.columns.iter().for_each(|&column| self.columns[column].report(path, losses));
        losses.dropped.extend(route.dropped.iter().map(|(key, count)| (join(path, key), *count)));
        if let [first, second] = &route.keys[..] {
            losses.merged.push([path, first, second].map(str::to_owned));
        }
        for child in &route.children {
            let path = join(path, &child.key);
            match self.unwanted {
                _ if child.is_met() => self.report_route(child, &path, losses),
                Unwanted::Ignored => losses.unmatched.push(path),
                Unwanted::Counted | Unwanted::Bad => losses.absent.push(path),
            }
        }
    }
}

impl Row<'_> {
    fn send(&mut self, route: &mut Route, spelling: Spelling, value: Value<'_>) -> Result<(), Fault> {
        if route.visit.replace((self.document, spelling)).is_some_and(|(last, _)| last == self.document) {
            let problem = "is in the document twice, or in two spellings of which neither is the column's";
            return self.rules.forgive(Fault::bad(problem));
        }
        for &column in &route.columns {
            self.columns[column].push(self.position, value, self.rules)?;
        }
        let is_stored = !route.columns.is_empty();
        let problem = match value {
            _ if is_stored && route.children.is_empty() => return Ok(()),
            Value::Bson(RawBsonRef::Document(document)) => return self.descend(route, document),
            Value::Bson(RawBsonRef::Array(array)) => {
                match route.children.iter().find(|child| child.key.parse::<usize>().is_err()) {
                    Some(Route { key, .. }) => {
                        format!("is an array, so it has no one `{key}`: name an index, or declare an array column")
                    }
                    None => return self.descend(route, items(array)?),
                }
            }
            _ if is_stored || value.is_null() => return Ok(()),
            _ => {
                let (kind, key) = (text::type_name(value), &route.children[0].key);
                format!("has the {kind} {}, which has no `{key}` within it", text::describe(value))
            }
        };
        self.rules.forgive(Fault::bad(problem))
    }

    fn descend(&mut self, route: &mut Route, document: &RawDocument) -> Result<(), Fault> {
        let (mut likely, mut similar) = (0, Vec::new());
        for element in document.iter_elements() {
            let element = element?;
            let key = element.key().as_str();
            if let Some(at) = route.exact(key, likely) {
                likely = at + 1;
                self.send_element(&mut route.children[at], Spelling::Exact, &element, document)?;
            } else if self.unwanted != Unwanted::Bad
                && let Some((spelling, at)) = route.similar(key, self.takes_plain)
            {
                similar.push((spelling, at, element));
            } else {
                self.leave_out(route, &element)?;
            }
        }
        // These come last, since a closer spelling may follow them in the document.
        similar.sort_by_key(|(spelling, ..)| *spelling);
        for (spelling, at, element) in similar {
            let child = match spelling {
                Spelling::Dotted => route.follow(element.key().as_str()),
                _ => Some(&mut route.children[at]),
            };
            let is_free =
                |child: &&mut Route| child.visit.is_none_or(|visit| visit.0 != self.document || visit.1 == spelling);
            match child.filter(is_free) {
                Some(child) => self.send_element(child, spelling, &element, document)?,
                None => self.leave_out(route, &element)?,
            }
        }
        Ok(())
    }

    fn send_element(
        &mut self,
        route: &mut Route,
        spelling: Spelling,
        element: &bson::raw::RawElement<'_>,
        document: &RawDocument,
    ) -> Result<(), Fault> {
        route.note(element.key().as_str(), spelling);
        let sent = match Value::of(element, document) {
            Ok(value) => self.send(route, spelling, value),
            Err(fault) => self.rules.forgive(fault),
        };
        sent.map_err(|fault| fault.within(element.key().as_str()))
    }

    fn leave_out(&mut self, route: &mut Route, element: &bson::raw::RawElement<'_>) -> Result<(), Fault> {
        let key = element.key().as_str();
        match self.unwanted {
            _ if matches!(element.element_type(), ElementType::Null | ElementType::Undefined) => {}
            Unwanted::Ignored => {}
            Unwanted::Counted => route.count_dropped(key),
            Unwanted::Bad => {
                let problem = "first shows up after the sample, so it has no column: raise `sample_size`, set it to \"all\", or declare the columns";
                self.rules.forgive(Fault::bad(problem).within(key))?;
            }
        }
        Ok(())
    }
}
