//! Refuses a folder whose files the job's could not be read together with.
//!
//! A table has the metastore to say what it holds. A plain folder has only its files, of which
//! one branch is looked at.

use unmoor_hadoop_services::FileStatus;
use unmoor_records::Error;

use crate::commit::{Folder, Mode};
use crate::layout::Shape;
use crate::parquet::{Format, conflict};
use crate::partition::escape;

pub fn check(folder: &Folder, shape: &Shape, mode: Mode, format: Format) -> Result<(), Error> {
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
    let entries = folder.files.sample(&path)??;
    if let Some(entry) = entries.iter().find(|entry| entry.is_folder && is_data(entry)) {
        return misfit(&path, entry, "writes files there");
    }

    // Other writers choose other Parquet types for the same columns, so only our own are compared.
    let is_ours = |entry: &&FileStatus| entry.name.starts_with("part-") && entry.name.ends_with(".parquet");
    let Some(file) = entries.iter().find(is_ours).filter(|_| mode == Mode::Append) else { return Ok(()) };
    let path = format!("{path}/{}", file.name);
    // One that cannot be read, perhaps since it has just been overwritten, proves nothing.
    match conflict(|length| folder.files.read(&path, length).ok()?.ok(), &shape.data, format) {
        Some(column) => Err(Error::Invalid(format!(
            "column `{column}` has another type in {path}: declare the columns as they are there, or use another folder"
        ))),
        None => Ok(()),
    }
}

fn is_data(entry: &FileStatus) -> bool {
    if entry.is_folder { entry.name.contains('=') } else { entry.name.ends_with(".parquet") }
}
