//! The columns of a job, and what a sink notes on them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};

use crate::{ColumnType, Error};

/// The metadata key for a schema's growth. The metadata lets a sink's columns stay one Arrow schema.
const OPEN: &str = "unmoor.open";
/// Starts the metadata key that marks a column which says where a row goes. The column's name follows.
const KEY: &str = "unmoor.key.";

/// How a source may depart from the columns that a sink has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    /// The source may not depart from the sink's columns at all.
    Fixed,
    /// The sink takes more columns, and more fields at the ends of structs.
    Tolerated,
    /// The sink takes more columns and fields, and the job has asked for that.
    Wanted,
    /// The sink takes more columns and fields, and since no row stays, a column may get another type.
    Retyped,
}

/// Each growth, as the metadata spells it.
const GROWTHS: [(Growth, &str); 3] = [
    (Growth::Tolerated, "tolerated"),
    (Growth::Wanted, "true"),
    (Growth::Retyped, "retyped"),
];

/// An Arrow schema that can cross between images.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Columns(pub SchemaRef);

impl Columns {
    /// Nullable columns, each from its name and that of its [type](ColumnType).
    ///
    /// ```
    /// let columns = unmoor_records::Columns::parse([("id", "bigint"), ("tags", "array<string>")])?;
    /// assert_eq!(columns.0.field(1).name(), "tags");
    /// # Ok::<(), unmoor_records::Error>(())
    /// ```
    pub fn parse<'a>(columns: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, Error> {
        let field = |(name, kind): (&str, &str)| match kind.parse::<ColumnType>() {
            Ok(kind) => Ok(kind.to_arrow(name)),
            Err(error) => Err(Error::Invalid(format!("column `{name}`: {error}"))),
        };
        Ok(Self(Arc::new(Schema::new(
            columns.into_iter().map(field).collect::<Result<Vec<_>, _>>()?,
        ))))
    }

    /// These columns, from a sink that [takes more](Self::is_open).
    pub fn opened(self) -> Self {
        self.with_growth(Growth::Wanted)
    }

    /// These columns, from a sink that allows this `growth`.
    pub fn with_growth(self, growth: Growth) -> Self {
        let spelt = GROWTHS.iter().filter(|(other, _)| *other == growth);
        self.noting(spelt.map(|&(_, word)| (OPEN.to_owned(), word.to_owned())))
    }

    /// These columns, from a sink that puts each row in its place by those `names`, whether it has them yet or not.
    pub fn with_keys(self, names: &[String]) -> Self {
        self.noting(names.iter().map(|name| (format!("{KEY}{name}"), String::new())))
    }

    /// The columns that say where a row goes. A source keeps such a column whole: it neither leaves it out, nor moves any of its values to another.
    pub fn keys(&self) -> Vec<&str> {
        self.0
            .metadata()
            .iter()
            .filter_map(|(key, _)| key.strip_prefix(KEY))
            .collect()
    }

    fn noting(self, more: impl Iterator<Item = (String, String)>) -> Self {
        let old = self
            .0
            .metadata()
            .iter()
            .map(|(key, value)| (key.clone(), value.clone()));
        let metadata: HashMap<_, _> = old.chain(more).collect();
        Self(Arc::new(Arc::unwrap_or_clone(self.0).with_metadata(metadata)))
    }

    /// How a source may depart from these columns.
    pub fn growth(&self) -> Growth {
        let word = self.0.metadata().get(OPEN).map(|word| &**word);
        GROWTHS
            .iter()
            .find(|(_, other)| Some(*other) == word)
            .map_or(Growth::Fixed, |(growth, _)| *growth)
    }

    /// Whether a source that is asked for these may add columns, and fields at the ends of structs.
    pub fn is_open(&self) -> bool {
        self.growth() != Growth::Fixed
    }
}
