//! The `[source.columns]` table.

use std::collections::HashSet;

use serde_json::json;
use unmoor_names::{distinct_name, is_plain_name, plain_name};
use unmoor_records::{ColumnType, Entry, Error, Options, Setting};

use crate::decode::{ColumnOrigin, ColumnSpec, Conversion};

pub fn parse(table: &Options) -> Result<Vec<ColumnSpec>, Error> {
    let mut found = Vec::new();
    gather(table, &[], &mut found)?;
    // TOML groups `a.x` and `a.y` under `a`, wherever they stand.
    found.sort_by_key(|(line, _)| *line);
    let columns: Vec<ColumnSpec> = found.into_iter().map(|(_, column)| column).collect();
    let mut names = HashSet::new();
    match columns.iter().find(|column| !names.insert(column.name.to_lowercase())) {
        Some(column) => Err(table.invalid(&column.name, "names a column twice; case makes no difference")),
        None => Ok(columns),
    }
}

/// The table that [`parse`] reads as these columns. A JSON string is a TOML string too.
pub fn declaration(columns: &[(String, ColumnType)]) -> String {
    let line = |(key, kind): &(String, ColumnType)| {
        let name = plain_name(key);
        let kind = json!(kind.to_string());
        let is_shared = name != *key
            && columns
                .iter()
                .any(|(other, _)| other != key && plain_name(other) == name);
        if is_plain_name(key) && !is_shared {
            format!("{key} = {kind}\n")
        } else {
            let name = if is_shared { distinct_name(key) } else { name };
            format!("{name} = {{ type = {kind}, path = [{}] }}\n", json!(key))
        }
    };
    format!("[source.columns]\n{}", columns.iter().map(line).collect::<String>())
}

/// Reads `name = "type"`, `a.b = "type"` (quoted or not), and `name = { type = "..." }` with a `path`,
/// a `convert` or both. That path may also be a list of keys.
fn gather(table: &Options, above: &[&str], found: &mut Vec<(u32, ColumnSpec)>) -> Result<(), Error> {
    for Entry { key, line, value } in table.entries() {
        let keys = [above, &[key]].concat();
        let own_path = || split(table, key, &keys.join("."));
        let (kind, path, conversion) = match value {
            Setting::Table(_) => match table.table(key)?.into_iter().next() {
                Some(inner) if describes_a_column(&inner) => {
                    inner.allow(&["type", "path", "convert"])?;
                    let path = match inner.get("path") {
                        Some(Setting::List(_)) => inner.texts("path")?.into_iter().map(str::to_owned).collect(),
                        Some(_) => split(table, key, inner.required("path")?)?,
                        None => own_path()?,
                    };
                    let kind = kind(&inner, "type")?;
                    let conversion = conversion(&inner, &kind)?;
                    (kind, path, conversion)
                }
                // TOML reads `a.type = "string"` and `a = { type = "string" }` alike.
                Some(inner) if inner.get("type").is_some() && inner.entries().len() == 1 => {
                    let meanings = format!(
                        "write `{key} = \"TYPE\"`, add a `path`, or for a field called `type` write `\"{key}.type\" = \"TYPE\"`"
                    );
                    return Err(table.invalid(key, format!("is ambiguous: {meanings}")));
                }
                inner => {
                    for inner in inner.iter() {
                        gather(inner, &keys, found)?;
                    }
                    continue;
                }
            },
            _ => (kind(table, key)?, own_path()?, None),
        };
        let name = keys.join("_").replace('.', "_");
        found.push((
            *line,
            ColumnSpec {
                name,
                path,
                kind,
                origin: ColumnOrigin::Declared,
                conversion,
            },
        ));
    }
    Ok(())
}

/// Whether `table` describes one column. If not, its keys are fields, of which one may well be called `convert`.
fn describes_a_column(table: &Options) -> bool {
    let converts = matches!(table.get("convert"), Some(Setting::Text(name)) if name.parse::<ColumnType>().is_err());
    table.get("type").is_some() && (table.get("path").is_some() || converts)
}

fn kind(table: &Options, key: &str) -> Result<ColumnType, Error> {
    table
        .required(key)?
        .parse()
        .map_err(|error| table.invalid(key, format!("has no valid type: {error}")))
}

fn conversion(column: &Options, kind: &ColumnType) -> Result<Option<Conversion>, Error> {
    match column
        .get("convert")
        .map(|_| column.choice("convert", &Conversion::NAMES))
        .transpose()?
    {
        Some(conversion) if !conversion.suits(kind) => Err(column.invalid(
            "convert",
            format!("gives {}, and the type has none", conversion.result()),
        )),
        conversion => Ok(conversion),
    }
}

/// The keys of the dotted path of the column `key`.
fn split(table: &Options, key: &str, path: &str) -> Result<Vec<String>, Error> {
    let keys: Vec<_> = if path == "$" {
        Vec::new()
    } else {
        path.split('.').map(str::to_owned).collect()
    };
    if keys.iter().any(String::is_empty) {
        return Err(table.invalid(
            key,
            "has an empty part in its path; list its keys if one is empty or has dots",
        ));
    }
    Ok(keys)
}
