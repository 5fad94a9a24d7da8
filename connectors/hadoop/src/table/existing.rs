//! What a folder holds already, and whether a job may write beside it.

use unmoor_hadoop_services::{FileStatus, FileSystem};
use unmoor_records::Error;

use super::folder::Folder;
use super::partition::escape;
use super::shape::Shape;

/// The folders in which other formats keep the list of their table's files.
const LOGS: [(&str, &str); 3] = [
    ("_delta_log", "Delta Lake"),
    (".hoodie", "Hudi"),
    ("_spark_metadata", "Spark's streaming"),
];

/// Refuses a folder that is, or lies within, a table with a log. Its readers would miss new files, and fail on lost ones.
pub fn check_format(folder: &Folder) -> Result<(), Error> {
    let refuse = |path: &str, format: &str| {
        Err(Error::Invalid(format!(
            "{path} is a table of {format}, which only that format's own writers may change: use another folder"
        )))
    };
    let mut path = folder.path.as_str();
    while !path.is_empty() {
        for (log, format) in LOGS {
            // A folder above may be one that this user cannot look into.
            if folder
                .files
                .status(&format!("{path}/{log}"))
                .is_ok_and(|found| found.is_some())
            {
                return refuse(path, format);
            }
        }
        let is_icebergs =
            |entry: &FileStatus| entry.name.ends_with(".metadata.json") || entry.name.starts_with("snap-");
        let may_be_iceberg = path == folder.path || folder.path[path.len()..].starts_with("/data");
        if may_be_iceberg
            && folder
                .files
                .sample(&format!("{path}/metadata"))
                .is_ok_and(|entries| entries.iter().any(is_icebergs))
        {
            return refuse(path, "Iceberg");
        }
        path = path.rsplit_once('/').map_or("", |(above, _)| above);
    }
    Ok(())
}

/// Checks that the folder is partitioned by the job's keys. It looks at only one branch.
pub fn check_partitions(folder: &Folder, shape: &Shape) -> Result<(), Error> {
    let misfit = |path: &str, entry: &FileStatus, job: &str| {
        Err(Error::Invalid(format!(
            "{path} holds {}, and the job {job}: match `partition_by` to it, or use another folder",
            entry.name
        )))
    };
    let mut path = folder.path.clone();
    for key in &shape.keys {
        let entries = folder.files.sample(&path)?;
        let prefix = format!("{}=", escape(&key.name));
        if let Some(entry) = entries
            .iter()
            .find(|entry| is_data(entry) && !entry.name.starts_with(&prefix))
        {
            return misfit(&path, entry, &format!("writes {prefix}... there"));
        }
        let Some(partition) = entries.iter().find(|entry| is_data(entry)) else {
            return Ok(());
        };
        path = format!("{path}/{}", partition.name);
    }
    match folder
        .files
        .sample(&path)?
        .iter()
        .find(|entry| entry.is_folder && is_data(entry))
    {
        Some(entry) => misfit(&path, entry, "writes files there"),
        None => Ok(()),
    }
}

/// Whether an entry is a Parquet file or a partition. A partition counts even if its key starts with `_`.
pub fn is_data(entry: &FileStatus) -> bool {
    if entry.is_folder {
        entry.name.contains('=') && !entry.name.starts_with('.')
    } else {
        entry.name.ends_with(".parquet") && entry.is_visible()
    }
}

/// Whether there is any file of rows in `path` or its partitions.
pub fn has_rows(folder: &Folder, path: &str) -> Result<bool, Error> {
    for entry in folder.files.list(path)? {
        let is_partition = entry.is_folder && is_data(&entry);
        if (!entry.is_folder && entry.is_visible())
            || (is_partition && has_rows(folder, &format!("{path}/{}", entry.name))?)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
