//! The record of a commit in progress. Later releases must be able to undo what this one wrote.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use unmoor_hadoop_services::{FileSystem, Output};
use unmoor_records::{Error, Supervisor};

use super::alteration::Alteration;
use crate::table::folder::Folder;
use crate::write::files::{must_move, staged_path};

/// The version of a journal that only moves files. A journal is written in the oldest version that can express it,
/// so that any release which can undo it does.
const MOVES_ONLY: u32 = 1;
const WITH_ALTERATION: u32 = 2;
pub const FILE: &str = "journal.json";
/// Starts the name of a displaced file in the staging folder.
pub const ASIDE: &str = "old-";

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
    /// The folder that changes. It is relative to the table's folder, unless it starts with `/`.
    pub folder: String,
    /// Files that come in from the staging folder, under the same names but for the ending that they have there.
    pub added: Vec<String>,
    /// Files that go to the staging folder, as `old-MOVE-POSITION`.
    pub displaced: Vec<String>,
}

impl Change {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.displaced.is_empty()
    }

    /// This change with a path that holds wherever the table is moved.
    fn relative_to(self, table: &Folder) -> Self {
        let folder = &self.folder;
        let inside = if *folder == table.path {
            Some("")
        } else {
            folder.strip_prefix(&format!("{}/", table.path))
        };
        Self {
            folder: inside.unwrap_or(folder).to_owned(),
            ..self
        }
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
        let version = if alteration.is_some() {
            WITH_ALTERATION
        } else {
            MOVES_ONLY
        };
        Self {
            version,
            moves: changes.into_iter().map(|change| change.relative_to(table)).collect(),
            alteration,
        }
    }

    pub fn is_one_step(&self) -> bool {
        self.moves
            .iter()
            .map(|step| step.added.len() + step.displaced.len())
            .sum::<usize>()
            <= 1
    }

    /// Writes the journal under another name first, so that a journal that exists is whole.
    pub fn write(&self, table: &Folder, staging: &str) -> Result<(), Error> {
        let draft = format!("{staging}/journal.draft");
        let mut output = table.files.create(&draft)?;
        output.write(&serde_json::to_vec(self).map_err(Error::failed)?)?;
        output.close()?;
        must_move(&table.files, &draft, &format!("{staging}/{FILE}"))?;
        sync_up_to(table, [staging.to_owned()])
    }

    pub fn apply(&self, table: &Folder, staging: &str) -> Result<(), Error> {
        if let Some(alteration) = &self.alteration {
            alteration.apply(table)?;
        }
        for (number, step) in self.moves.iter().enumerate() {
            let folder = step.folder(table);
            table.files.make_folder(&folder, true)?;
            for (position, name) in step.displaced.iter().enumerate() {
                table
                    .files
                    .rename(&format!("{folder}/{name}"), &aside(staging, number, position))?;
            }
            for name in step.added.iter() {
                must_move(&table.files, &staged_path(staging, name), &format!("{folder}/{name}"))?;
            }
        }
        Ok(())
    }

    /// Returns once the journal's moves, or their undoing, would outlast a loss of power.
    pub fn sync(&self, table: &Folder) -> Result<(), Error> {
        sync_up_to(table, self.moves.iter().map(|step| step.folder(table)))
    }

    /// For a commit of one step that has failed: whether its file has moved all the same.
    pub fn has_moved(&self, table: &Folder, staging: &str) -> Result<bool, Error> {
        let Some((step, name)) = self.moves.iter().find_map(|step| Some((step, step.added.first()?))) else {
            return Ok(false);
        };
        // A request that is still on its way then finds nothing to move.
        table.files.delete(&staged_path(staging, name), false)?;
        Ok(table.files.status(&format!("{}/{name}", step.folder(table)))?.is_some())
    }

    /// After the commit, moves the rows that it has replaced to the trash, under their own names, if there is one.
    pub fn trash_displaced(&self, table: &Folder, staging: &str) -> Result<(), Error> {
        let has_rows = |(_, step): &(usize, &Change)| !step.displaced.is_empty() && !step.folder.starts_with('.');
        let steps: Vec<_> = self.moves.iter().enumerate().filter(has_rows).collect();
        if steps.is_empty() {
            return Ok(());
        }
        // It goes first, since a reader would take files with those names for rows anywhere within the table.
        let bin = format!("{staging}/replaced");
        table.files.make_folder(&bin, false)?;
        let Some(bin) = table.files.trash(&bin)? else {
            return Ok(());
        };
        for (number, step) in steps {
            let folder = format!("{bin}/{}", step.folder.trim_start_matches('/'));
            let folder = folder.trim_end_matches('/');
            table.files.make_folder(folder, true)?;
            for (position, name) in step.displaced.iter().enumerate() {
                table
                    .files
                    .rename(&aside(staging, number, position), &format!("{folder}/{name}"))?;
            }
        }
        Ok(())
    }

    /// Puts back what the journal in `staging` moved, and returns whether there was one. It can be interrupted and repeated.
    pub fn undo(table: &Folder, staging: &str) -> Result<bool, Error> {
        let path = format!("{staging}/{FILE}");
        let Some(status) = table.files.status(&path)? else {
            return Ok(false);
        };
        let journal = serde_json::from_slice::<Self>(&table.files.read(&path, u64::MAX)?)
            .ok()
            .filter(|journal| [MOVES_ONLY, WITH_ALTERATION].contains(&journal.version));
        let journal = journal.ok_or_else(|| {
            Error::failed(format!(
                "cannot undo an interrupted commit: {path} is damaged, or from a newer release"
            ))
        })?;
        let staged = table
            .files
            .list(staging)?
            .into_iter()
            .map(|entry| format!("{staging}/{}", entry.name))
            .collect();
        let undoing = Undoing {
            table,
            staging,
            staged,
            age: status.age,
        };
        // All are looked at first, so that a refusal leaves things as they are.
        let steps = || journal.moves.iter().enumerate();
        let are_intact: Vec<_> = steps()
            .map(|(number, step)| undoing.check(number, step))
            .collect::<Result<_, _>>()?;
        for ((number, step), is_intact) in steps().zip(are_intact) {
            undoing.take_back(step)?;
            if is_intact {
                undoing.put_back(number, step)?;
            }
        }
        for alteration in journal.alteration.iter() {
            alteration.undo(table)?;
        }
        journal.sync(table)?;
        table.files.delete(&path, false)?;
        Ok(true)
    }
}

struct Undoing<'a> {
    table: &'a Folder,
    staging: &'a str,
    /// The paths of the files in the staging folder.
    staged: HashSet<String>,
    /// How old the journal is.
    age: std::time::Duration,
}

impl Undoing<'_> {
    /// Stops if someone has written to the step's folder since, so that undoing it might double rows.
    /// Returns false if the job allows that loss: the old files are then not put back, and go with the staging folder.
    fn check(&self, number: usize, step: &Change) -> Result<bool, Error> {
        let Self {
            table, staging, staged, ..
        } = self;
        let folder = step.folder(table);
        let entries = table.files.list(&folder)?;
        let has_displaced =
            (0..step.displaced.len()).any(|position| staged.contains(&aside(staging, number, position)));
        // Earlier releases staged a file under its own name.
        let is_staged = |name: &String| {
            staged.contains(&staged_path(staging, name)) || staged.contains(&format!("{staging}/{name}"))
        };
        let has_lost_any = step
            .added
            .iter()
            .any(|name| !is_staged(name) && entries.iter().all(|entry| entry.name != *name));
        let own: HashSet<_> = step.added.iter().chain(&step.displaced).collect();
        for entry in entries.iter().filter(|entry| !own.contains(&entry.name)) {
            let may_have_its_rows = has_displaced || (has_lost_any && entry.age <= self.age);
            if may_have_its_rows && table.is_parquet(&folder, entry)? {
                let problem = format!(
                    "a job was interrupted in its commit, and {folder}/{} has been written since, so undoing that commit may \
                     double rows. To get the old rows back, move the newer files out of that folder and run the job again. \
                     Otherwise the folder keeps the newer files, and the old ones go as after an overwrite",
                    entry.name
                );
                table.supervisor.ask_to_lose("changed_files", &problem)?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Moves a step's new files back to the staging folder. They are not deleted, so that a second try can tell that nobody else has taken them.
    fn take_back(&self, step: &Change) -> Result<(), Error> {
        let folder = step.folder(self.table);
        for name in &step.added {
            let staged = staged_path(self.staging, name);
            if !self.staged.contains(&staged) {
                self.table.files.rename(&format!("{folder}/{name}"), &staged)?;
            }
        }
        Ok(())
    }

    fn put_back(&self, number: usize, step: &Change) -> Result<(), Error> {
        let folder = step.folder(self.table);
        if !step.displaced.is_empty() {
            // Someone may have tidied it away while it was empty.
            self.table.files.make_folder(&folder, true)?;
        }
        for (position, name) in step.displaced.iter().enumerate() {
            self.table
                .files
                .rename(&aside(self.staging, number, position), &format!("{folder}/{name}"))?;
        }
        Ok(())
    }
}

fn aside(staging: &str, step: usize, position: usize) -> String {
    format!("{staging}/{ASIDE}{step}-{position}")
}

/// Syncs these folders, and those above them up to the one that has the table.
fn sync_up_to(table: &Folder, folders: impl IntoIterator<Item = String>) -> Result<(), Error> {
    let mut all = BTreeSet::new();
    for mut folder in folders {
        while all.insert(folder.clone()) && folder.starts_with(&table.path) {
            folder.truncate(folder.rfind('/').unwrap_or(0).max(1));
        }
    }
    for folder in &all {
        table.files.sync(folder)?;
    }
    Ok(())
}
