//! The one change of a table that old files survive: more columns, and more fields, each at the end.

use unmoor_records::ColumnType;

use super::shape::Column;

/// What `wide` has beyond `narrow`, each with its path. `None` if they differ in any other way.
pub fn of_columns(narrow: &[Column], wide: &[Column]) -> Option<Vec<Column>> {
    let fields = |columns: &[Column]| {
        columns
            .iter()
            .map(|column| (column.name.clone(), column.kind.clone()))
            .collect()
    };
    of_type(
        "",
        &ColumnType::Struct(fields(narrow)),
        &ColumnType::Struct(fields(wide)),
    )
}

/// The fields that the type `wide` has beyond `narrow`, with paths below `path`. `None` if they differ in any other
/// way.
pub fn of_type(path: &str, narrow: &ColumnType, wide: &ColumnType) -> Option<Vec<Column>> {
    match (narrow, wide) {
        (ColumnType::Array(narrow), ColumnType::Array(wide)) => of_type(path, narrow, wide),
        (ColumnType::Map(key, narrow), ColumnType::Map(same, wide)) if key == same => of_type(path, narrow, wide),
        (ColumnType::Struct(narrow), ColumnType::Struct(wide)) if narrow.len() <= wide.len() => {
            let mut added = Vec::new();
            for (at, (name, kind)) in wide.iter().enumerate() {
                let path = if path.is_empty() {
                    name.clone()
                } else {
                    format!("{path}.{name}")
                };
                match narrow.get(at) {
                    Some((same, old)) if same == name => added.extend(of_type(&path, old, kind)?),
                    Some(_) => return None,
                    None => added.push(Column {
                        name: path,
                        kind: kind.clone(),
                    }),
                }
            }
            Some(added)
        }
        _ => (narrow == wide).then(Vec::new),
    }
}

pub fn list(added: &[Column]) -> String {
    added
        .iter()
        .map(|Column { name, kind }| format!("`{name}` {kind}"))
        .collect::<Vec<_>>()
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fields_at_the_end_are_growth() {
        for (narrow, wide, expected) in [
            ("int", "int", Some("")),
            ("struct<a:int>", "struct<a:int,b:date>", Some("`c.b` date")),
            (
                "map<int,array<struct<a:int>>>",
                "map<int,array<struct<a:int,b:struct<d:int>>>>",
                Some("`c.b` struct<d:int>"),
            ),
            ("int", "bigint", None),
            ("struct<a:int>", "struct<b:date,a:int>", None),
            ("struct<a:int,b:date>", "struct<a:int>", None),
            ("struct<a:int>", "struct<a:string,b:date>", None),
            ("map<int,int>", "map<string,int>", None),
        ] {
            let added = of_type("c", &narrow.parse().unwrap(), &wide.parse().unwrap());
            assert_eq!(added.as_deref().map(list).as_deref(), expected, "{narrow} to {wide}");
        }
    }
}
