//! The names under which the source's columns and fields are stored.

use std::collections::HashMap;

use unmoor_names::{distinct_name, plain_name, stored_name};
use unmoor_records::{ColumnType, Error};

type Fields = Vec<(String, ColumnType)>;

pub struct Namer {
    /// Whether the names are for Hive, which takes only plain ones. A folder takes any, and has always had them so.
    is_table: bool,
    /// The path of each field that gets a new name, other than its own in lower case, and that name.
    pub renamed: Vec<(String, String)>,
}

impl Namer {
    pub fn new(is_table: bool) -> Self {
        Self {
            is_table,
            renamed: Vec::new(),
        }
    }

    /// The name of a key that has no rival and no column yet.
    pub fn usual(&self, key: &str) -> String {
        if self.is_table {
            plain_name(key)
        } else {
            key.to_lowercase()
        }
    }

    /// The `given` fields under the names that they are stored by. `existing` are the table's fields in this place.
    pub fn fields(&mut self, path: &str, given: &Fields, existing: Option<&Fields>) -> Result<Fields, Error> {
        let usual = |key: &str| self.usual(key);
        let mut claims = HashMap::<_, usize>::new();
        for (key, _) in given.iter() {
            *claims.entry(usual(key)).or_default() += 1;
        }
        let existing: Option<HashMap<_, _>> =
            existing.map(|fields| fields.iter().map(|(name, kind)| (name, kind)).collect());
        let is_stored = |name: &String| existing.as_ref().is_some_and(|existing| existing.contains_key(name));
        let name = |key: &String| match (stored_name(key, is_stored), usual(key)) {
            (Some(stored), _) => stored,
            (None, usual) if claims[&usual] > 1 && usual != *key => distinct_name(key),
            (None, usual) => usual,
        };
        let names: Vec<_> = given.iter().map(|(key, _)| name(key)).collect();

        let mut keys = HashMap::new();
        let mut fields = Vec::new();
        for ((key, kind), name) in given.iter().zip(names) {
            let path = format!("{path}{key}");
            if let Some(other) = keys.insert(name.clone(), key) {
                return Err(Error::Invalid(format!(
                    "`{path}` and `{other}` would both be called `{name}`: declare them under other names"
                )));
            }
            if name != key.to_lowercase() {
                self.renamed.push((path.clone(), name.clone()));
            }
            let kind = self.kind(
                &path,
                kind,
                existing.as_ref().and_then(|existing| existing.get(&name).copied()),
            )?;
            fields.push((name, kind));
        }
        Ok(fields)
    }

    fn kind(&mut self, path: &str, given: &ColumnType, existing: Option<&ColumnType>) -> Result<ColumnType, Error> {
        let (inner, fields) = match existing {
            Some(ColumnType::Array(inner) | ColumnType::Map(_, inner)) => (Some(&**inner), None),
            Some(ColumnType::Struct(fields)) => (None, Some(fields)),
            _ => (None, None),
        };
        Ok(match given {
            ColumnType::Array(item) => ColumnType::Array(self.kind(path, item, inner)?.into()),
            ColumnType::Map(key, value) => ColumnType::Map(key.clone(), self.kind(path, value, inner)?.into()),
            ColumnType::Struct(given) => ColumnType::Struct(self.fields(&format!("{path}."), given, fields)?),
            scalar => scalar.clone(),
        })
    }

    pub fn note(&self) -> Option<String> {
        const MAX_NAMED: usize = 20;
        let named: Vec<_> = self
            .renamed
            .iter()
            .take(MAX_NAMED)
            .map(|(path, name)| format!("`{path}` as `{name}`"))
            .collect();
        let rest = match self.renamed.len() - named.len() {
            0 => String::new(),
            count => format!(", and {count} more"),
        };
        let why = "Hive's names have only letters, digits and `_`, and no case";
        (!named.is_empty()).then(|| format!("{why}, so these are stored under others: {}{rest}", named.join(", ")))
    }
}
