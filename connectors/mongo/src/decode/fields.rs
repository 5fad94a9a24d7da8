//! Sends each element of a document to the columns that want it, in one pass.

use arrow_array::ArrayRef;
use arrow_schema::ArrowError;
use bson::{RawBsonRef, RawDocument};
use unmoor_records::ColumnType;

use super::column::Column;
use super::keys::Cursor;
use super::losses::{Filled, Losses, join};
use super::route::{Matching, Route, Spelling};
use super::rules::Rules;
use super::spec::{ColumnOrigin, ColumnSpec};
use super::variant;
use crate::value::{Fault, Plain, Value, Walk, elements, text};

/// The columns of a table, or the fields of a struct.
pub struct Fields {
    columns: Vec<Column>,
    root: Route,
    unwanted: Unwanted,
    matching: Matching,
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
    matching: Matching,
}

impl Fields {
    /// The fields of a struct. They have no paths, and so can reach an odd key only by its plain name.
    pub fn of_struct(specs: Vec<ColumnSpec>) -> Self {
        match Self::new(specs) {
            fields if fields.matching == Matching::Similar => Self {
                matching: Matching::AlsoPlain,
                ..fields
            },
            fields => fields,
        }
    }

    /// The columns for `specs`, in which only declared columns may be followed by columns of another origin.
    pub fn new(specs: Vec<ColumnSpec>) -> Self {
        let (unwanted, matching) = match specs.last().map(|spec| &spec.origin) {
            Some(ColumnOrigin::Declared | ColumnOrigin::Established) => (Unwanted::Ignored, Matching::Similar),
            Some(ColumnOrigin::Table) => (Unwanted::Counted, Matching::AlsoPlain),
            Some(ColumnOrigin::Sample { .. }) | None => (Unwanted::Bad, Matching::Exact),
        };
        let mut root = Route::default();
        let mut columns = Vec::new();
        let mut variants = second_columns(&specs);
        variants.sort_unstable();
        for spec in specs {
            spec.path
                .iter()
                .fold(&mut root, |route, key| route.add_child(key))
                .columns
                .push(columns.len());
            columns.push(Column::new(spec.kind, spec.origin, spec.conversion));
        }
        for (_, first, second) in variants {
            root.add_child(&first).variants.push(second);
            for child in root.children.iter_mut().filter(|child| child.columns == [second]) {
                child.is_second = true;
            }
        }
        let width = columns.iter().map(Column::width).sum();
        Self {
            columns,
            root,
            unwanted,
            matching,
            width,
            documents: 0,
        }
    }

    pub fn ignore_others(&mut self) {
        self.unwanted = Unwanted::Ignored;
    }

    pub fn count_others(&mut self) {
        self.unwanted = Unwanted::Counted;
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Adds `document` as the row at `position`. After a fault, the caller must truncate.
    pub fn push(&mut self, position: usize, document: &RawDocument, rules: &mut Rules) -> Result<(), Fault> {
        self.documents += 1;
        let mut row = Row {
            position,
            document: self.documents,
            columns: &mut self.columns,
            rules,
            unwanted: self.unwanted,
            matching: self.matching,
        };
        if self.root.columns.is_empty() {
            return row.descend(&mut self.root, document);
        }
        row.send(
            &mut self.root,
            Spelling::Exact,
            Value::Bson(RawBsonRef::Document(document)),
        )
    }

    pub fn truncate(&mut self, row: usize) {
        for column in &mut self.columns {
            column.truncate(row);
        }
    }

    pub fn finish(&mut self, len: usize, fields: &arrow_schema::Fields) -> Result<Vec<ArrayRef>, ArrowError> {
        self.columns
            .iter_mut()
            .zip(fields)
            .map(|(column, field)| column.finish(len, field.data_type()))
            .collect()
    }

    pub fn report(&self, path: &str, losses: &mut Losses) {
        if self.documents > 0 {
            self.report_route(&self.root, path, losses);
        }
    }

    fn report_route(&self, route: &Route, path: &str, losses: &mut Losses) {
        for &column in route.columns.iter() {
            self.columns[column].report(path, losses);
        }
        losses
            .dropped
            .extend(route.dropped.iter().map(|(key, count)| (join(path, key), *count)));
        if let [first, second] = &route.keys[..] {
            losses.merged.push([path, first, second].map(str::to_owned));
        }
        for child in &route.children {
            let path = join(path, &child.key);
            if child.is_met() {
                self.report_route(child, &path, losses);
                let is_plain = child.visit.is_some_and(|(_, spelling)| spelling == Spelling::Plain);
                losses.filled.insert(
                    path,
                    Filled {
                        key: child.keys.first().cloned(),
                        is_plain,
                    },
                );
            } else if self.may_be_misspelt(child) {
                losses.unmatched.push(path);
            } else if !child.is_second {
                losses.absent.push(path);
            }
        }
    }

    fn may_be_misspelt(&self, route: &Route) -> bool {
        route.columns.iter().any(|&at| !self.columns[at].is_established())
            || route.children.iter().any(|child| self.may_be_misspelt(child))
    }
}

impl Row<'_> {
    fn send(&mut self, route: &mut Route, spelling: Spelling, value: Value<'_>) -> Result<(), Fault> {
        if route
            .visit
            .replace((self.document, spelling))
            .is_some_and(|(last, _)| last == self.document)
        {
            let problem = "is in the document twice, or in two spellings of which neither is the column's";
            return self.rules.forgive(Fault::bad(problem));
        }
        for &column in &route.columns {
            self.store(column, &route.variants, value)?;
        }
        let is_stored = !route.columns.is_empty();
        let problem = match value {
            _ if is_stored && route.children.is_empty() => return Ok(()),
            Value::Bson(RawBsonRef::Document(document)) => return self.descend(route, document),
            Value::Array(items) => match route.children.iter().find(|child| child.key.parse::<usize>().is_err()) {
                Some(Route { key, .. }) => {
                    format!("is an array, so it has no one `{key}`: name an index, or declare an array column")
                }
                None => return self.descend(route, items),
            },
            _ if is_stored || value.is_null() => return Ok(()),
            _ => {
                let kind = text::type_name(value);
                let key = &route.children[0].key;
                format!(
                    "has the {kind} {}, which has no `{key}` within it",
                    text::describe(value)
                )
            }
        };
        self.rules.forgive(Fault::bad(problem))
    }

    /// Puts the value in `column`, or else in the first of its `variants` that holds it.
    fn store(&mut self, column: usize, variants: &[usize], value: Value<'_>) -> Result<(), Fault> {
        if !variants.is_empty() {
            let seconds: Vec<_> = variants
                .iter()
                .copied()
                .filter(|&at| self.columns[at].is_for(value))
                .collect();
            for at in [column].into_iter().chain(seconds) {
                if self.columns[at].offer(self.position, value, self.rules)? {
                    return Ok(());
                }
            }
        }
        if self.columns[column].has_row(self.position) {
            return self.rules.forgive(Fault::bad(
                "has the name of a second column, which another field has filled",
            ));
        }
        self.columns[column].push(self.position, value, self.rules)
    }

    fn descend(&mut self, route: &mut Route, document: &RawDocument) -> Result<(), Fault> {
        let mut walk = Walk::new(document);
        let mut cursor = Cursor::default();
        let mut similar = Vec::new();
        while !walk.is_done() {
            let known = route.leads.follow(&mut cursor, &walk).map(|at| &route.leads[at]);
            match known {
                Some((key, Some((Spelling::Exact, at)))) => {
                    if let Some(value) = walk.plain(key.len()) {
                        self.send_plain(&mut route.children[*at], key, value)?;
                        continue;
                    }
                }
                Some((key, None)) if self.unwanted == Unwanted::Ignored && walk.plain(key.len()).is_some() => continue,
                _ => {}
            }
            let Some((key, value)) = walk.next().transpose()? else {
                break;
            };
            match known
                .map(|(_, lead)| *lead)
                .unwrap_or_else(|| route.lead(key, self.matching))
            {
                Some((Spelling::Exact, at)) => {
                    self.send_element(&mut route.children[at], Spelling::Exact, key, value)?
                }
                Some((spelling, at)) => similar.push((spelling, at, key, value)),
                None => self.leave_out(route, key, value)?,
            }
        }
        if similar.is_empty() {
            return Ok(());
        }
        // These come last, since a closer spelling may follow them in the document.
        similar.sort_by_key(|(spelling, ..)| *spelling);
        for (spelling, at, key, value) in similar {
            let child = match spelling {
                Spelling::Dotted => route.follow(key),
                _ => Some(&mut route.children[at]),
            };
            let is_free = |child: &&mut Route| {
                child
                    .visit
                    .is_none_or(|visit| visit.0 != self.document || visit.1 == spelling)
            };
            match child.filter(is_free) {
                Some(child) => self.send_element(child, spelling, key, value)?,
                None => self.leave_out(route, key, value)?,
            }
        }
        Ok(())
    }

    /// Sends a plain value to its route: straight into the column, if the route has just that one and an earlier
    /// document has had the same key.
    #[inline(always)]
    fn send_plain(&mut self, route: &mut Route, key: &str, value: Plain<'_>) -> Result<(), Fault> {
        let is_simple = route.children.is_empty() && route.variants.is_empty() && !route.is_second;
        match (&route.columns[..], &mut route.visit) {
            (&[column], Some((last, Spelling::Exact))) if *last != self.document && is_simple => {
                *last = self.document;
                self.columns[column].push_plain(self.position, key, value, self.rules)
            }
            _ => self.send_element(route, Spelling::Exact, key, Ok(value.into())),
        }
    }

    fn send_element(
        &mut self,
        route: &mut Route,
        spelling: Spelling,
        key: &str,
        value: Result<Value<'_>, Fault>,
    ) -> Result<(), Fault> {
        route.note(key, spelling);
        let first = self.rules.faults.len();
        let sent = match value {
            Ok(value) => self.send(route, spelling, value),
            Err(fault) => self.rules.forgive(fault),
        };
        self.rules.locate(first, key, sent)
    }

    fn leave_out(&mut self, route: &mut Route, key: &str, value: Result<Value<'_>, Fault>) -> Result<(), Fault> {
        let value = value.ok();
        match self.unwanted {
            _ if value.is_some_and(Value::is_null) => {}
            Unwanted::Ignored => {}
            // It is on the way to a declared column, and has a column of its own if it is wanted whole.
            Unwanted::Counted if route.is_inner => {}
            Unwanted::Counted if value.is_some_and(|value| is_hollow(value, 0)) => {}
            Unwanted::Counted if self.rules.is_trial => return Err(Fault::bad("has no column")),
            Unwanted::Counted => route.count_dropped(key),
            Unwanted::Bad => {
                let problem = "first shows up after the sample, so it has no column: raise `sample_size`, set it to \"all\", or declare the columns";
                self.rules.within(key, |rules| rules.forgive(Fault::bad(problem)))?;
            }
        }
        Ok(())
    }
}

/// Each second column's place among its kind, the key of its first column, and its own position.
fn second_columns(specs: &[ColumnSpec]) -> Vec<(usize, String, usize)> {
    let second = |(at, spec): (usize, &ColumnSpec)| {
        if !matches!(spec.origin, ColumnOrigin::Table) {
            return None;
        }
        let (name, place) = variant::parse(&spec.name, &spec.kind)?;
        let first = specs
            .iter()
            .find(|other| other.name == name && matches!(other.origin, ColumnOrigin::Table))?;
        Some((place, first.name.clone(), at))
    };
    specs.iter().enumerate().filter_map(second).collect()
}

/// Whether a value has nothing in it but nulls, and so neither a type for a column nor a value to lose.
fn is_hollow(value: Value<'_>, depth: usize) -> bool {
    match value {
        Value::Bson(RawBsonRef::Document(inner)) | Value::Array(inner) if depth < ColumnType::MAX_DEPTH => {
            elements(inner).all(|element| element.is_ok_and(|(_, value)| is_hollow(value, depth + 1)))
        }
        _ => value.is_null(),
    }
}
