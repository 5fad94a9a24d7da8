//! What an overwrite replaces.

use unmoor_names::stored_name;
use unmoor_records::{Entry, Error, Options, Setting};

use crate::table::partition::{self, respell};
use crate::table::scope::Scope;
use crate::table::shape::Column;

/// The option `replace`.
#[derive(Clone, PartialEq, Eq)]
pub enum Replace {
    /// The partitions that get rows.
    Written,
    Table,
    /// The partitions that the job names, each by its keys and their values.
    Named(Vec<Vec<(String, String)>>),
}

impl Replace {
    pub fn parse(options: &Options) -> Result<Self, Error> {
        let pair =
            |Entry { key, value, .. }: &Entry| Some((key.clone(), value.spelling().filter(|text| !text.is_empty())?));
        let named = |value: &Setting| match value {
            Setting::Table(entries) if !entries.is_empty() => entries.iter().map(pair).collect(),
            _ => None,
        };
        let parsed = match options.get("replace") {
            None => Some(Self::Written),
            Some(Setting::Text(word)) if word.eq_ignore_ascii_case("written") => Some(Self::Written),
            Some(Setting::Text(word)) if word.eq_ignore_ascii_case("table") => Some(Self::Table),
            Some(Setting::List(all)) if !all.is_empty() => {
                all.iter().map(named).collect::<Option<_>>().map(Self::Named)
            }
            Some(one) => named(one).map(|one| Self::Named(vec![one])),
        };
        let forms = "must be \"written\", \"table\", a partition such as { dt = \"2024-01-31\" }, or a list of those";
        parsed.ok_or_else(|| options.invalid("replace", forms))
    }

    /// The folders that an overwrite replaces, or `None` if only the rows can tell.
    pub fn scope(&self, keys: &[Column], options: &Options) -> Result<Option<Scope>, Error> {
        match self {
            Self::Written => Ok(None),
            Self::Table => Ok(Some(Scope(vec![String::new()]))),
            Self::Named(all) => {
                let folders = all
                    .iter()
                    .map(|named| folder(named, keys, options.get("table").is_some()))
                    .collect::<Result<_, _>>();
                folders
                    .map(|folders| Some(Scope(folders)))
                    .map_err(|problem| options.invalid("replace", problem))
            }
        }
    }
}

/// The folder of a `named` partition. Like Hive's static partitions, that has the first keys and may omit the last.
fn folder(named: &[(String, String)], keys: &[Column], is_table: bool) -> Result<String, String> {
    let misfit = || match keys.iter().map(|key| key.name.as_str()).collect::<Vec<_>>().join(", ") {
        names if names.is_empty() => "names a partition, and the table has none".to_owned(),
        names => format!("must name the first of the partition keys, which are {names}"),
    };
    let level = |Column { name, kind }: &Column| {
        let is_it = |(key, _): &&(String, String)| stored_name(key, |stored| stored == name).is_some();
        let (_, value) = named.iter().find(is_it).ok_or_else(misfit)?;
        // A folder's marks are looked up before its keys have types, and so by this very spelling.
        match respell(value, kind) {
            Some(spelt) if spelt == *value || is_table => Ok(partition::level(name, &spelt)),
            Some(spelt) => Err(format!(
                "has `{name}` as {value}, and its partition spells that {spelt}"
            )),
            None => Err(format!("has `{name}` as {value}, which is no {kind}")),
        }
    };
    Ok(keys
        .get(..named.len())
        .ok_or_else(misfit)?
        .iter()
        .map(level)
        .collect::<Result<Vec<_>, _>>()?
        .join("/"))
}
