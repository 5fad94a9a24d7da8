//! Chooses for each field the type that holds everything in a sample without loss.

use bson::{RawBsonRef, RawDocument};
use unmoor_records::ColumnType;

use super::convert;
use super::family::{self, ARRAY, BINARY, BOOLEAN, DATE, DECIMAL, DOCUMENT, DOUBLE, Families, INTEGER, OTHER, STRING};
use super::keys::{Cursor, Keys};
use super::losses::{join, shortened};
use super::spec::{ColumnOrigin, ColumnSpec};
use super::stored::{Stored, position};
use crate::value::{Fault, Plain, Value, Walk, elements, time};

/// The most fields that a sample may have. Past this, keys are most likely data, such as ids or dates.
pub(super) const MAX_FIELDS: usize = 2000;

/// The most fields in one struct of a table that grows, which would keep them for good.
pub(super) const MAX_STRUCT_FIELDS: usize = 500;

/// The longest key in a sample. Each key is copied many times on its way to a column's name.
const MAX_KEY_BYTES: usize = 4096;

#[derive(Default)]
pub struct Inference {
    pub(super) root: Seen,
    count: Count,
}

#[derive(Default)]
struct Count {
    fields: usize,
    /// The start of the first key that is too long.
    long_key: Option<String>,
}

/// All the values that the sample had in one place.
#[derive(Default)]
pub(super) struct Seen {
    pub families: Families,
    /// Whether its key first came beside the very name of the column that it would take, and so is another field.
    pub is_beside_column: bool,
    /// Whether some value does not fit its family's usual type, such as a date in the year 20000.
    pub has_outlier: bool,
    has_long_integer: bool,
    /// The most digits before and after the point.
    width: (u32, u32),
    pub item: Option<Box<Seen>>,
    pub fields: Keys<Seen>,
    /// What the table has in this place, if the table is to grow.
    pub stored: Option<Box<Stored>>,
}

impl Inference {
    /// An inference that finds what a table with the `stored` columns lacks. If the table `is_replaced`, a column may
    /// get another type.
    pub fn beyond(stored: &[(String, ColumnType)], is_replaced: bool) -> Self {
        let stored = Stored::new(Some(ColumnType::Struct(stored.to_vec())), is_replaced);
        Self {
            root: Seen {
                stored: Some(stored.into()),
                ..Seen::default()
            },
            count: Count::default(),
        }
    }

    pub fn add(&mut self, document: &RawDocument) -> Result<(), String> {
        let document = Value::Bson(RawBsonRef::Document(document));
        // A bad value is for the decoder to deal with.
        if let Err(Fault::Corrupt(problem)) = self.root.add(document, 0, &mut self.count) {
            return Err(problem);
        }
        if let Some(key) = &self.count.long_key {
            return Err(format!(
                "the key `{key}...` has more than {MAX_KEY_BYTES} bytes, which is the limit: if such keys are data, \
                 declare the columns, with a `map<string,string>` for the object that has them"
            ));
        }
        if self.count.fields > MAX_FIELDS {
            return Err(self.too_many_fields());
        }
        Ok(())
    }

    /// Adds what `later` has seen, as if this inference had gone on to its documents.
    pub fn merge(&mut self, later: Self) -> Result<(), String> {
        self.root.merge(later.root);
        self.count.fields = self.root.size();
        if self.count.fields > MAX_FIELDS {
            Err(self.too_many_fields())
        } else {
            Ok(())
        }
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

    /// A note for each field whose type the sample did not decide.
    pub fn notes(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, seen) in self.root.fields.iter() {
            seen.find_guesses(name, &mut warnings);
        }
        shortened(warnings.into_iter())
    }

    pub fn into_columns(self) -> Vec<ColumnSpec> {
        self.root
            .fields
            .iter()
            .map(|(name, seen)| ColumnSpec::named(name, seen.kind(), seen.origin()))
            .collect()
    }
}

impl Seen {
    /// An empty `Seen` for a place within `stored`, where the table has the type `kind`.
    fn inner_of(stored: Option<&Stored>, kind: Option<&ColumnType>) -> Self {
        Self {
            stored: stored.map(|stored| Stored::new(kind.cloned(), stored.is_replaced).into()),
            ..Self::default()
        }
    }

    fn add(&mut self, value: Value<'_>, depth: usize, count: &mut Count) -> Result<(), Fault> {
        let family = family::of(value);
        self.families |= family;
        if let Some(stored) = &mut self.stored {
            stored.try_on(value);
        }
        match value {
            _ if family & (ARRAY | DOCUMENT) != 0 && depth > ColumnType::MAX_DEPTH => self.has_outlier = true,
            Value::Array(items) => self.add_items(items, depth, count)?,
            Value::Bson(RawBsonRef::Document(document)) => self.add_fields(document, depth, count)?,
            Value::Bson(RawBsonRef::Int64(_)) => {
                self.has_long_integer |= convert::float(value, &ColumnType::Double).is_none()
            }
            _ if family == DATE => self.has_outlier |= convert::integer(value, &ColumnType::Timestamp, None).is_none(),
            _ if family == DECIMAL => match convert::exact(value).map(|number| number.width()) {
                Some((before, after)) => self.width = (self.width.0.max(before), self.width.1.max(after)),
                None => self.has_outlier = true,
            },
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn add_plain(&mut self, value: Plain<'_>, depth: usize, count: &mut Count) -> Result<(), Fault> {
        if self
            .stored
            .as_ref()
            .is_some_and(|stored| !stored.is_sure_to_hold(value))
        {
            return self.add(value.into(), depth, count);
        }
        self.families |= match value {
            Plain::Null => 0,
            Plain::Boolean(_) => BOOLEAN,
            Plain::Int32(_) => INTEGER,
            Plain::Int64(number) if number.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => INTEGER,
            Plain::Double(_) => DOUBLE,
            Plain::Date(millis) if time::of_millis(millis).is_some() => DATE,
            Plain::ObjectId(_) => OTHER,
            Plain::String(_) => STRING,
            Plain::Document(document) if depth <= ColumnType::MAX_DEPTH => {
                self.families |= DOCUMENT;
                return self.add_fields(document, depth, count);
            }
            Plain::Array(items) if depth <= ColumnType::MAX_DEPTH => {
                self.families |= ARRAY;
                return self.add_items(items, depth, count);
            }
            _ => return self.add(value.into(), depth, count),
        };
        Ok(())
    }

    fn add_items(&mut self, items: &RawDocument, depth: usize, count: &mut Count) -> Result<(), Fault> {
        let stored = self.stored.as_deref();
        let kind = match stored.and_then(|stored| stored.kind.as_ref()) {
            Some(ColumnType::Array(item)) => Some(&**item),
            Some(_) if !stored.is_some_and(Stored::will_be_retyped) => return Ok(()),
            _ => None,
        };
        let item = self.item.get_or_insert_with(|| Self::inner_of(stored, kind).into());
        let mut walk = Walk::new(items);
        while !walk.is_done() {
            if let Some(value) = walk.plain_item() {
                item.add_plain(value, depth + 1, count)?;
            } else if let Some((_, value)) = readable(&mut walk)? {
                item.add(value, depth + 1, count)?;
            }
        }
        Ok(())
    }

    fn add_fields(&mut self, document: &RawDocument, depth: usize, count: &mut Count) -> Result<(), Fault> {
        let stored = self.stored.as_deref();
        let columns = match stored.and_then(|stored| stored.kind.as_ref()) {
            Some(ColumnType::Struct(fields)) => &fields[..],
            Some(ColumnType::Map(_, kind)) => {
                let item = self
                    .item
                    .get_or_insert_with(|| Self::inner_of(stored, Some(kind)).into());
                for (_, value) in elements(document).flatten() {
                    item.add(value, depth + 1, count)?;
                }
                return Ok(());
            }
            Some(_) if !stored.is_some_and(Stored::will_be_retyped) => return Ok(()),
            _ => &[],
        };
        let may_crowd = stored.is_some() && depth > 0;
        let mut walk = Walk::new(document);
        let mut cursor = Cursor::default();
        while !walk.is_done() && count.fields <= MAX_FIELDS {
            if let Some(at) = self.fields.follow(&mut cursor, &walk)
                && let (key, seen) = &mut self.fields[at]
                && let Some(value) = walk.plain(key.len())
            {
                seen.add_plain(value, depth + 1, count)?;
            } else if let Some((key, value)) = readable(&mut walk)? {
                let at = match self.fields.position(key) {
                    Some(at) => at,
                    None => {
                        let column = position(columns, key).map(|at| &columns[at]);
                        let is_beside_column =
                            column.is_some_and(|(name, _)| name != key && matches!(document.get(name), Ok(Some(_))));
                        let kind = if is_beside_column {
                            None
                        } else {
                            column.map(|(_, kind)| kind)
                        };
                        // That many are enough to show that the struct will not get them.
                        if may_crowd && kind.is_none() && self.fields.len() > MAX_STRUCT_FIELDS {
                            self.has_outlier = true;
                            continue;
                        }
                        if key.len() > MAX_KEY_BYTES {
                            count.long_key.get_or_insert_with(|| format!("{key:.40}"));
                            continue;
                        }
                        count.fields += 1;
                        self.fields.add(
                            key,
                            Self {
                                is_beside_column,
                                ..Self::inner_of(stored, kind)
                            },
                        )
                    }
                };
                self.fields[at].1.add(value, depth + 1, count)?;
            }
        }
        Ok(())
    }

    fn merge(&mut self, later: Self) {
        let Self {
            families,
            is_beside_column,
            has_outlier,
            has_long_integer,
            width,
            item,
            fields,
            stored,
        } = later;
        if let Some((own, later)) = self.stored.as_mut().zip(stored) {
            own.merge(&later);
        }
        self.families |= families;
        self.is_beside_column |= is_beside_column;
        self.has_outlier |= has_outlier;
        self.has_long_integer |= has_long_integer;
        self.width = (self.width.0.max(width.0), self.width.1.max(width.1));
        match (&mut self.item, item) {
            (Some(own), Some(later)) => own.merge(*later),
            (own, later) => *own = own.take().or(later),
        }
        for (key, seen) in fields.into_vec() {
            match self.fields.position(&key) {
                Some(at) => self.fields[at].1.merge(seen),
                None => _ = self.fields.add(&key, seen),
            }
        }
    }

    /// The column type for the values seen here. A string holds whatever no other type does.
    pub fn kind(&self) -> ColumnType {
        // A long has up to 19 digits.
        let before = self.width.0.max(if self.families & INTEGER != 0 { 19 } else { 0 });
        match (self.families, &self.item) {
            _ if self.has_outlier => ColumnType::String,
            (BOOLEAN, _) => ColumnType::Boolean,
            (INTEGER, _) => ColumnType::BigInt,
            (mixed, _) if mixed & !INTEGER == DOUBLE && !self.has_long_integer => ColumnType::Double,
            (mixed, _) if mixed & !INTEGER == DECIMAL && before + self.width.1 <= 38 => {
                // Room for later values, and for later jobs that append to the same table.
                ColumnType::Decimal {
                    precision: 38,
                    scale: self.width.1.max(10.min(38 - before)) as u8,
                }
            }
            (DATE, _) => ColumnType::Timestamp,
            (BINARY, _) => ColumnType::Binary,
            (ARRAY, Some(item)) => ColumnType::Array(item.kind().into()),
            (DOCUMENT, _) if !self.fields.is_empty() => ColumnType::Struct(
                self.fields
                    .iter()
                    .map(|(name, seen)| (name.clone(), seen.kind()))
                    .collect(),
            ),
            _ => ColumnType::String,
        }
    }

    fn inner(&self) -> impl Iterator<Item = &Self> {
        self.item
            .as_deref()
            .into_iter()
            .chain(self.fields.iter().map(|(_, seen)| seen))
    }

    fn origin(&self) -> ColumnOrigin {
        ColumnOrigin::Sample {
            families: self.families,
            inner: self.inner().map(Self::origin).collect(),
        }
    }

    /// The number of fields within this place, at every depth.
    fn size(&self) -> usize {
        self.fields.len() + self.inner().map(Self::size).sum::<usize>()
    }

    /// Suggests a type for this place, with a map where most of its fields are. Returns that map's path and the type.
    fn with_a_map(&self, path: &str) -> (String, ColumnType) {
        let widest = self.fields.iter().enumerate().max_by_key(|(_, (_, seen))| seen.size());
        match (self.kind(), &self.item, widest) {
            (ColumnType::Array(_), Some(item), _) => {
                let (path, item) = item.with_a_map(path);
                (path, ColumnType::Array(item.into()))
            }
            (ColumnType::Struct(mut fields), _, Some((at, (name, seen)))) if seen.size() > self.size() / 2 => {
                let found;
                (found, fields[at].1) = seen.with_a_map(&join(path, name));
                (found, ColumnType::Struct(fields))
            }
            (ColumnType::Struct(fields), ..) => {
                let is_uniform = fields.iter().all(|(_, kind)| *kind == fields[0].1);
                let value = if is_uniform {
                    fields[0].1.clone()
                } else {
                    ColumnType::String
                };
                (
                    path.to_owned(),
                    ColumnType::Map(ColumnType::String.into(), value.into()),
                )
            }
            (kind, ..) => (path.to_owned(), kind),
        }
    }

    pub fn find_guesses(&self, path: &str, warnings: &mut Vec<String>) {
        let had = match (self.families, &self.item) {
            (ARRAY, Some(item)) if !self.has_outlier => return item.find_guesses(path, warnings),
            (DOCUMENT, _) if !self.has_outlier && !self.fields.is_empty() => {
                for (name, seen) in self.fields.iter() {
                    seen.find_guesses(&join(path, name), warnings);
                }
                return;
            }
            (0, _) => "only nulls or empty arrays".to_owned(),
            (families, _) if families & !(STRING | OTHER) == 0 || self.kind() != ColumnType::String => return,
            (DOCUMENT, _) if !self.has_outlier => "only empty objects".to_owned(),
            (families, _) => format!("{} values that no other type holds", family::names(families)),
        };
        warnings.push(format!(
            "`{path}` is taken for a string, since the sample has {had} there: declare the columns to choose its type"
        ));
    }
}

/// The next element, unless it is bad whatever its column.
fn readable<'a>(walk: &mut Walk<'a>) -> Result<Option<(&'a str, Value<'a>)>, Fault> {
    match walk
        .next()
        .map(|element| element.and_then(|(key, value)| Ok((key, value?))))
    {
        Some(Err(Fault::BadValue { .. })) => Ok(None),
        element => element.transpose(),
    }
}
