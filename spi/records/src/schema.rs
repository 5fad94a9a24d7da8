//! Schemas across images: exported through the Arrow C data interface, and copied on arrival.

#![allow(unsafe_code)]

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{Schema, SchemaRef};
use unmoor_spi::__private::{Catalog, Record};
use unmoor_spi::{Handle, Value, interface};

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

/// Keeps memory alive, and the code that frees it mapped.
#[interface(name = "unmoor.ArrowData")]
pub trait Keeper {}

/// A structure of the C data interface that stays with its maker, which releases it.
#[derive(Value)]
pub struct Exported {
    pub address: usize,
    pub keeper: Handle<dyn Keeper>,
}

struct Kept<T>(#[expect(dead_code, reason = "it is read through its address")] Box<T>);

// SAFETY: nothing is done with it but dropping it, which the C data interface allows on any thread.
unsafe impl<T> Send for Kept<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Kept<T> {}

impl<T> Keeper for Kept<T> {}

impl Exported {
    #[track_caller]
    pub fn new<T: 'static>(structure: T) -> Self {
        let structure = Box::new(structure);
        Self {
            address: (&raw const *structure).expose_provenance(),
            keeper: Handle::new(Kept(structure)),
        }
    }
}

impl Record for Columns {
    type Parts = Exported;

    fn name(_: &mut Catalog) -> String {
        "ArrowSchema".to_owned()
    }

    fn into_parts(self) -> Exported {
        Exported::new(FFI_ArrowSchema::try_from(&*self.0).expect("Arrow exports every schema that it can make"))
    }

    fn from_parts(exported: Exported) -> Self {
        // SAFETY: `into_parts` made the structure, and its sender is mapped until this returns.
        let schema = unsafe { &*std::ptr::with_exposed_provenance::<FFI_ArrowSchema>(exported.address) };
        Self(Arc::new(
            Schema::try_from(schema).expect("the other side's Arrow has a type that this one lacks"),
        ))
    }
}
