//! How far each source that reads only what is new has been loaded into a table.
//!
//! The [`History`] of each name is one file in the table's folder. A commit swaps it for a new one
//! as it swaps data files, so the two are published, and undone, together. So is the source's `shelf`.

mod history;
mod shelf;

use std::collections::BTreeMap;

use history::History;
pub use shelf::Papers;
use unmoor_records::{Error, Mark, Window};

use crate::commit::{Change, Folder, NewFiles};
use crate::existing;
use crate::partition::escape;
use crate::scope::Scope;

const AREA: &str = ".unmoor-marks";
const MARKS: &str = ".marks";
const SHELF: &str = ".shelf";

/// One name's history, as a job found it.
pub struct Ledger {
    name: String,
    stored: Stored,
    history: History,
    /// The loads that this job does again.
    redone: std::ops::Range<usize>,
    is_whole: bool,
    /// Whether it is the first load, into a table that has no rows.
    expects_no_rows: bool,
    pub papers: Papers,
    /// The new file of each paper that the source has put.
    staged_papers: BTreeMap<String, String>,
    pub mark: Option<Mark>,
}

/// The files of one name.
struct Stored {
    /// Without its ending.
    path: String,
    /// Each commit gives the file a new name, which so tells whether there has been one.
    files: Vec<String>,
}

pub fn area(table: &Folder) -> String {
    format!("{}/{AREA}", table.path)
}

impl Ledger {
    /// For a job that replaces `scope`, or else appends.
    pub fn open(table: &Folder, name: &str, scope: Option<&Scope>) -> Result<(Self, Window), Error> {
        let stored = Stored::find(table, format!("{}/{}", area(table), escape(name)))?;
        let is_whole = scope.is_some_and(Scope::is_whole);
        let damage =
            || Error::failed(format!("the marks in {}{MARKS} are damaged, or from a newer release", stored.path));
        let history = stored.read(table)?.ok_or_else(damage)?;
        let (redone, mut window) = history.plan(scope).map_err(Error::Invalid)?;
        let is_first = history.marks().next().is_none() && !is_whole;
        // Those of a commit that is not over may yet go. If they stay, this job's commit finds them.
        window.has_unmarked_rows = is_first && existing::has_rows(table, &table.path)? && !table.is_unsettled()?;

        let others = if is_first { Stored::all_but(table, Some(&stored))? } else { Vec::new() };
        let others: Vec<_> = others.iter().map(|other| other.read(table)).collect::<Result<_, _>>()?;
        let kept = if is_whole { History::default() } else { history.clone() };
        let papers = Papers {
            table: table.clone(),
            partitions: kept.partitions(),
            folder: format!("{}{SHELF}", stored.path),
            marks: kept.marks().collect(),
            committed: kept.shelf,
            other_marks: others.iter().flatten().filter_map(|other| other.marks().last()).collect(),
            pending: Default::default(),
        };
        let expects_no_rows = is_first && !window.has_unmarked_rows;
        let staged_papers = BTreeMap::new();
        let ledger = Self {
            name: name.to_owned(),
            stored,
            history,
            redone,
            is_whole,
            expects_no_rows,
            papers,
            staged_papers,
            mark: None,
        };
        Ok((ledger, window))
    }

    pub fn is_new(&self) -> bool {
        self.stored.files.is_empty()
    }

    /// For a job whose partitions have never been loaded: one of those, and a later day's that has been.
    pub fn overtaken<'a>(&'a self, scope: &'a Scope) -> Option<(&'a String, &'a String)> {
        let names = scope.0.iter().filter(|_| self.redone.is_empty());
        names.into_iter().find_map(|name| Some((name, self.history.later_day(name)?)))
    }

    /// Whether the job replaces rows that may be the only copy of their documents. A mirror has none such.
    pub fn is_reload(&self) -> bool {
        !self.is_whole || !(self.is_new() || self.history.is_mirror)
    }

    /// Call it before the turn, since it may take long.
    pub fn stage_papers(&mut self, to: &NewFiles) -> Result<(), Error> {
        self.papers.stage(to).map(|staged| self.staged_papers = staged)
    }

    /// Fails if another job has come between. Call it with the turn.
    pub fn check(&self, table: &Folder) -> Result<(), Error> {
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
    pub fn stage(&self, table: &Folder, partitions: Vec<String>, to: &NewFiles) -> Result<Vec<Change>, Error> {
        // A source has no mark only if it was asked for all, so no earlier load is left.
        let mut history = History::default();
        if let Some(mark) = self.mark.clone() {
            history = self.history.with(self.redone.clone(), partitions, mark);
            history.is_mirror = self.is_whole;
            history.shelf = self.papers.committed.clone();
            history.shelf.extend(self.staged_papers.clone());
        }
        if history == self.history {
            return Ok(Vec::new());
        }
        let mut changes = self.stored.removal(table)?;
        let [of_marks, of_shelf] = &mut changes;
        of_marks.added.push(to.write("json", &serde_json::to_vec(&history).map_err(Error::failed)?)?);
        let kept: std::collections::HashSet<_> = history.shelf.values().collect();
        of_shelf.added.extend(self.staged_papers.values().filter(|file| kept.contains(file)).cloned());
        of_shelf.displaced.retain(|file| !kept.contains(file));
        Ok(changes.into())
    }
}

/// What an overwrite does to the marks that are not its own.
#[derive(Default)]
pub struct Aftermath {
    /// They remove the marks whose rows all go.
    pub changes: Vec<Change>,
    /// Whether any of those rows may be the only copy of its document.
    pub is_reload: bool,
    /// A mark that stays, and would no longer say what the table has.
    pub falsified: Option<String>,
}

impl Aftermath {
    pub fn of(table: &Folder, replaced: &Scope, own: Option<&Ledger>) -> Result<Self, Error> {
        let mut aftermath = Self::default();
        for other in Stored::all_but(table, own.map(|own| &own.stored))? {
            let history = other.read(table)?;
            if replaced.is_whole() || history.as_ref().is_some_and(|history| history.is_within(replaced)) {
                aftermath.changes.extend(other.removal(table)?);
                aftermath.is_reload |= history.is_none_or(|history| !history.is_mirror);
            // A job with no marks may write documents that are beyond any, into whichever partition.
            } else if own.is_none() || history.is_none_or(|history| history.overlaps(replaced)) {
                aftermath.falsified = other.path.rsplit('/').next().map(str::to_owned);
            }
        }
        Ok(aftermath)
    }
}

impl Stored {
    fn find(table: &Folder, path: String) -> Result<Self, Error> {
        Ok(Self { files: list(table, &format!("{path}{MARKS}"))?, path })
    }

    fn all_but(table: &Folder, own: Option<&Self>) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        for entry in table.files.list(&area(table))?? {
            let Some(name) = entry.name.strip_suffix(MARKS).filter(|_| entry.is_folder) else { continue };
            all.push(Self::find(table, format!("{}/{name}", area(table)))?);
        }
        all.retain(|other| !other.files.is_empty() && own.is_none_or(|own| own.path != other.path));
        Ok(all)
    }

    /// `None` if it is damaged, or from a newer release.
    fn read(&self, table: &Folder) -> Result<Option<History>, Error> {
        Ok(match &self.files[..] {
            [] => Some(History::default()),
            [file] => History::parse(&table.files.read(&format!("{}{MARKS}/{file}", self.path), u64::MAX)??),
            _ => None,
        })
    }

    /// Of its history, and of its shelf.
    fn removal(&self, table: &Folder) -> Result<[Change; 2], Error> {
        let shelf = format!("{}{SHELF}", self.path);
        Ok([
            Change { folder: format!("{}{MARKS}", self.path), added: Vec::new(), displaced: self.files.clone() },
            Change { displaced: list(table, &shelf)?, folder: shelf, added: Vec::new() },
        ])
    }
}

fn list(table: &Folder, path: &str) -> Result<Vec<String>, Error> {
    let is_ours = |name: &String| name.starts_with("part-");
    Ok(table.files.list(path)??.into_iter().map(|file| file.name).filter(is_ours).collect())
}
