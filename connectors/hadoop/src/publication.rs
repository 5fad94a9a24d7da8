//! What one job's commit is to change, and what follows it.

use std::collections::{BTreeSet, HashSet};

use unmoor_hadoop_services::FileStatus;
use unmoor_records::{Error, Published};

use crate::commit::{Change, Folder, Mode, NewFiles, Staging};
use crate::destination::Destination;
use crate::existing::is_data;
use crate::guards::Guards;
use crate::marks::{Aftermath, Ledger};
use crate::memory::Memory;
use crate::partition::Partition;
use crate::places::{Place, Places};
use crate::rolling::StagedFile;
use crate::scope::Scope;
use crate::shape::Shape;

const SUCCESS: &str = "_SUCCESS";

/// A job that has its turn.
pub struct Publication<'a> {
    pub to: &'a Destination,
    /// `None` for a source that had no columns.
    pub shape: Option<&'a Shape>,
    pub partitions: &'a [Partition],
    pub files: &'a [StagedFile],
    pub scope: Option<&'a Scope>,
    pub ledger: Option<&'a Ledger>,
    /// Whether no other job commits meanwhile.
    pub is_alone: bool,
}

impl Publication<'_> {
    pub fn commit(&self, mut staging: Staging) -> Result<Published, Error> {
        let Destination { folder, settings, .. } = self.to;
        self.ledger.iter().try_for_each(|ledger| ledger.check(folder))?;
        let table = self.to.table.as_ref().filter(|table| table.shape.is_some() || self.shape.is_some());
        if let Some(shape) = self.shape.filter(|_| table.is_some_and(|table| table.shape.is_none())) {
            // Before the table is made over them, the files that stay must have its types.
            self.remember(shape, &Places::find(self.to, None, &shape.keys, self.partitions, self.scope)?, None)?;
        }
        let alteration =
            table.zip(self.shape).map(|(table, shape)| table.ensure(shape, settings)).transpose()?.flatten();
        let keys = self.shape.or(self.to.shape()).map_or(&[][..], |shape| &shape.keys);
        let places = Places::find(self.to, table, keys, self.partitions, self.scope)?;
        let guards = Guards(self.to);
        table.iter().try_for_each(|table| guards.check_new_partitions(table, keys, &places))?;

        let mut changes = self.changes(&places)?;
        let touched: BTreeSet<_> = changes.iter().map(|change| change.folder.clone()).collect();
        if settings.mode == Mode::Overwrite {
            let written = self.partitions.iter().map(|partition| &partition.name);
            let replaced = Scope(self.scope.iter().flat_map(|scope| &scope.0).chain(written).cloned().collect());
            let aftermath = Aftermath::of(folder, &replaced, self.ledger)?;
            let rows = self.files.iter().map(|file| file.rows).sum();
            guards.check_overwrite(&changes, rows, &aftermath, self.ledger)?;
            changes.extend(aftermath.changes);
        }
        if let Some(shape) = self.shape.filter(|_| self.to.table.is_none() && !self.files.is_empty()) {
            changes.extend(self.remember(shape, &places, self.is_alone.then_some(&staging.new_files))?);
        }
        // A table that is not created gets no mark.
        if let Some(ledger) = self.ledger.filter(|_| table.is_some() == self.to.table.is_some()) {
            changes.extend(ledger.stage(folder, self.loaded(keys.len()), &staging.new_files)?);
        }
        changes.retain(|change| !change.added.is_empty() || !change.displaced.is_empty());

        let is_replaced = |place: &&Place| !place.values.is_empty() || touched.contains(&place.location.path);
        let changed = places.written.iter().chain(places.emptied.iter().filter(is_replaced));
        let changed: Vec<_> = changed.map(|place| place.name.clone()).filter(|name| !name.is_empty()).collect();
        let sequel = staging.commit(changes, alteration, || {
            table.iter().try_for_each(|table| table.announce(&places.written, &changed))
        })?;

        // The rows are in, so a failure must not have the job run again.
        if let Err(error) = sequel.and(self.remove(&places.emptied)).and(self.signal(&places.written)) {
            // Also for those who hear no warnings, and would wait for the signal.
            tracing::error!("the rows are committed, but not all that was to follow is done");
            folder.supervisor.warn(&format!("the rows are committed, but then: {error}"))?;
        }
        let bytes = self.files.iter().map(|file| file.bytes).sum();
        Ok(Published { table: self.to.name(), partitions: changed, files: self.files.len() as u64, bytes })
    }

    /// The partitions that stand for this load: those that it has written, and any that it names by all of its `keys`.
    fn loaded(&self, keys: usize) -> Vec<String> {
        let is_one = |name: &&String| {
            !name.is_empty() && name.split('/').count() >= keys.max(self.to.settings.partition_by.len())
        };
        let named = self.scope.iter().flat_map(|scope| &scope.0).filter(is_one);
        named.chain(self.partitions.iter().map(|partition| &partition.name)).cloned().collect()
    }

    /// Holds the job's types against the files that stay. Another job may have committed some while this one ran.
    fn remember(&self, shape: &Shape, places: &Places, to: Option<&NewFiles>) -> Result<Option<Change>, Error> {
        let Destination { folder, settings, .. } = self.to;
        let replaced = places.written.iter().chain(&places.emptied).filter(|_| settings.mode == Mode::Overwrite);
        let replaced: HashSet<_> = replaced.map(|place| place.location.path.as_str()).collect();
        Memory::stage(folder, shape, settings.format.timestamps, replaced, to)
    }

    /// One for each written partition, and then for each emptied one.
    fn changes(&self, Places { written, emptied, .. }: &Places) -> Result<Vec<Change>, Error> {
        let change = |Place { location, .. }: &Place| {
            let displaced =
                if self.to.settings.mode == Mode::Overwrite { self.data_in(&location.path)? } else { Vec::new() };
            Ok(Change { folder: location.path.clone(), added: Vec::new(), displaced })
        };
        let mut changes: Vec<_> = written.iter().chain(emptied).map(change).collect::<Result<_, Error>>()?;
        self.files.iter().for_each(|file| changes[file.partition as usize].added.push(file.name.clone()));
        changes.retain(|change| !change.added.is_empty() || !change.displaced.is_empty());
        Ok(changes)
    }

    /// What an overwrite replaces in `folder`.
    fn data_in(&self, folder: &str) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        for entry in self.to.folder.files.list(folder)?? {
            let FileStatus { name, is_folder, .. } = &entry;
            // A mistyped `path` must not cost someone their other files.
            let is_replaced = match is_folder {
                false if name == SUCCESS && self.to.settings.writes_success => true,
                _ if !entry.is_visible() => continue,
                // A partition, which has a change of its own.
                true if self.scope.is_some() && self.to.shape().is_none() && is_data(&entry) => continue,
                true => name.starts_with("HIVE_UNION_SUBDIR_"),
                false => self.to.folder.is_parquet(folder, &entry)?,
            };
            if !is_replaced {
                return Err(Error::failed(format!(
                    "will not overwrite {folder}, since {name} in it is not a Parquet file"
                )));
            }
            names.push(entry.name);
        }
        Ok(names)
    }

    /// Takes away partitions that have no rows left. A job that dies before this leaves them empty.
    fn remove(&self, emptied: &[Place]) -> Result<(), Error> {
        if let Some(table) = &self.to.table {
            let registered = emptied.iter().filter(|place| !place.values.is_empty());
            table.drop_partitions(&registered.map(|place| place.name.clone()).collect::<Vec<_>>())?;
        }
        // Innermost first. One that holds anything else stays, which is the failure to expect.
        for place in emptied.iter().rev().filter(|place| !place.name.is_empty()) {
            _ = self.to.folder.files.delete(&place.location.path, false)?;
        }
        Ok(())
    }

    /// Tells those who wait for the table, or for one of the job's partitions.
    fn signal(&self, written: &[Place]) -> Result<(), Error> {
        let Destination { folder: Folder { files, path, .. }, settings, .. } = self.to;
        if !settings.writes_success {
            return Ok(());
        }
        let is_written = |name: &&String| self.partitions.iter().any(|partition| partition.name == **name);
        let named = self.scope.iter().flat_map(|scope| &scope.0).filter(|name| !name.is_empty() && !is_written(name));
        let named = named.map(|name| format!("{path}/{name}"));
        let inner: BTreeSet<_> = written.iter().map(|place| place.location.path.clone()).chain(named).collect();
        for folder in inner.iter().rev().filter(|folder| *folder != path).chain([path]) {
            let file = format!("{folder}/{SUCCESS}");
            files.make_folder(folder, true)??;
            files.delete(&file, false)??;
            // Another append may be as quick.
            if let Err(error) = files.create(&file)?.and_then(|mut output| output.close()?) {
                files.status(&file)??.ok_or(error)?;
            }
        }
        Ok(())
    }
}
