//! The columns of a plain folder, which has no metastore to say what it holds.
//!
//! Its files' footers are the truth. So that a job need not read them all, a commit keeps what they say in one
//! hidden file. That is held against one footer before it is believed, and made afresh when a job brings a new column.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use unmoor_hadoop_services::FileSystem;
use unmoor_records::{ColumnType, Error, Supervisor};

use super::existing::is_data;
use super::folder::Folder;
use super::shape::{Column, Shape};
use crate::commit::journal::Change;
use crate::parquet::{Found, Timestamps};
use crate::write::files::NewFiles;

const AREA: &str = ".unmoor-columns";
const VERSION: u32 = 1;

#[derive(Clone, Default, PartialEq)]
pub struct FolderColumns {
    data: Vec<Column>,
    keys: Vec<Column>,
    /// The columns that some file has with a type that Hive lacks or with capitals, or two files with two types.
    unusable: BTreeSet<String>,
    timestamps: Option<Timestamps>,
}

/// A folder's columns, as its hidden file stores them.
#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    columns: Vec<(String, String)>,
    keys: Vec<(String, String)>,
    unusable: BTreeSet<String>,
    timestamps: Option<Timestamps>,
}

impl FolderColumns {
    /// The columns of `folder`, or `None` if it has no rows.
    pub fn of(folder: &Folder) -> Result<Option<Self>, Error> {
        match Self::recall(folder)? {
            None => Ok(Some(Survey::of(folder, HashSet::new())?).filter(|known| *known != Self::default())),
            recalled => Ok(recalled),
        }
    }

    /// The columns that the last commit has recorded, unless another tool has rewritten the folder since.
    pub fn recall(folder: &Folder) -> Result<Option<Self>, Error> {
        let [file] = &stored_files(folder)?[..] else {
            return Ok(None);
        };
        // Another commit may have replaced it meanwhile.
        let bytes = folder
            .files
            .read(&format!("{}/{AREA}/{file}", folder.path), u64::MAX)
            .unwrap_or_default();
        let Some(known) = Self::parse(&bytes) else {
            return Ok(None);
        };
        let Some(found) = any_file(folder, &folder.path)? else {
            return Ok(None);
        };
        let mut with_file = known.clone();
        with_file.learn(found);
        Ok((with_file == known).then_some(known))
    }

    /// The folder's columns, with those of its partition keys that pass `is_key`.
    pub fn shape(&self, is_key: impl Fn(&str) -> bool) -> Shape {
        let keys = self
            .keys
            .iter()
            .filter(|key| is_key(&key.name) && self.data.iter().all(|column| column.name != key.name));
        Shape {
            data: self.data.clone(),
            keys: keys.cloned().collect(),
        }
    }

    /// Whether a job's files would leave the folder's columns as they are.
    pub fn has(&self, shape: &Shape, timestamps: Timestamps) -> bool {
        self.with(shape, timestamps, "").is_ok_and(|with_job| with_job == *self)
    }

    /// The folder's columns after a job's files are added. Fails if those could not be read together with the folder's.
    pub fn with(&self, shape: &Shape, timestamps: Timestamps, place: &str) -> Result<Self, Error> {
        let mut known = Self {
            keys: shape.keys.clone(),
            ..self.clone()
        };
        for Column { name, kind } in &shape.data {
            let kind = as_stored(kind);
            if self.unusable.contains(name) {
                return Err(Error::Invalid(format!(
                    "the files in {place} have the column `{name}` with several types, with one that Hive lacks, or spelt with \
                     capitals, so readers could not put new files with them: declare the columns, with another name for that one"
                )));
            }
            if let (false, Some(Column { kind: old, .. })) =
                (known.add(name, &kind), self.data.iter().find(|old| old.name == *name))
            {
                return Err(Error::Invalid(format!(
                    "column `{name}` has another type in {place}, which is {old} there and {kind} in the job: leave it out of the \
                     declared columns to take the folder's, or write all rows anew with `replace = \"table\"`"
                )));
            }
            if has_timestamps(&kind) && *known.timestamps.get_or_insert(timestamps) != timestamps {
                let theirs = if timestamps == Timestamps::Int96 {
                    "int64"
                } else {
                    "int96"
                };
                return Err(Error::Invalid(format!(
                    "column `{name}` has another type in {place}, whose timestamps are {theirs}: put `timestamps = \"{theirs}\"` \
                     in [sink], or write all rows anew with `replace = \"table\"`"
                )));
            }
        }
        Ok(known)
    }

    /// Checks a job's columns against the files that stay, and stages the folder's record of columns if that has
    /// changed. `to` is `None` for a job that may not change the record, since others commit beside it.
    pub fn stage(
        folder: &Folder,
        shape: &Shape,
        timestamps: Timestamps,
        replaced: HashSet<&str>,
        to: Option<&NewFiles>,
    ) -> Result<Option<Change>, Error> {
        let is_all_replaced = replaced.contains(&*folder.path);
        let recalled = if is_all_replaced { None } else { Self::recall(folder)? };
        if recalled.as_ref().is_some_and(|known| known.has(shape, timestamps)) {
            return Ok(None);
        }
        let staying = Survey::of(folder, replaced)?;
        let known = staying.with(shape, timestamps, &folder.path);
        if known.is_err() && recalled.is_some_and(|known| known.with(shape, timestamps, "").is_ok()) {
            folder.files.delete(&format!("{}/{AREA}", folder.path), true)?;
            return Err(Error::failed(format!(
                "other files have come to {} with types that this run did not know of, so it publishes nothing: run it again",
                folder.path
            )));
        }
        let known = known?;
        let Some(to) = to else { return Ok(None) };
        // One job's files in one folder say it all themselves.
        let is_needed = staying != Self::default() || !shape.keys.is_empty();
        let added = is_needed.then(|| to.write("json", &known.to_bytes()?)).transpose()?;
        let change = Change {
            folder: format!("{}/{AREA}", folder.path),
            added: Vec::from_iter(added),
            displaced: stored_files(folder)?,
        };
        Ok((is_needed || !change.displaced.is_empty()).then_some(change))
    }

    fn learn(
        &mut self,
        Found {
            columns, timestamps, ..
        }: Found,
    ) {
        self.timestamps = timestamps.or(self.timestamps);
        for (spelling, kind) in columns {
            let name = spelling.to_lowercase();
            let kind = if name == spelling { kind } else { None };
            if !self.unusable.contains(&name) && !kind.is_some_and(|kind| self.add(&name, &kind)) {
                self.data.retain(|column| column.name != name);
                self.unusable.insert(name);
            }
        }
    }

    /// Adds a column. Returns false if the folder has that column with a type that does not go with `kind`.
    fn add(&mut self, name: &str, kind: &ColumnType) -> bool {
        match self.data.iter_mut().find(|column| column.name == name) {
            Some(column) => join(&mut column.kind, kind),
            None => {
                self.data.push(Column {
                    name: name.to_owned(),
                    kind: kind.clone(),
                });
                true
            }
        }
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let Record {
            version: VERSION,
            columns,
            keys,
            unusable,
            timestamps,
        } = serde_json::from_slice(bytes).ok()?
        else {
            return None;
        };
        let parse = |all: Vec<(String, String)>| {
            all.into_iter()
                .map(|(name, kind)| {
                    Some(Column {
                        name,
                        kind: kind.parse().ok()?,
                    })
                })
                .collect::<Option<_>>()
        };
        Some(Self {
            data: parse(columns)?,
            keys: parse(keys)?,
            unusable,
            timestamps,
        })
    }

    fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let [columns, keys] = [&self.data, &self.keys].map(|all| all.iter().map(Column::as_text).collect());
        let record = Record {
            version: VERSION,
            columns,
            keys,
            unusable: self.unusable.clone(),
            timestamps: self.timestamps,
        };
        serde_json::to_vec(&record).map_err(Error::failed)
    }
}

/// Reads a footer of each job that has written files.
struct Survey<'a> {
    folder: &'a Folder,
    replaced: HashSet<&'a str>,
    /// The jobs whose footer has been read. All files of one job of this sink's have the same columns.
    jobs: HashSet<String>,
    known: FolderColumns,
}

impl<'a> Survey<'a> {
    fn of(folder: &'a Folder, replaced: HashSet<&'a str>) -> Result<FolderColumns, Error> {
        let mut survey = Self {
            folder,
            replaced,
            jobs: HashSet::new(),
            known: FolderColumns::default(),
        };
        survey.visit(&folder.path)?;
        Ok(survey.known)
    }

    fn visit(&mut self, parent: &str) -> Result<(), Error> {
        if self.replaced.contains(parent) {
            return Ok(());
        }
        let mut entries = self.folder.files.list(parent)?;
        // The oldest first, so that the columns keep their order.
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.age));
        for entry in entries
            .iter()
            .filter(|entry| is_data(entry) || (entry.is_visible() && !entry.is_folder))
        {
            self.folder.supervisor.go_on()?;
            let path = format!("{parent}/{}", entry.name);
            let job = entry
                .name
                .strip_prefix("part-")
                .and_then(|rest| rest.split_once('-'))
                .filter(|(id, _)| id.len() == 32);
            if entry.is_folder {
                self.visit(&path)?;
            } else if job.is_none_or(|(id, _)| self.jobs.insert(id.to_owned()))
                && let Some(found) = Found::read(&self.folder.files, &path)?
            {
                self.known.learn(found);
            }
        }
        Ok(())
    }
}

fn stored_files(folder: &Folder) -> Result<Vec<String>, Error> {
    let entries = folder.files.list(&format!("{}/{AREA}", folder.path))?;
    Ok(entries
        .into_iter()
        .filter(|entry| entry.is_visible())
        .map(|entry| entry.name)
        .collect())
}

fn any_file(folder: &Folder, parent: &str) -> Result<Option<Found>, Error> {
    for entry in folder.files.sample(parent)?.iter().filter(|entry| is_data(entry)) {
        let path = format!("{parent}/{}", entry.name);
        if let found @ Some(_) = if entry.is_folder {
            any_file(folder, &path)?
        } else {
            Found::read(&folder.files, &path)?
        } {
            return Ok(found);
        }
    }
    Ok(None)
}

/// Gives `known` the fields that only `other` has. Returns false if they differ in more, as no reader could bear.
fn join(known: &mut ColumnType, other: &ColumnType) -> bool {
    match (known, other) {
        (ColumnType::Array(known), ColumnType::Array(other)) => join(known, other),
        (ColumnType::Map(key, known), ColumnType::Map(same, other)) => key == same && join(known, other),
        (ColumnType::Struct(known), ColumnType::Struct(others)) => {
            others
                .iter()
                .all(|(name, other)| match known.iter_mut().find(|(same, _)| same == name) {
                    Some((_, known)) => join(known, other),
                    None => {
                        known.push((name.clone(), other.clone()));
                        true
                    }
                })
        }
        (known, other) => known == other,
    }
}

/// The type that `kind` has in a file, which does not say how long a text may be.
fn as_stored(kind: &ColumnType) -> ColumnType {
    match kind {
        ColumnType::Varchar(_) | ColumnType::Char(_) => ColumnType::String,
        ColumnType::Array(item) => ColumnType::Array(as_stored(item).into()),
        ColumnType::Map(key, value) => ColumnType::Map(as_stored(key).into(), as_stored(value).into()),
        ColumnType::Struct(fields) => ColumnType::Struct(
            fields
                .iter()
                .map(|(name, kind)| (name.clone(), as_stored(kind)))
                .collect(),
        ),
        other => other.clone(),
    }
}

fn has_timestamps(kind: &ColumnType) -> bool {
    match kind {
        ColumnType::Array(item) => has_timestamps(item),
        ColumnType::Map(key, value) => has_timestamps(key) || has_timestamps(value),
        ColumnType::Struct(fields) => fields.iter().any(|(_, kind)| has_timestamps(kind)),
        other => *other == ColumnType::Timestamp,
    }
}
