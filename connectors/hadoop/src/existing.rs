//! Refuses a folder whose files the job's could not be read together with.
//!
//! A table has the metastore to say what it holds. A plain folder has only its files.

use std::collections::HashSet;

use unmoor_hadoop_services::FileStatus;
use unmoor_records::Error;

use crate::commit::Folder;
use crate::parquet::{Format, Unconfirmed, explain};
use crate::partition::escape;
use crate::shape::Shape;

/// The most listings and footers that one look at the types reads.
const MAX_READS: usize = 512;

/// Looks at one branch of the folder.
pub fn check_partitions(folder: &Folder, shape: &Shape) -> Result<(), Error> {
    let misfit = |path: &str, entry: &FileStatus, job: &str| {
        Err(Error::Invalid(format!(
            "{path} holds {}, and the job {job}: match `partition_by` to it, or use another folder",
            entry.name
        )))
    };
    let mut path = folder.path.clone();
    for key in &shape.keys {
        let (entries, prefix) = (folder.files.sample(&path)??, format!("{}=", escape(&key.name)));
        if let Some(entry) = entries.iter().find(|entry| is_data(entry) && !entry.name.starts_with(&prefix)) {
            return misfit(&path, entry, &format!("writes {prefix}... there"));
        }
        let Some(partition) = entries.iter().find(|entry| is_data(entry)) else { return Ok(()) };
        path = format!("{path}/{}", partition.name);
    }
    match folder.files.sample(&path)??.iter().find(|entry| entry.is_folder && is_data(entry)) {
        Some(entry) => misfit(&path, entry, "writes files there"),
        None => Ok(()),
    }
}

/// Compares each column with one file that has it and will stay. The files agree among themselves,
/// having passed this check, so the first one usually settles it.
pub fn check_types(folder: &Folder, shape: &Shape, format: Format, replaced: HashSet<&str>) -> Result<(), Error> {
    let unconfirmed = Unconfirmed::new(&shape.data, format).map_err(explain)?;
    Survey { folder, replaced, unconfirmed, seen: HashSet::new(), reads: 0 }.visit(&folder.path)
}

struct Survey<'a> {
    folder: &'a Folder,
    replaced: HashSet<&'a str>,
    unconfirmed: Unconfirmed,
    /// Folders, and the jobs that wrote files. All files of one job have the same columns.
    seen: HashSet<String>,
    reads: usize,
}

impl Survey<'_> {
    fn is_done(&self) -> bool {
        self.unconfirmed.is_empty() || self.reads >= MAX_READS
    }

    fn visit(&mut self, path: &str) -> Result<(), Error> {
        if self.replaced.contains(path) || !self.seen.insert(path.to_owned()) {
            return Ok(());
        }
        self.reads += 1;
        // A few entries first, since a folder may have very many.
        self.visit_entries(path, self.folder.files.sample(path)??)?;
        if self.is_done() { Ok(()) } else { self.visit_entries(path, self.folder.files.list(path)??) }
    }

    fn visit_entries(&mut self, parent: &str, mut entries: Vec<FileStatus>) -> Result<(), Error> {
        // The newest are the likeliest to have a column that is new.
        entries.sort_by_key(|entry| entry.age);
        for entry in entries.iter().filter(|entry| is_data(entry)) {
            let path = format!("{parent}/{}", entry.name);
            match entry.name.strip_prefix("part-").and_then(|rest| rest.rsplit_once('-')) {
                _ if self.is_done() => break,
                _ if entry.is_folder => self.visit(&path)?,
                Some((job, _)) if self.seen.insert(job.to_owned()) => self.compare(&path)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn compare(&mut self, path: &str) -> Result<(), Error> {
        self.reads += 1;
        // One that cannot be read, perhaps since it has just been overwritten, proves nothing.
        match self.unconfirmed.compare(|length| self.folder.files.read(path, length).ok()?.ok()) {
            Some(column) => Err(Error::Invalid(format!(
                "column `{column}` has another type in {path}: declare the columns, and set `timestamps`, as they are there, or use another folder"
            ))),
            None => Ok(()),
        }
    }
}

/// A partition is one even if its key starts with `_`.
pub fn is_data(entry: &FileStatus) -> bool {
    match entry.is_folder {
        true => entry.name.contains('=') && !entry.name.starts_with('.'),
        false => entry.name.ends_with(".parquet") && entry.is_visible(),
    }
}

/// Whether there is any file of rows in `path` or its partitions.
pub fn has_rows(folder: &Folder, path: &str) -> Result<bool, Error> {
    for entry in folder.files.list(path)?? {
        let is_partition = entry.is_folder && is_data(&entry);
        if (!entry.is_folder && entry.is_visible())
            || (is_partition && has_rows(folder, &format!("{path}/{}", entry.name))?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
