//! One job's commit, from its lock to its result. It gathers what the plan needs, and has the guards look at the plan.

use std::collections::HashSet;

use unmoor_hadoop_services::{FileStatus, FileSystem};
use unmoor_records::{Commit, Committed, Error, Published, Supervisor};

use super::apply::SUCCESS;
use super::guards::Guards;
use super::journal::Change;
use super::lock::{Access, Locked};
use super::marks::{JobMarks, OtherMarks};
use super::plan::{CommitPlan, OldFiles};
use super::recovery;
use crate::options::settings::Mode;
use crate::table::destination::Destination;
use crate::table::existing::is_data;
use crate::table::folder_columns::FolderColumns;
use crate::table::hive::HiveTable;
use crate::table::partition::Partition;
use crate::table::place::Place;
use crate::table::places::Places;
use crate::table::scope::Scope;
use crate::table::shape::{Column, Shape};
use crate::write::files::NewFiles;
use crate::write::rolling::StagedFile;

/// What a job has to publish.
pub struct Contents {
    pub to: Destination,
    /// The columns of its files. `None` for a source that had no columns.
    pub shape: Option<Shape>,
    pub partitions: Vec<Partition>,
    pub files: Vec<StagedFile>,
    /// What the job's options say that it replaces.
    pub scope: Option<Scope>,
    pub marks: Option<JobMarks>,
}

/// A job that has staged everything, and has the lock.
pub struct Publication {
    pub contents: Contents,
    pub lock: Locked,
}

/// A job that has no rows, and nothing else to change. It needs no lock.
pub struct EmptyPublication {
    pub to: Destination,
    pub shape: Option<Shape>,
}

impl Commit for Publication {
    fn commit(self) -> Result<Committed, Error> {
        let Self { contents, lock } = self;
        let Contents { to, files, scope, .. } = &contents;
        let plan = contents.plan(&lock)?;
        let partitions = plan.changed.clone();
        let success_folders = if to.settings.writes_success {
            plan.success_folders(&to.folder.path, scope.as_ref())
        } else {
            Vec::new()
        };

        let committed = lock.commit(plan, contents.table())?;
        // The rows are in, so a failure must not have the job run again.
        if let Err(error) = committed.finish(contents.table(), &success_folders) {
            // Also for those who hear no warnings, and would wait for the signal.
            tracing::error!("the rows are committed, but not all that was to follow is done");
            to.folder
                .supervisor
                .warn(&format!("the rows are committed, but then: {error}"));
        }
        let bytes = files.iter().map(|file| file.bytes).sum();
        let published = Published {
            table: to.name(),
            partitions,
            files: files.len() as u64,
            bytes,
        };
        Ok(Committed {
            rows: contents.rows(),
            published: Some(published),
        })
    }
}

impl Commit for EmptyPublication {
    /// An empty result leaves the table as it is, but the table does exist afterwards.
    fn commit(self) -> Result<Committed, Error> {
        let Destination {
            table,
            folder,
            settings,
            ..
        } = &self.to;
        recovery::recover(folder)?;
        match (table, &self.shape) {
            (Some(table), Some(shape)) => _ = table.ensure(shape, settings)?,
            (Some(_), None) => {}
            (None, _) => folder.files.make_folder(&folder.path, true)?,
        }
        Ok(Committed {
            rows: 0,
            published: Some(Published {
                table: self.to.name(),
                ..Published::default()
            }),
        })
    }
}

impl Contents {
    /// Looks at the table as it is under the `lock`, and creates it if need be. Fails if the commit would lose rows.
    fn plan(&self, lock: &Locked) -> Result<CommitPlan, Error> {
        let guards = Guards(&self.to);
        if let Some(marks) = &self.marks {
            marks.check_unchanged(lock)?;
        }
        let mut alteration = None;
        if let (Some(table), Some(shape)) = (self.table(), &self.shape) {
            if table.shape.is_none() {
                // Before the table is made over them, the files that stay must have its types.
                let places = self.find_places(None)?;
                self.stage_folder_columns(shape, places.written.iter().chain(&places.emptied), None)?;
            }
            alteration = table.ensure(shape, &self.to.settings)?;
        }
        let places = self.find_places(self.table())?;
        if let Some(table) = self.table() {
            guards.check_new_partitions(table, self.keys(), &places)?;
        }

        let old_files = self.old_files(&places)?;
        let mut plan = CommitPlan::new(places, old_files, &self.files, alteration);
        if self.to.settings.mode == Mode::Overwrite {
            let others = OtherMarks::after_overwrite(&self.to.folder, &self.replaced(), self.marks.as_ref())?;
            guards.check_overwrite(&plan.changes, self.rows(), &others, self.marks.as_ref())?;
            plan.include(others.removals);
        }
        if let Some(shape) = &self.shape
            && self.to.table.is_none()
            && !self.files.is_empty()
        {
            let new_files = (lock.access == Access::Exclusive).then(|| lock.new_files());
            let change = self.stage_folder_columns(shape, plan.written.iter().chain(&plan.emptied), new_files)?;
            plan.include(change);
        }
        let is_table_missing = self.to.table.is_some() && self.table().is_none();
        if let Some(marks) = &self.marks
            && !is_table_missing
        {
            plan.include(marks.stage_history(lock, self.loaded_partitions())?);
        }
        Ok(plan)
    }

    /// The job's Hive table, unless it neither exists nor can be created, for lack of columns.
    fn table(&self) -> Option<&HiveTable> {
        self.to
            .table
            .as_ref()
            .filter(|table| table.shape.is_some() || self.shape.is_some())
    }

    fn keys(&self) -> &[Column] {
        self.shape.as_ref().or(self.to.shape()).map_or(&[], |shape| &shape.keys)
    }

    fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    fn find_places(&self, table: Option<&HiveTable>) -> Result<Places, Error> {
        let places = Places::find(&self.to, table, self.keys(), &self.partitions, self.scope.as_ref())?;
        Guards(&self.to).check_merged(&places)?;
        Ok(places)
    }

    /// The partitions that the job names.
    fn named(&self) -> impl Iterator<Item = &String> {
        self.scope.iter().flat_map(|scope| &scope.0)
    }

    /// All that an overwrite replaces: what it names, and what it writes to.
    fn replaced(&self) -> Scope {
        Scope(
            self.named()
                .chain(self.partitions.iter().map(|partition| &partition.name))
                .cloned()
                .collect(),
        )
    }

    /// The partitions that stand for this load: those that it has written, and any that it names by all of its keys.
    fn loaded_partitions(&self) -> Vec<String> {
        let keys = self.keys().len().max(self.to.settings.partition_by.len());
        let named = self
            .named()
            .filter(|name| !name.is_empty() && name.split('/').count() >= keys);
        named
            .chain(self.partitions.iter().map(|partition| &partition.name))
            .cloned()
            .collect()
    }

    /// Holds the job's types against the files that stay. Another job may have committed some while this one ran.
    fn stage_folder_columns<'a>(
        &self,
        shape: &Shape,
        places: impl Iterator<Item = &'a Place>,
        new_files: Option<&NewFiles>,
    ) -> Result<Option<Change>, Error> {
        let Destination { folder, settings, .. } = &self.to;
        let replaced = match settings.mode {
            Mode::Append => HashSet::new(),
            Mode::Overwrite => places.map(|place| place.location.path.as_str()).collect(),
        };
        FolderColumns::stage(folder, shape, settings.format.timestamps, replaced, new_files)
    }

    fn old_files(&self, places: &Places) -> Result<OldFiles, Error> {
        let mut old_files = OldFiles::new();
        if self.to.settings.mode == Mode::Overwrite {
            for Place { location, .. } in places.written.iter().chain(&places.emptied) {
                old_files.insert(location.path.clone(), self.old_files_in(&location.path)?);
            }
        }
        Ok(old_files)
    }

    /// What an overwrite replaces in `folder`.
    fn old_files_in(&self, folder: &str) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        for entry in self.to.folder.files.list(folder)? {
            let FileStatus { name, is_folder, .. } = &entry;
            let is_own_signal = !is_folder && name == SUCCESS && self.to.settings.writes_success;
            // Such a partition has a change of its own.
            let is_inner_partition = *is_folder && self.scope.is_some() && self.to.shape().is_none() && is_data(&entry);
            if !is_own_signal && (!entry.is_visible() || is_inner_partition) {
                continue;
            }
            let has_rows = if *is_folder {
                name.starts_with("HIVE_UNION_SUBDIR_")
            } else {
                self.to.folder.is_parquet(folder, &entry)?
            };
            // A mistyped `path` must not cost someone their other files.
            if !is_own_signal && !has_rows {
                return Err(Error::failed(format!(
                    "will not overwrite {folder}, since {name} in it is not a Parquet file"
                )));
            }
            names.push(entry.name);
        }
        Ok(names)
    }
}
