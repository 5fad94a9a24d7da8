//! Hive's column types: their names, and the Arrow types that carry them between connectors.

mod arrow;
mod names;
mod parse;

use std::fmt;

pub use names::{distinct_name, is_plain_name, looks_distinct, plain_name, stored_name};
pub use parse::ParseError;

/// How deep arrays, maps and structs may nest in one column.
pub const MAX_DEPTH: usize = 32;

/// A column's type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are Hive's own names")]
pub enum HiveType {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    String,
    Varchar(u16),
    Char(u8),
    Binary,
    Date,
    Timestamp,
    Array(Box<HiveType>),
    Map(Box<HiveType>, Box<HiveType>),
    Struct(Vec<(String, HiveType)>),
}

/// A column's type, under the name that `unmoor-records` gives it.
pub type ColumnType = HiveType;

const SIMPLE: [(&str, HiveType); 11] = [
    ("boolean", HiveType::Boolean),
    ("tinyint", HiveType::TinyInt),
    ("smallint", HiveType::SmallInt),
    ("int", HiveType::Int),
    ("bigint", HiveType::BigInt),
    ("float", HiveType::Float),
    ("double", HiveType::Double),
    ("string", HiveType::String),
    ("binary", HiveType::Binary),
    ("date", HiveType::Date),
    ("timestamp", HiveType::Timestamp),
];

impl HiveType {
    /// Whether it is an array, a map or a struct.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    /// The same type with its fields' names in lower case, as Hive stores them.
    pub fn lowercase(&self) -> Self {
        match self {
            Self::Array(item) => Self::Array(item.lowercase().into()),
            Self::Map(key, value) => Self::Map(key.clone(), value.lowercase().into()),
            Self::Struct(fields) => {
                Self::Struct(fields.iter().map(|(name, kind)| (name.to_lowercase(), kind.lowercase())).collect())
            }
            scalar => scalar.clone(),
        }
    }
}

impl fmt::Display for HiveType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Array(item) => write!(f, "array<{item}>"),
            Self::Map(key, value) => write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let field = |(name, kind): &(String, Self)| match is_plain_name(name) {
                    true => format!("{name}:{kind}"),
                    false => format!("`{}`:{kind}", name.replace('`', "``")),
                };
                write!(f, "struct<{}>", fields.iter().map(field).collect::<Vec<_>>().join(","))
            }
            simple => SIMPLE.iter().filter(|(_, kind)| kind == simple).try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn any_type() -> impl Strategy<Value = HiveType> {
        let scalar = prop_oneof![
            4 => prop::sample::select(SIMPLE.map(|(_, kind)| kind).to_vec()),
            1 => (1..=38u8, 0..=38u8).prop_map(|(precision, scale)| HiveType::Decimal { precision, scale: scale.min(precision) }),
            1 => (1..=u16::MAX).prop_map(HiveType::Varchar),
            1 => (1..=u8::MAX).prop_map(HiveType::Char),
        ];
        scalar.clone().prop_recursive(4, 24, 4, move |inner| {
            prop_oneof![
                inner.clone().prop_map(|item| HiveType::Array(item.into())),
                (scalar.clone(), inner.clone()).prop_map(|(key, value)| HiveType::Map(key.into(), value.into())),
                prop::collection::btree_map("[a-z_ `:,<>é]{1,5}", inner, 1..4)
                    .prop_map(|fields| HiveType::Struct(fields.into_iter().collect())),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_type_survives_its_name_and_its_arrow_form(kind in any_type()) {
            prop_assert_eq!(kind.to_string().parse(), Ok(kind.clone()));
            prop_assert_eq!(HiveType::from_arrow(&kind.to_arrow("c")), Some(kind));
        }

        #[test]
        fn whatever_parses_prints_as_itself(text in "(array|map|struct|decimal|varchar|int|string|[<>(),:` é]|[0-9]{1,3}|a){0,12}") {
            if let Ok(kind) = text.parse::<HiveType>() {
                prop_assert_eq!(kind.to_string().parse(), Ok(kind));
            }
        }
    }

    #[test]
    fn names_are_read_as_people_write_them() {
        let read =
            |text: &str| text.parse::<HiveType>().map_or_else(|error| error.to_string(), |kind| kind.to_string());
        assert_eq!(read(" MAP < String , Array<DECIMAL( 10, 2 )> > "), "map<string,array<decimal(10,2)>>");
        assert_eq!(read("decimal"), "decimal(10,0)");
        assert_eq!(read("integer"), "int");
        assert!(read("long").contains("`long` is not a type"));
        assert!(read("decimal(39,0)").contains("precision"));
        assert!(read("struct<a:int,A:int>").contains("twice"));
        assert!(read(&"array<".repeat(100_000)).contains("32 levels"));
    }
}
