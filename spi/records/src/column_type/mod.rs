//! The types that a job file can name: their spellings, and the Arrow types that carry them between connectors.

mod arrow;
mod parse;

use std::fmt;

pub use parse::ParseTypeError;

/// A column's type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are SQL's own names")]
pub enum ColumnType {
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
    Array(Box<ColumnType>),
    Map(Box<ColumnType>, Box<ColumnType>),
    Struct(Vec<(String, ColumnType)>),
}

const SIMPLE: [(&str, ColumnType); 11] = [
    ("boolean", ColumnType::Boolean),
    ("tinyint", ColumnType::TinyInt),
    ("smallint", ColumnType::SmallInt),
    ("int", ColumnType::Int),
    ("bigint", ColumnType::BigInt),
    ("float", ColumnType::Float),
    ("double", ColumnType::Double),
    ("string", ColumnType::String),
    ("binary", ColumnType::Binary),
    ("date", ColumnType::Date),
    ("timestamp", ColumnType::Timestamp),
];

impl ColumnType {
    /// How deep arrays, maps and structs may nest in one column.
    pub const MAX_DEPTH: usize = 32;

    /// Whether it is an array, a map or a struct.
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    /// This type with its fields' names in lower case.
    pub fn lowercase(&self) -> Self {
        match self {
            Self::Array(item) => Self::Array(item.lowercase().into()),
            Self::Map(key, value) => Self::Map(key.clone(), value.lowercase().into()),
            Self::Struct(fields) => Self::Struct(
                fields
                    .iter()
                    .map(|(name, kind)| (name.to_lowercase(), kind.lowercase()))
                    .collect(),
            ),
            scalar => scalar.clone(),
        }
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Array(item) => write!(f, "array<{item}>"),
            Self::Map(key, value) => write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let field = |(name, kind): &(String, Self)| format!("{}:{kind}", quoted(name));
                write!(f, "struct<{}>", fields.iter().map(field).collect::<Vec<_>>().join(","))
            }
            simple => {
                for (name, kind) in SIMPLE.iter() {
                    if kind == simple {
                        f.write_str(name)?;
                    }
                }
                Ok(())
            }
        }
    }
}

/// A field's name, in backticks unless it is one plain word.
fn quoted(name: &str) -> String {
    let is_plain = !name.is_empty()
        && name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_plain {
        name.to_owned()
    } else {
        format!("`{}`", name.replace('`', "``"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn any_type() -> impl Strategy<Value = ColumnType> {
        let scalar = prop_oneof![
            4 => prop::sample::select(SIMPLE.map(|(_, kind)| kind).to_vec()),
            1 => (1..=38u8, 0..=38u8).prop_map(|(precision, scale)| ColumnType::Decimal { precision, scale: scale.min(precision) }),
            1 => (1..=u16::MAX).prop_map(ColumnType::Varchar),
            1 => (1..=u8::MAX).prop_map(ColumnType::Char),
        ];
        scalar.clone().prop_recursive(4, 24, 4, move |inner| {
            prop_oneof![
                inner.clone().prop_map(|item| ColumnType::Array(item.into())),
                (scalar.clone(), inner.clone()).prop_map(|(key, value)| ColumnType::Map(key.into(), value.into())),
                prop::collection::btree_map("[a-z_ `:,<>é]{1,5}", inner, 1..4)
                    .prop_map(|fields| ColumnType::Struct(fields.into_iter().collect())),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_type_survives_its_name_and_its_arrow_form(kind in any_type()) {
            prop_assert_eq!(kind.to_string().parse(), Ok(kind.clone()));
            prop_assert_eq!(ColumnType::from_arrow(&kind.to_arrow("c")), Some(kind));
        }

        #[test]
        fn whatever_parses_prints_as_itself(text in "(array|map|struct|decimal|varchar|int|string|[<>(),:` é]|[0-9]{1,3}|a){0,12}") {
            if let Ok(kind) = text.parse::<ColumnType>() {
                prop_assert_eq!(kind.to_string().parse(), Ok(kind));
            }
        }
    }

    #[test]
    fn names_are_read_as_people_write_them() {
        let read = |text: &str| {
            text.parse::<ColumnType>()
                .map_or_else(|error| error.to_string(), |kind| kind.to_string())
        };
        assert_eq!(
            read(" MAP < String , Array<DECIMAL( 10, 2 )> > "),
            "map<string,array<decimal(10,2)>>"
        );
        assert_eq!(read("decimal"), "decimal(10,0)");
        assert_eq!(read("integer"), "int");
        assert!(read("long").contains("`long` is not a type"));
        assert!(read("decimal(39,0)").contains("precision"));
        assert!(read("struct<a:int,A:int>").contains("twice"));
        assert!(read(&"array<".repeat(100_000)).contains("32 levels"));
    }
}
