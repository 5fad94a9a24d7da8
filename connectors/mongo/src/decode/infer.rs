//! Chooses for each field the type that holds everything in a sample without loss.

use bson::{RawBsonRef, RawDocument};
use unmoor_columns::{HiveType, MAX_DEPTH, stored_name};

use super::convert;
use super::family::{self, ARRAY, BINARY, BOOLEAN, DATE, DECIMAL, DOCUMENT, DOUBLE, Families, INTEGER, OTHER, STRING};
use super::keys::{Cursor, Keys};
use super::losses::{join, shortened};
use super::spec::{ColumnSpec, Origin};
use crate::value::{Fault, Plain, Value, Walk, time};

/// Past this, keys are most likely data, such as ids or dates.
const MAX_FIELDS: usize = 2000;

#[derive(Default)]
pub struct Inference {
    root: Seen,
    fields: usize,
}

/// All the values that the sample had in one place.
#[derive(Default)]
struct Seen {
    families: Families,
    /// Some value does not fit its family's usual type, such as a date in the year 20000.
    has_outlier: bool,
    has_long_integer: bool,
    /// The most digits before and after the point.
    width: (u32, u32),
    item: Option<Box<Seen>>,
    fields: Keys<Seen>,
    /// Its type in a table that is to grow. Nothing within it is looked at unless that can grow.
    stored: Option<HiveType>,
}

impl Inference {
    /// For finding what a table lacks, if it has these columns.
    pub fn beyond(stored: Option<&[(String, HiveType)]>) -> Self {
        Self { root: Seen::of(stored.map(|columns| HiveType::Struct(columns.to_vec()))), fields: 0 }
    }

    /// Adds to a table's columns, and to their structs, the fields whose type the sample shows.
    pub fn extend(&self, columns: &mut Vec<(String, HiveType)>) {
        self.root.extend_fields(columns);
    }

    pub fn add(&mut self, document: &RawDocument) -> Result<(), String> {
        match self.root.add(Value::Bson(RawBsonRef::Document(document)), 0, &mut self.fields) {
            Err(Fault::Corrupt(problem)) => Err(problem),
            _ if self.fields > MAX_FIELDS => Err(self.too_many_fields()),
            // A bad value is for the decoder to deal with.
            _ => Ok(()),
        }
    }

    /// Makes it what it would be if it had gone on to the documents that `later` has had.
    pub fn merge(&mut self, later: Self) -> Result<(), String> {
        self.root.merge(later.root);
        self.fields = self.root.size();
        if self.fields > MAX_FIELDS { Err(self.too_many_fields()) } else { Ok(()) }
    }

    /// Names the place that has the most keys, and the type that would hold them.
    fn too_many_fields(&self) -> String {
        let limit = format!("the sample has more than {MAX_FIELDS} fields, which is the limit");
        let widest = self.root.fields.iter().max_by_key(|(_, seen)| seen.size());
        let Some((name, seen)) = widest.filter(|(_, seen)| seen.size() > self.root.fields.len()) else {
            return format!(
                "{limit}, and {} of them are at the top: declare the columns, with \
                 `rest = {{ type = \"map<string,string>\", path = \"$\" }}` if those keys are data",
                self.root.fields.len()
            );
        };
        let (path, kind) = seen.with_a_map(name);
        format!(
            "{limit}, and {} of them are in `{path}`: declare the columns, with `{name:?} = \"{kind}\"` if its keys are data",
            seen.size()
        )
    }

    /// For each field whose type the sample did not decide.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        self.root.fields.iter().for_each(|(name, seen)| seen.find_guesses(name, &mut warnings));
        shortened(warnings.into_iter())
    }

    pub fn into_columns(self) -> Vec<ColumnSpec> {
        self.root.fields.iter().map(|(name, seen)| ColumnSpec::named(name, seen.kind(), seen.origin())).collect()
    }
}

impl Seen {
    fn of(stored: Option<HiveType>) -> Self {
        Self { stored, ..Self::default() }
    }

    fn add(&mut self, value: Value<'_>, depth: usize, count: &mut usize) -> Result<(), Fault> {
        let family = family::of(value);
        self.families |= family;
        match value {
            _ if family & (ARRAY | DOCUMENT) != 0 && depth > MAX_DEPTH => self.has_outlier = true,
            Value::Array(items) => self.add_items(items, depth, count)?,
            Value::Bson(RawBsonRef::Document(document)) => self.add_fields(document, depth, count)?,
            Value::Bson(RawBsonRef::Int64(_)) => {
                self.has_long_integer |= convert::float(value, &HiveType::Double).is_none()
            }
            _ if family == DATE => self.has_outlier |= convert::integer(value, &HiveType::Timestamp, None).is_none(),
            _ if family == DECIMAL => match convert::exact(value).map(|number| number.width()) {
                Some((before, after)) => self.width = (self.width.0.max(before), self.width.1.max(after)),
                None => self.has_outlier = true,
            },
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn add_plain(&mut self, value: Plain<'_>, depth: usize, count: &mut usize) -> Result<(), Fault> {
        self.families |= match value {
            Plain::Null => 0,
            Plain::Boolean(_) => BOOLEAN,
            Plain::Int32(_) => INTEGER,
            Plain::Int64(number) if number.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => INTEGER,
            Plain::Double(_) => DOUBLE,
            Plain::Date(millis) if time::of_millis(millis).is_some() => DATE,
            Plain::ObjectId(_) => OTHER,
            Plain::String(_) => STRING,
            Plain::Document(document) if depth <= MAX_DEPTH => {
                self.families |= DOCUMENT;
                return self.add_fields(document, depth, count);
            }
            Plain::Array(items) if depth <= MAX_DEPTH => {
                self.families |= ARRAY;
                return self.add_items(items, depth, count);
            }
            _ => return self.add(value.into(), depth, count),
        };
        Ok(())
    }

    fn add_items(&mut self, items: &RawDocument, depth: usize, count: &mut usize) -> Result<(), Fault> {
        let stored = match &self.stored {
            Some(HiveType::Array(item)) => Some(&**item),
            Some(_) => return Ok(()),
            None => None,
        };
        let (item, mut walk) = (self.item.get_or_insert_with(|| Self::of(stored.cloned()).into()), Walk::new(items));
        while !walk.is_done() {
            if let Some(value) = walk.plain_item() {
                item.add_plain(value, depth + 1, count)?;
            } else if let Some((_, value)) = readable(&mut walk)? {
                item.add(value, depth + 1, count)?;
            }
        }
        Ok(())
    }

    fn add_fields(&mut self, document: &RawDocument, depth: usize, count: &mut usize) -> Result<(), Fault> {
        let stored = match &self.stored {
            Some(HiveType::Struct(fields)) => &fields[..],
            Some(_) => return Ok(()),
            None => &[],
        };
        let (mut walk, mut cursor) = (Walk::new(document), Cursor::default());
        while !walk.is_done() && *count <= MAX_FIELDS {
            if let Some(at) = self.fields.follow(&mut cursor, &walk)
                && let (key, seen) = &mut self.fields[at]
                && let Some(value) = walk.plain(key.len())
            {
                seen.add_plain(value, depth + 1, count)?;
            } else if let Some((key, value)) = readable(&mut walk)? {
                let at = self.fields.position(key).unwrap_or_else(|| {
                    *count += 1;
                    self.fields.add(key, Self::of(position(stored, key).map(|at| stored[at].1.clone())))
                });
                self.fields[at].1.add(value, depth + 1, count)?;
            }
        }
        Ok(())
    }

    fn merge(&mut self, Self { families, has_outlier, has_long_integer, width, item, fields, .. }: Self) {
        self.families |= families;
        self.has_outlier |= has_outlier;
        self.has_long_integer |= has_long_integer;
        self.width = (self.width.0.max(width.0), self.width.1.max(width.1));
        if let Some(item) = item {
            self.item.get_or_insert_default().merge(*item);
        }
        for (key, seen) in fields.into_vec() {
            match self.fields.position(&key) {
                Some(at) => self.fields[at].1.merge(seen),
                None => _ = self.fields.add(&key, seen),
            }
        }
    }

    /// A string holds whatever no other type does.
    fn kind(&self) -> HiveType {
        // A long has up to 19 digits.
        let before = self.width.0.max(if self.families & INTEGER != 0 { 19 } else { 0 });
        match (self.families, &self.item) {
            _ if self.has_outlier => HiveType::String,
            (BOOLEAN, _) => HiveType::Boolean,
            (INTEGER, _) => HiveType::BigInt,
            (mixed, _) if mixed & !INTEGER == DOUBLE && !self.has_long_integer => HiveType::Double,
            (mixed, _) if mixed & !INTEGER == DECIMAL && before + self.width.1 <= 38 => {
                // Room for later values, and for later jobs that append to the same table.
                HiveType::Decimal { precision: 38, scale: self.width.1.max(10.min(38 - before)) as u8 }
            }
            (DATE, _) => HiveType::Timestamp,
            (BINARY, _) => HiveType::Binary,
            (ARRAY, Some(item)) => HiveType::Array(item.kind().into()),
            (DOCUMENT, _) if !self.fields.is_empty() => {
                HiveType::Struct(self.fields.iter().map(|(name, seen)| (name.clone(), seen.kind())).collect())
            }
            _ => HiveType::String,
        }
    }

    /// The same without what only nulls and empty values have been seen of, since a table's type is for good.
    fn known_kind(&self) -> Option<HiveType> {
        match self.families {
            0 => None,
            _ if self.has_outlier => Some(self.kind()),
            ARRAY => Some(HiveType::Array(self.item.as_ref()?.known_kind()?.into())),
            DOCUMENT => {
                let mut fields = Vec::new();
                self.extend_fields(&mut fields);
                (!fields.is_empty()).then_some(HiveType::Struct(fields))
            }
            _ => Some(self.kind()),
        }
    }

    fn extend(&self, kind: &mut HiveType) {
        match (kind, &self.item) {
            (HiveType::Struct(fields), _) => self.extend_fields(fields),
            (HiveType::Array(kind), Some(item)) => item.extend(kind),
            _ => {}
        }
    }

    fn extend_fields(&self, fields: &mut Vec<(String, HiveType)>) {
        let stored = fields.len();
        for (key, seen) in self.fields.iter() {
            match position(&fields[..stored], key) {
                Some(at) => seen.extend(&mut fields[at].1),
                None => fields.extend(seen.known_kind().map(|kind| (key.clone(), kind))),
            }
        }
    }

    fn inner(&self) -> impl Iterator<Item = &Self> {
        self.item.as_deref().into_iter().chain(self.fields.iter().map(|(_, seen)| seen))
    }

    fn origin(&self) -> Origin {
        Origin::Sample { families: self.families, inner: self.inner().map(Self::origin).collect() }
    }

    /// The number of fields within it.
    fn size(&self) -> usize {
        self.fields.len() + self.inner().map(Self::size).sum::<usize>()
    }

    /// Its type with a map where most of its fields are, and the path of that map.
    fn with_a_map(&self, path: &str) -> (String, HiveType) {
        let widest = self.fields.iter().enumerate().max_by_key(|(_, (_, seen))| seen.size());
        match (self.kind(), &self.item, widest) {
            (HiveType::Array(_), Some(item), _) => {
                let (path, item) = item.with_a_map(path);
                (path, HiveType::Array(item.into()))
            }
            (HiveType::Struct(mut fields), _, Some((at, (name, seen)))) if seen.size() > self.size() / 2 => {
                let found;
                (found, fields[at].1) = seen.with_a_map(&join(path, name));
                (found, HiveType::Struct(fields))
            }
            (HiveType::Struct(fields), ..) => {
                let is_uniform = fields.iter().all(|(_, kind)| *kind == fields[0].1);
                let value = if is_uniform { fields[0].1.clone() } else { HiveType::String };
                (path.to_owned(), HiveType::Map(HiveType::String.into(), value.into()))
            }
            (kind, ..) => (path.to_owned(), kind),
        }
    }

    fn find_guesses(&self, path: &str, warnings: &mut Vec<String>) {
        let had = match (self.families, &self.item) {
            (ARRAY, Some(item)) if !self.has_outlier => return item.find_guesses(path, warnings),
            (DOCUMENT, _) if !self.has_outlier && !self.fields.is_empty() => {
                return self.fields.iter().for_each(|(name, seen)| seen.find_guesses(&join(path, name), warnings));
            }
            (0, _) => "only nulls or empty arrays".to_owned(),
            (families, _) if families & !(STRING | OTHER) == 0 || self.kind() != HiveType::String => return,
            (DOCUMENT, _) if !self.has_outlier => "only empty objects".to_owned(),
            (families, _) => format!("{} values that no other type holds", family::names(families)),
        };
        warnings.push(format!(
            "`{path}` is taken for a string, since the sample has {had} there: declare the columns to choose its type"
        ));
    }
}

/// Which of a table's fields is the one for `key`.
fn position(stored: &[(String, HiveType)], key: &str) -> Option<usize> {
    let find = |name: &str| stored.iter().position(|(other, _)| other == name);
    stored.first().and_then(|_| find(key).or_else(|| find(&stored_name(key, |name| find(name).is_some())?)))
}

/// The next element, unless it is bad whatever its column.
fn readable<'a>(walk: &mut Walk<'a>) -> Result<Option<(&'a str, Value<'a>)>, Fault> {
    match walk.next().map(|element| element.and_then(|(key, value)| Ok((key, value?)))) {
        Some(Err(Fault::BadValue { .. })) => Ok(None),
        element => element.transpose(),
    }
}
