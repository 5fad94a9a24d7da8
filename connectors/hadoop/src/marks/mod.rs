//! How far each source that reads only what is new has been loaded into a table.
//!
//! The [`History`] of each name is one file in the table's folder. A commit swaps it for a new one
//! as it swaps data files, so the two are published, and undone, together.

mod history;

use history::History;
use unmoor_records::{Error, Mark, Window};

use crate::commit::{Change, Folder, NewFiles};
use crate::existing;
use crate::partition::escape;
use crate::scope::Scope;

const AREA: &str = ".unmoor-marks";

/// One name's history, as a job found it.
pub struct Ledger {
    name: String,
    path: String,
    /// Each commit gives the file a new name, which so tells whether there has been one.
    files: Vec<String>,
    history: History,
    /// The loads that this job does again.
    redone: std::ops::Range<usize>,
    pub mark: Option<Mark>,
}

pub fn area(table: &Folder) -> String {
    format!("{}/{AREA}", table.path)
}

impl Ledger {
    /// For a job that replaces `scope`, or else appends.
    pub fn open(table: &Folder, name: &str, scope: Option<&Scope>) -> Result<(Self, Window), Error> {
        let path = format!("{}/{}.marks", area(table), escape(name));
        let files = list(table, &path)?;
        let history = read(table, &path, &files)?
            .ok_or_else(|| Error::failed(format!("the marks in {path} are damaged, or from a newer release")))?;
        let (redone, mut window) = history.plan(scope).map_err(Error::Invalid)?;
        if history == History::default() && !scope.is_some_and(Scope::is_whole) {
            // Those of a commit that is not over may yet go.
            window.has_unmarked_rows = existing::has_rows(table, &table.path)? && !table.is_unsettled()?;
        }
        Ok((Self { name: name.to_owned(), path, files, history, redone, mark: None }, window))
    }

    pub fn is_new(&self) -> bool {
        self.files.is_empty()
    }

    /// Stages the history that has this job's load of `partitions`. Call it with the turn.
    pub fn stage(&self, table: &Folder, partitions: Vec<String>, to: &NewFiles) -> Result<Option<Change>, Error> {
        if list(table, &self.path)? != self.files {
            return Err(Error::failed(format!(
                "another run has loaded rows of `{}` while this one ran, so this one publishes nothing: \
                 the next goes on from there",
                self.name
            )));
        }
        // A source has no mark only if it was asked for all, so no earlier load is left.
        let history = self.mark.clone().map(|mark| self.history.with(self.redone.clone(), partitions, mark));
        let history = history.unwrap_or_default();
        if history == self.history {
            return Ok(None);
        }
        let (name, mut output) = to.create_as("json")?;
        output.write(&serde_json::to_vec(&history).map_err(Error::failed)?)??;
        output.close()??;
        Ok(Some(Change { folder: self.path.clone(), added: vec![name], displaced: self.files.clone() }))
    }
}

/// Removes the marks, other than the job's `own`, whose rows all go with what is `replaced`.
pub fn forget(table: &Folder, replaced: &Scope, own: Option<&Ledger>) -> Result<Vec<Change>, Error> {
    let paths = table.files.list(&area(table))??.into_iter().map(|entry| format!("{}/{}", area(table), entry.name));
    let mut changes = Vec::new();
    for folder in paths.filter(|path| own.is_none_or(|own| own.path != *path)) {
        let files = list(table, &folder)?;
        if replaced.is_whole() || read(table, &folder, &files)?.is_some_and(|history| history.is_within(replaced)) {
            changes.push(Change { folder, added: Vec::new(), displaced: files });
        }
    }
    Ok(changes)
}

/// `None` if it is damaged, or from a newer release.
fn read(table: &Folder, path: &str, files: &[String]) -> Result<Option<History>, Error> {
    Ok(match files {
        [] => Some(History::default()),
        [file] => History::parse(&table.files.read(&format!("{path}/{file}"), u64::MAX)??),
        _ => None,
    })
}

fn list(table: &Folder, path: &str) -> Result<Vec<String>, Error> {
    Ok(table.files.list(path)??.into_iter().filter(|file| file.is_visible()).map(|file| file.name).collect())
}
