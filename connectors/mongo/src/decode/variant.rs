//! Second columns, for the values that a table's column cannot hold.
//!
//! No column is widened, since pyarrow misreads a folder whose files have two types for one name. So 19.99 beside
//! a `bigint` called `price` goes to `price__v_double`.

use unmoor_records::ColumnType;

const SIGN: &str = "__v_";

/// The types that a second column may have, in the order in which they are offered a value. A string takes any.
pub const KINDS: [ColumnType; 7] = [
    ColumnType::Boolean,
    ColumnType::BigInt,
    ColumnType::Double,
    ColumnType::Decimal {
        precision: 38,
        scale: 10,
    },
    ColumnType::Timestamp,
    ColumnType::Binary,
    ColumnType::String,
];

pub fn name(first: &str, kind: &ColumnType) -> String {
    format!("{first}{SIGN}{}", word(kind))
}

/// The name of the first column, and this one's place in [`KINDS`], if this is a second column.
pub fn parse<'a>(name: &'a str, kind: &ColumnType) -> Option<(&'a str, usize)> {
    let (first, ending) = name.rsplit_once(SIGN)?;
    KINDS
        .iter()
        .position(|other| other == kind && word(kind) == ending)
        .map(|at| (first, at))
}

fn word(kind: &ColumnType) -> String {
    kind.to_string().split('(').next().unwrap_or_default().to_owned()
}
