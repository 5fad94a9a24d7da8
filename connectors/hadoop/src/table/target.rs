//! What the sink says of its table: to the source, the columns that it wants, and to a dry run, what it would do.

use unmoor_names::stored_name;
use unmoor_records::{Columns, Error, Growth, Target};

use super::destination::Destination;
use super::folder_columns::FolderColumns;
use super::growth;
use super::scope::Scope;
use super::shape::{Column, Shape};
use crate::options::settings::Mode;

/// The columns that are wanted of a source that adds none of its own. Only a Hive table has any.
pub fn columns(to: &Destination) -> Option<Columns> {
    let columns = to.shape()?.wanted(&to.settings.constants);
    Some(if to.settings.adds_columns() {
        columns.opened()
    } else {
        columns
    })
}

/// The columns that are wanted of a source that adds its own, with how far it may.
pub fn growing_columns(to: &Destination, has_marks: bool) -> Result<Option<Columns>, Error> {
    let Destination {
        table,
        folder,
        settings,
        ..
    } = to;
    let is_key = |name: &str| {
        settings
            .partition_by
            .iter()
            .any(|key| stored_name(key, |stored| stored == name).is_some())
    };
    let stored = match table {
        Some(table) => table.shape.clone(),
        None if settings.replaces_all() => None,
        None => FolderColumns::of(folder)?.map(|known| known.shape(is_key)),
    };
    let growth = match settings.add_columns {
        Some(true) if settings.may_retype() => Growth::Retyped,
        Some(true) => Growth::Wanted,
        None if table.is_none() => Growth::Tolerated,
        _ => Growth::Fixed,
    };
    // A field that has only nulls so far can wait for its type, if later jobs will add it.
    let may_wait = settings.adds_columns() || (growth == Growth::Tolerated && has_marks);
    let shape = match stored {
        Some(shape) => shape,
        None if may_wait => Shape {
            data: Vec::new(),
            keys: Vec::new(),
        },
        None => return Ok(None),
    };
    let mut keys = key_names(to.shape());
    keys.extend(settings.partition_by.iter().cloned());
    Ok(Some(
        shape.wanted(&settings.constants).with_growth(growth).with_keys(&keys),
    ))
}

/// Says what a job whose files have this `shape`, and which replaces `scope`, would do.
pub fn describe(to: &Destination, shape: Option<&Shape>, scope: Option<&Scope>) -> Target {
    let action = match (&to.table, to.settings.mode) {
        (Some(table), _) if table.shape.is_none() => format!("create {table} at"),
        (Some(table), Mode::Append) => format!("append to {table} at"),
        (Some(table), Mode::Overwrite) => format!("overwrite {table} at"),
        (None, Mode::Append) => "append to".to_owned(),
        (None, Mode::Overwrite) => "overwrite".to_owned(),
    };
    let mut clauses = vec![format!("{action} {}", to.location)];
    let keys = key_names(shape);
    if !keys.is_empty() {
        clauses.push(format!("partitioned by {}", keys.join(", ")));
    }
    if !to.settings.sort_by.is_empty() {
        clauses.push(format!("sorted by {}", to.settings.sort_by.join(", ").to_lowercase()));
    }
    if let Some(scope) = scope {
        clauses.push(format!("replacing {scope}"));
    }
    if let (Some(old), Some(new)) = (to.shape(), shape)
        && let Some(added) = growth::of_columns(&old.data, &new.data)
        && !added.is_empty()
    {
        clauses.push(format!("adding {}", growth::list(&added)));
    }
    let columns = shape
        .iter()
        .flat_map(|shape| shape.all())
        .map(Column::as_text)
        .collect();
    Target {
        description: clauses.join(", "),
        columns,
    }
}

fn key_names(shape: Option<&Shape>) -> Vec<String> {
    shape
        .iter()
        .flat_map(|shape| &shape.keys)
        .map(|key| key.name.clone())
        .collect()
}
