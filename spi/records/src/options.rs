//! One table of a job file, as its connector reads it.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use arrow_schema::Schema;
use unmoor_spi::Value;

use crate::{ColumnType, Columns, Error, nearest};

/// A connector's options. Errors name the file and line and never quote a value, which may be secret.
#[derive(Clone, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Options {
    file: PathBuf,
    table: String,
    entries: Vec<Entry>,
}

/// One key of a table.
#[derive(Clone, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Entry {
    /// The key.
    pub key: String,
    /// The line of the job file that it is on.
    pub line: u32,
    /// Its value.
    pub value: Setting,
}

/// A value in a job file. It is not `Debug`, since it may be secret.
#[derive(Clone, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[allow(missing_docs)]
pub enum Setting {
    Text(String),
    Integer(i64),
    Float(f64),
    Boolean(bool),
    List(Vec<Setting>),
    Table(Vec<Entry>),
}

impl Options {
    /// The entries of `[table]` in `file`.
    pub fn new(file: impl Into<PathBuf>, table: impl Into<String>, entries: Vec<Entry>) -> Self {
        Self {
            file: file.into(),
            table: table.into(),
            entries,
        }
    }

    /// Every entry, in the file's order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The value of `key`, of whatever type.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// Takes `key` out.
    #[doc(hidden)]
    pub fn remove(&mut self, key: &str) {
        self.entries.retain(|entry| entry.key != key);
    }

    /// Refuses the option with a source's patterns in a job that reads one table, which it would not be used in.
    pub fn forbid_patterns(&self, key: &str) -> Result<(), Error> {
        let reason = "makes a job of each table, so the sink needs `${source.table}` in its path or table name";
        self.forbid(&[key], reason)
    }

    /// These options, with paths that mean the same to a process in another folder.
    pub fn anchored(&self) -> Self {
        Self {
            file: std::path::absolute(&self.file).unwrap_or_else(|_| self.file.clone()),
            ..self.clone()
        }
    }

    /// This table of this file, with other entries.
    pub fn with_entries(&self, entries: Vec<Entry>) -> Self {
        Self::new(&self.file, &self.table, entries)
    }

    /// Refuses any key but these, and suggests the nearest.
    pub fn allow(&self, keys: &[&str]) -> Result<(), Error> {
        match self.entries.iter().find(|entry| !keys.contains(&entry.key.as_str())) {
            Some(Entry { key, .. }) => Err(self.invalid(key, format!("is not an option; {}", suggest(key, keys)))),
            None => Ok(()),
        }
    }

    /// Refuses each of `keys` that is present, because it cannot apply for the reason given.
    pub fn forbid(&self, keys: &[&str], reason: &str) -> Result<(), Error> {
        keys.iter()
            .find(|key| self.get(key).is_some())
            .map_or(Ok(()), |key| Err(self.invalid(key, reason)))
    }

    /// The value of `key`, which must be a string.
    pub fn text(&self, key: &str) -> Result<Option<&str>, Error> {
        self.typed(key, "a string", Setting::text)
    }

    /// The value of `key`, which must be there and be a string that is not empty.
    pub fn required(&self, key: &str) -> Result<&str, Error> {
        match (
            self.text(key)?,
            self.entries
                .iter()
                .find(|entry| strsim::osa_distance(&entry.key.to_lowercase(), key) <= key.len() / 4),
        ) {
            (Some(""), _) => Err(self.invalid(key, "is empty")),
            (Some(text), _) => Ok(text),
            (None, Some(near)) => Err(self.invalid(&near.key, format!("is not an option; did you mean `{key}`?"))),
            (None, _) => Err(self.invalid(key, "is missing")),
        }
    }

    /// The value of `key` as a list of strings. One string counts as a list of one, and no key as an empty list.
    pub fn texts(&self, key: &str) -> Result<Vec<&str>, Error> {
        let texts = self.typed(key, "a list of strings", |value| match value {
            Setting::List(items) => items.iter().map(Setting::text).collect(),
            one => Some(vec![one.text()?]),
        });
        texts.map(Option::unwrap_or_default)
    }

    /// The value of `key`, which must be a whole number within `range`.
    pub fn number(&self, key: &str, range: RangeInclusive<u64>) -> Result<Option<u64>, Error> {
        self.typed(
            key,
            &format!("a whole number from {} to {}", range.start(), range.end()),
            |value| match value {
                Setting::Integer(number) => u64::try_from(*number).ok().filter(|number| range.contains(number)),
                _ => None,
            },
        )
    }

    /// The value of `key`, which must be `true` or `false`.
    pub fn flag(&self, key: &str) -> Result<Option<bool>, Error> {
        self.typed(key, "true or false", |value| {
            if let Setting::Boolean(flag) = value {
                Some(*flag)
            } else {
                None
            }
        })
    }

    /// The one of `choices` that the value of `key` names, in any case. The first is the default.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T, Error> {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        let chosen = self.typed(key, &format!("one of {}", names.join(", ")), |value| {
            choices
                .iter()
                .find(|(name, _)| value.text().is_some_and(|text| text.eq_ignore_ascii_case(name)))
        })?;
        Ok(chosen.unwrap_or(&choices[0]).1)
    }

    /// The value of `key` as a path. A relative one is relative to the job file.
    pub fn path(&self, key: &str) -> Result<Option<PathBuf>, Error> {
        Ok(self.text(key)?.map(|path| self.resolve(path)))
    }

    /// `path` as seen from the job file.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let joined = self.file.parent().unwrap_or(Path::new("")).join(path);
        std::path::absolute(&joined).unwrap_or(joined)
    }

    /// The table under `key`, as options of its own.
    pub fn table(&self, key: &str) -> Result<Option<Self>, Error> {
        let name = if self.table.is_empty() {
            key.to_owned()
        } else {
            format!("{}.{key}", self.table)
        };
        self.typed(key, "a table", |value| match value {
            Setting::Table(entries) => Some(Self::new(&self.file, &name, entries.clone())),
            _ => None,
        })
    }

    /// A table that gives each column's [type](ColumnType) under its name, as `price = "decimal(10,2)"`.
    pub fn columns(&self, key: &str) -> Result<Option<Columns>, Error> {
        let Some(table) = self.table(key)? else { return Ok(None) };
        let field = |Entry { key: name, .. }: &Entry| match table.required(name)?.parse::<ColumnType>() {
            Ok(kind) => Ok(kind.to_arrow(name)),
            Err(error) => Err(table.invalid(name, format!("has a bad type: {error}"))),
        };
        let fields = table.entries.iter().map(field).collect::<Result<Vec<_>, _>>()?;
        if fields.is_empty() {
            return Err(self.invalid(key, "is empty"));
        }
        Ok(Some(Columns(Schema::new(fields).into())))
    }

    /// An error that reads "`key` in \[table\] `problem`", after the file and line.
    pub fn invalid(&self, key: &str, problem: impl Display) -> Error {
        let line = self
            .entry(key)
            .map(|entry| format!(":{}", entry.line))
            .unwrap_or_default();
        let table = if self.table.is_empty() {
            String::new()
        } else {
            format!(" in [{}]", self.table)
        };
        Error::Invalid(format!("{}{line}: `{key}`{table} {problem}", self.file.display()))
    }

    fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    fn typed<'a, T>(
        &'a self,
        key: &str,
        expected: &str,
        read: impl FnOnce(&'a Setting) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        self.get(key)
            .map(|value| read(value).ok_or_else(|| self.invalid(key, format!("must be {expected}"))))
            .transpose()
    }
}

impl Setting {
    /// A string, a number or a boolean, as text.
    pub fn spelling(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Integer(number) => Some(number.to_string()),
            Self::Float(number) => Some(number.to_string()),
            Self::Boolean(flag) => Some(flag.to_string()),
            Self::List(_) | Self::Table(_) => None,
        }
    }

    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] ", self.table)?;
        f.debug_set()
            .entries(self.entries.iter().map(|entry| &entry.key))
            .finish()
    }
}

fn suggest(key: &str, keys: &[&str]) -> String {
    match nearest(key, keys.iter().copied()).first() {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("the options are {}", keys.join(", ")),
    }
}
