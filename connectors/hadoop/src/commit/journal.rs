//! The record of a commit in progress. Later releases must be able to undo what this one wrote.

use serde::{Deserialize, Serialize};
use unmoor_records::Error;

use super::files::must_move;
use super::{Alteration, Folder};

/// A journal has the oldest version that can say it, so that any release which can undo it does.
const MOVES_ONLY: u32 = 1;
const WITH_ALTERATION: u32 = 2;
pub const FILE: &str = "journal.json";

#[derive(Serialize, Deserialize)]
pub struct Journal {
    version: u32,
    moves: Vec<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    alteration: Option<Alteration>,
}

/// What changes in one folder.
#[derive(Serialize, Deserialize)]
pub struct Change {
    /// Relative to the table's folder, unless it starts with `/`.
    pub folder: String,
    /// Files that come in from the staging folder, under the same names.
    pub added: Vec<String>,
    /// Files that go to the staging folder, as `old-MOVE-POSITION`.
    pub displaced: Vec<String>,
}

impl Change {
    /// So that it holds wherever the table is moved.
    fn relative_to(self, table: &Folder) -> Self {
        let folder = &self.folder;
        let inside = if *folder == table.path { Some("") } else { folder.strip_prefix(&format!("{}/", table.path)) };
        Self { folder: inside.unwrap_or(folder).to_owned(), ..self }
    }

    fn folder(&self, table: &Folder) -> String {
        match self.folder.as_str() {
            "" => table.path.clone(),
            absolute if absolute.starts_with('/') => absolute.to_owned(),
            relative => format!("{}/{relative}", table.path),
        }
    }
}

impl Journal {
    pub fn new(table: &Folder, changes: Vec<Change>, alteration: Option<Alteration>) -> Self {
        let version = if alteration.is_some() { WITH_ALTERATION } else { MOVES_ONLY };
        Self { version, moves: changes.into_iter().map(|change| change.relative_to(table)).collect(), alteration }
    }

    pub fn is_one_step(&self) -> bool {
        self.moves.iter().map(|step| step.added.len() + step.displaced.len()).sum::<usize>() <= 1
    }

    /// Under another name first, so that a journal that exists is whole.
    pub fn write(&self, table: &Folder, staging: &str) -> Result<(), Error> {
        let draft = format!("{staging}/journal.draft");
        let mut output = table.files.create(&draft)??;
        output.write(&serde_json::to_vec(self).map_err(Error::failed)?)??;
        output.close()??;
        must_move(&table.files, &draft, &format!("{staging}/{FILE}"))
    }

    pub fn apply(&self, table: &Folder, staging: &str) -> Result<(), Error> {
        self.alteration.iter().try_for_each(|alteration| alteration.apply(table))?;
        for (number, step) in self.moves.iter().enumerate() {
            let folder = step.folder(table);
            table.files.make_folder(&folder, true)??;
            for (position, name) in step.displaced.iter().enumerate() {
                table.files.rename(&format!("{folder}/{name}"), &format!("{staging}/old-{number}-{position}"))??;
            }
            step.added.iter().try_for_each(|name| {
                must_move(&table.files, &format!("{staging}/{name}"), &format!("{folder}/{name}"))
            })?;
        }
        Ok(())
    }

    /// Commits.
    pub fn discard(table: &Folder, staging: &str) -> Result<(), Error> {
        match table.files.delete(&format!("{staging}/{FILE}"), false)? {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::failed("another job took this one for dead, and has undone its commit")),
            Err(error) => Err(Error::failed(format!(
                "the commit may or may not have taken effect, so look before running the job again: {error}"
            ))),
        }
    }

    /// Puts back what the journal in `staging`, if there is one, moved. It can be interrupted and repeated.
    pub fn undo(table: &Folder, staging: &str) -> Result<(), Error> {
        let path = format!("{staging}/{FILE}");
        if table.files.status(&path)??.is_none() {
            return Ok(());
        }
        let journal = serde_json::from_slice::<Self>(&table.files.read(&path, u64::MAX)??)
            .ok()
            .filter(|journal| [MOVES_ONLY, WITH_ALTERATION].contains(&journal.version));
        let journal = journal.ok_or_else(|| {
            Error::failed(format!("cannot undo an interrupted commit: {path} is damaged, or from a newer release"))
        })?;
        for (number, step) in journal.moves.iter().enumerate() {
            let folder = step.folder(table);
            step.added.iter().try_for_each(|name| table.files.delete(&format!("{folder}/{name}"), false)?.map(drop))?;
            if !step.displaced.is_empty() {
                // Someone may have tidied it away while it was empty.
                table.files.make_folder(&folder, true)??;
            }
            for (position, name) in step.displaced.iter().enumerate() {
                table.files.rename(&format!("{staging}/old-{number}-{position}"), &format!("{folder}/{name}"))??;
            }
        }
        journal.alteration.iter().try_for_each(|alteration| alteration.undo(table))?;
        table.files.delete(&path, false)?.map(drop)
    }
}
