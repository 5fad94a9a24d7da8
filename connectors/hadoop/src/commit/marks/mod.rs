//! How far each source that reads only what is new has been loaded into a table.
//!
//! The [`History`] of each name is one file in the table's folder. A commit swaps it for a new one
//! as it swaps data files, so the two are published, and undone, together. So is the source's `shelf`.

mod history;
mod shelf;

use std::collections::BTreeMap;

use history::History;
use shelf::FolderShelf;
use unmoor_hadoop_services::FileSystem;
use unmoor_records::{Error, Mark, Window};

use crate::commit::journal::Change;
use crate::commit::lock::Locked;
use crate::commit::recovery;
use crate::table::existing;
use crate::table::folder::Folder;
use crate::table::partition::escape;
use crate::table::scope::Scope;
use crate::write::files::NewFiles;

const AREA: &str = ".unmoor-marks";
const MARKS: &str = ".marks";
const SHELF: &str = ".shelf";

/// One name's history, as a job found it.
pub struct JobMarks {
    name: String,
    stored: Stored,
    history: History,
    /// The loads that this job does again.
    redone: std::ops::Range<usize>,
    is_whole: bool,
    /// Whether this is the first load, into a table that has no rows.
    expects_no_rows: bool,
    pub shelf: FolderShelf,
    /// The new file for each name that the source has put on its shelf.
    staged_shelf: BTreeMap<String, String>,
    /// Where the job's rows end.
    pub new_mark: Option<Mark>,
}

/// The files of one name.
struct Stored {
    /// The path of the name's two folders, without their endings.
    path: String,
    /// The history's file names. Each commit gives the file a new name, which so tells whether there has been one.
    files: Vec<String>,
}

pub fn area(table: &Folder) -> String {
    format!("{}/{AREA}", table.path)
}

impl JobMarks {
    /// Finds the marks of `name`, for a job that replaces `scope`, or else appends.
    pub fn open(table: &Folder, name: &str, scope: Option<&Scope>) -> Result<(Self, Window), Error> {
        let stored = Stored::find(table, format!("{}/{}", area(table), escape(name)))?;
        let is_whole = scope.is_some_and(Scope::is_whole);
        let damage = || {
            Error::failed(format!(
                "the marks in {}{MARKS} are damaged, or from a newer release",
                stored.path
            ))
        };
        let history = stored.read(table)?.ok_or_else(damage)?;
        let (redone, mut window) = history.plan(scope).map_err(Error::Invalid)?;
        let is_first = history.marks().next().is_none() && !is_whole;
        // Those of a commit that is not over may yet go. If they stay, this job's commit finds them.
        window.has_unmarked_rows =
            is_first && existing::has_rows(table, &table.path)? && !recovery::has_open_commit(table)?;

        let others = if is_first {
            Stored::all_but(table, Some(&stored))?
        } else {
            Vec::new()
        };
        let others: Vec<_> = others.iter().map(|other| other.read(table)).collect::<Result<_, _>>()?;
        let kept = if is_whole { History::default() } else { history.clone() };
        let shelf = FolderShelf {
            table: table.clone(),
            partitions: kept.partitions(),
            folder: format!("{}{SHELF}", stored.path),
            marks: kept.marks().collect(),
            committed: kept.shelf,
            other_marks: others
                .iter()
                .flatten()
                .filter_map(|other| other.marks().last())
                .collect(),
            pending: Default::default(),
        };
        let expects_no_rows = is_first && !window.has_unmarked_rows;
        let staged_shelf = BTreeMap::new();
        let marks = Self {
            name: name.to_owned(),
            stored,
            history,
            redone,
            is_whole,
            expects_no_rows,
            shelf,
            staged_shelf,
            new_mark: None,
        };
        Ok((marks, window))
    }

    pub fn is_new(&self) -> bool {
        self.stored.files.is_empty()
    }

    /// If the job's partitions have never been loaded: one of them, and a later day's partition that has been.
    pub fn overtaken<'a>(&'a self, scope: &'a Scope) -> Option<(&'a String, &'a String)> {
        if !self.redone.is_empty() {
            return None;
        }
        scope
            .0
            .iter()
            .find_map(|name| Some((name, self.history.later_day(name)?)))
    }

    /// Whether the job replaces rows that may be the only copy of their documents. A mirror has none such.
    pub fn is_reload(&self) -> bool {
        !self.is_whole || !(self.is_new() || self.history.is_mirror)
    }

    /// Stages what the source has put on its shelf. That may take long, so it comes before the lock.
    pub fn stage_shelf(&mut self, to: &NewFiles) -> Result<(), Error> {
        self.staged_shelf = self.shelf.stage(to)?;
        Ok(())
    }

    /// Fails if another job has committed since this one looked.
    pub fn check_unchanged(&self, lock: &Locked) -> Result<(), Error> {
        let table = lock.table();
        let problem = if Stored::find(table, self.stored.path.clone())?.files != self.stored.files {
            format!("another run has loaded rows of `{}`", self.name)
        } else if self.expects_no_rows && existing::has_rows(table, &table.path)? {
            "another job has added rows".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::failed(format!(
            "{problem} while this one ran, so this one publishes nothing: the next goes on from there"
        )))
    }

    /// Stages the history that has this job's load of `partitions`.
    pub fn stage_history(&self, lock: &Locked, partitions: Vec<String>) -> Result<Vec<Change>, Error> {
        // A source has no mark only if it was asked for all, so no earlier load is left.
        let mut history = History::default();
        if let Some(mark) = self.new_mark.clone() {
            history = self.history.with(self.redone.clone(), partitions, mark);
            history.is_mirror = self.is_whole;
            history.shelf = self.shelf.committed.clone();
            history.shelf.extend(self.staged_shelf.clone());
        }
        if history == self.history {
            return Ok(Vec::new());
        }
        let mut changes = self.stored.removal(lock.table())?;
        let [of_marks, of_shelf] = &mut changes;
        of_marks.added.push(
            lock.new_files()
                .write("json", &serde_json::to_vec(&history).map_err(Error::failed)?)?,
        );
        let kept: std::collections::HashSet<_> = history.shelf.values().collect();
        of_shelf
            .added
            .extend(self.staged_shelf.values().filter(|file| kept.contains(file)).cloned());
        of_shelf.displaced.retain(|file| !kept.contains(file));
        Ok(changes.into())
    }
}

/// What an overwrite does to the marks that are not its own.
#[derive(Default)]
pub struct OtherMarks {
    /// The changes that remove the marks whose rows all go.
    pub removals: Vec<Change>,
    /// Whether any of those rows may be the only copy of its document.
    pub is_reload: bool,
    /// A mark that stays, and would no longer say what the table has.
    pub falsified: Option<String>,
}

impl OtherMarks {
    pub fn after_overwrite(table: &Folder, replaced: &Scope, own: Option<&JobMarks>) -> Result<Self, Error> {
        let mut others = Self::default();
        for other in Stored::all_but(table, own.map(|own| &own.stored))? {
            let history = other.read(table)?;
            if replaced.is_whole() || history.as_ref().is_some_and(|history| history.is_within(replaced)) {
                others.removals.extend(other.removal(table)?);
                others.is_reload |= history.is_none_or(|history| !history.is_mirror);
            // A job with no marks may write documents that are beyond any, into whichever partition.
            } else if own.is_none() || history.is_none_or(|history| history.overlaps(replaced)) {
                others.falsified = other.path.rsplit('/').next().map(str::to_owned);
            }
        }
        Ok(others)
    }
}

impl Stored {
    fn find(table: &Folder, path: String) -> Result<Self, Error> {
        Ok(Self {
            files: list(table, &format!("{path}{MARKS}"))?,
            path,
        })
    }

    fn all_but(table: &Folder, own: Option<&Self>) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        for entry in table.files.list(&area(table))? {
            if entry.is_folder
                && let Some(name) = entry.name.strip_suffix(MARKS)
            {
                all.push(Self::find(table, format!("{}/{name}", area(table)))?);
            }
        }
        all.retain(|other| !other.files.is_empty() && own.is_none_or(|own| own.path != other.path));
        Ok(all)
    }

    /// Reads the history. Returns `None` if it is damaged, or from a newer release.
    fn read(&self, table: &Folder) -> Result<Option<History>, Error> {
        Ok(match &self.files[..] {
            [] => Some(History::default()),
            [file] => History::parse(&table.files.read(&format!("{}{MARKS}/{file}", self.path), u64::MAX)?),
            _ => None,
        })
    }

    /// The changes that remove this name's history and shelf.
    fn removal(&self, table: &Folder) -> Result<[Change; 2], Error> {
        let shelf = format!("{}{SHELF}", self.path);
        Ok([
            Change {
                folder: format!("{}{MARKS}", self.path),
                added: Vec::new(),
                displaced: self.files.clone(),
            },
            Change {
                displaced: list(table, &shelf)?,
                folder: shelf,
                added: Vec::new(),
            },
        ])
    }
}

fn list(table: &Folder, path: &str) -> Result<Vec<String>, Error> {
    let is_ours = |name: &String| name.starts_with("part-");
    Ok(table
        .files
        .list(path)?
        .into_iter()
        .map(|file| file.name)
        .filter(is_ours)
        .collect())
}
