//! What one job's commit is to change, and what follows it.

use std::collections::{BTreeMap, BTreeSet};

use unmoor_hadoop_services::FileStatus;
use unmoor_records::{Error, Published, Supervisor};
use unmoor_spi::Handle;

use crate::commit::{Change, Folder, Mode, Staging};
use crate::destination::Destination;
use crate::existing::{self, is_data};
use crate::marks::{self, Ledger};
use crate::partition::Partition;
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
    pub supervisor: &'a Handle<dyn Supervisor>,
}

/// The folders of some partitions, by their names.
type Folders = BTreeMap<String, String>;

impl Publication<'_> {
    pub fn commit(&self, mut staging: Staging) -> Result<Published, Error> {
        let Destination { location, folder, .. } = self.to;
        let table = self.to.table.as_ref().filter(|table| table.shape.is_some() || self.shape.is_some());
        let mut locations: Vec<_> = self.partitions.iter().map(|partition| partition.within(location)).collect();
        self.check_types(locations.iter().map(|location| location.path.as_str()))?;
        let mut alteration = None;
        if let Some((table, shape)) = table.zip(self.shape) {
            alteration = table.ensure(shape, self.to.settings.adds_columns)?;
            locations = table.locations(self.partitions)?;
        }
        let names = self.partitions.iter().map(|partition| partition.name.clone());
        let written: Folders = names.zip(locations.iter().map(|location| location.path.clone())).collect();
        let mut emptied = match (self.scope, table) {
            (Some(scope), Some(table)) => table.partitions_in(scope)?,
            (Some(scope), None) => folders_in(folder, scope)?,
            (None, _) => Folders::new(),
        };
        let kept: BTreeSet<_> = written.values().collect();
        emptied.retain(|_, path| !kept.contains(path));

        let mut changes = self.changes(&written, &emptied)?;
        if self.to.settings.mode == Mode::Overwrite {
            let replaced = self.scope.iter().flat_map(|scope| &scope.0).chain(written.keys()).cloned();
            changes.extend(marks::forget(folder, &Scope(replaced.collect()), self.ledger)?);
        }
        // A table that is not created gets no mark.
        if let Some(ledger) = self.ledger.filter(|_| table.is_some() == self.to.table.is_some()) {
            let named = self.scope.filter(|scope| !scope.is_whole()).map(|scope| scope.0.clone());
            let partitions = named.unwrap_or_else(|| written.keys().cloned().collect());
            changes.extend(ledger.stage(folder, partitions, &staging.new_files)?);
        }
        let touched: BTreeSet<_> = changes.iter().map(|change| change.folder.clone()).collect();
        let is_named = |name: &&String| !name.is_empty();
        let is_replaced = |(_, path): &(&String, &String)| table.is_some() || touched.contains(*path);
        let lost = emptied.iter().filter(is_replaced).map(|(name, _)| name);
        let changed: Vec<_> = written.keys().chain(lost).filter(is_named).cloned().collect();
        staging.commit(changes, alteration, || {
            table.iter().try_for_each(|table| table.announce(self.partitions, &locations, &changed))
        })?;

        // The rows are in, so a failure must not have the job run again.
        if let Err(error) = self.remove(&emptied).and(self.signal(&written)) {
            // Also for those who hear no warnings, and would wait for the signal.
            tracing::error!("the rows are committed, but not all that was to follow is done");
            self.supervisor.warn(&format!("the rows are committed, but then: {error}"))?;
        }
        let bytes = self.files.iter().map(|file| file.bytes).sum();
        Ok(Published { table: self.to.name(), partitions: changed, files: self.files.len() as u64, bytes })
    }

    /// Unless a table says what they are, holds the types against the files that stay. Another job may have
    /// committed some while this one ran.
    fn check_types<'a>(&self, written: impl Iterator<Item = &'a str>) -> Result<(), Error> {
        let Destination { folder, settings, .. } = self.to;
        let Some(shape) = self.shape.filter(|_| self.to.shape().is_none()) else { return Ok(()) };
        let named: Vec<_> = self.named().collect();
        let written = written.filter(|_| settings.mode == Mode::Overwrite).map(|path| path as &str);
        existing::check_types(folder, shape, settings.format, written.chain(named.iter().map(String::as_str)).collect())
    }

    /// The folders that `replace` names.
    fn named(&self) -> impl Iterator<Item = String> {
        self.scope.iter().flat_map(|scope| &scope.0).map(|name| join(&self.to.folder.path, name))
    }

    fn changes(&self, written: &Folders, emptied: &Folders) -> Result<Vec<Change>, Error> {
        let change = |folder: &String| {
            let displaced = if self.to.settings.mode == Mode::Overwrite { self.data_in(folder)? } else { Vec::new() };
            Ok(Change { folder: folder.clone(), added: Vec::new(), displaced })
        };
        let folders = self.partitions.iter().map(|partition| &written[&partition.name]).chain(emptied.values());
        let mut changes: Vec<_> = folders.map(change).collect::<Result<_, Error>>()?;
        self.files.iter().for_each(|file| changes[file.partition as usize].added.push(file.name.clone()));
        changes.retain(|change| !change.added.is_empty() || !change.displaced.is_empty());
        Ok(changes)
    }

    /// What an overwrite replaces in `folder`.
    fn data_in(&self, folder: &str) -> Result<Vec<String>, Error> {
        let (files, mut names) = (&self.to.folder.files, Vec::new());
        for entry in files.list(folder)?? {
            let FileStatus { name, is_folder, .. } = &entry;
            // A mistyped `path` must not cost someone their other files. Hive's own have no ending.
            let is_replaced = match is_folder {
                false if name == SUCCESS && self.to.settings.writes_success => true,
                _ if !entry.is_visible() => continue,
                // A partition, which has a change of its own.
                true if self.scope.is_some() && self.to.table.is_none() && is_data(&entry) => continue,
                true => name.starts_with("HIVE_UNION_SUBDIR_"),
                false => {
                    name.ends_with(".parquet")
                        || matches!(&files.read(&format!("{folder}/{name}"), 4)??[..], b"PAR1" | b"")
                }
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
    fn remove(&self, emptied: &Folders) -> Result<(), Error> {
        let emptied = || emptied.iter().filter(|(name, _)| !name.is_empty());
        if let Some(table) = &self.to.table {
            table.drop_partitions(&emptied().map(|(name, _)| name.clone()).collect::<Vec<_>>())?;
        }
        // Innermost first. One that holds anything else stays, which is the failure to expect.
        for (_, path) in emptied().rev() {
            _ = self.to.folder.files.delete(path, false)?;
        }
        Ok(())
    }

    /// Tells those who wait for the table, or for one of the job's partitions.
    fn signal(&self, written: &Folders) -> Result<(), Error> {
        let Destination { folder: Folder { files, path, .. }, settings, .. } = self.to;
        if !settings.writes_success {
            return Ok(());
        }
        let inner: BTreeSet<_> = written.values().cloned().chain(self.named()).collect();
        for folder in inner.iter().rev().filter(|folder| *folder != path).chain([path]) {
            let file = join(folder, SUCCESS);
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

fn join(folder: &str, name: &str) -> String {
    if name.is_empty() { folder.to_owned() } else { format!("{folder}/{name}") }
}

/// Where no metastore knows the partitions, the folders do.
fn folders_in(table: &Folder, scope: &Scope) -> Result<Folders, Error> {
    let (mut found, mut left) = (Folders::new(), scope.0.clone());
    while let Some(name) = left.pop() {
        let path = join(&table.path, &name);
        let entries = table.files.list(&path)??;
        let inner = entries.iter().filter(|entry| entry.is_folder && is_data(entry));
        left.extend(inner.map(|entry| join(&name, &entry.name).trim_start_matches('/').to_owned()));
        if !entries.is_empty() {
            found.insert(name, path);
        }
    }
    Ok(found)
}
