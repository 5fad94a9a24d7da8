//! The partitions that a commit writes to and empties, as the table has them.
//!
//! Another writer may have spelt a value otherwise, as `month=01`, or have put a partition elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use unmoor_hadoop_services::FileSystem;
use unmoor_records::Error;

use super::destination::Destination;
use super::existing::is_data;
use super::hive::HiveTable;
use super::partition::{Partition, own_spelling};
use super::place::Place;
use super::scope::Scope;
use super::shape::Column;
use crate::options::location::Location;
use crate::options::settings::Mode;

#[derive(Default)]
pub struct Places {
    /// The place of each of the job's partitions, in their order.
    pub written: Vec<Place>,
    /// The places that lose their rows and get none, the outermost first.
    pub emptied: Vec<Place>,
    /// The positions of the written places that the table does not have yet.
    pub new: Vec<usize>,
    /// The names of folders that spell one value, and would both be overwritten.
    pub merged: Vec<[String; 2]>,
}

/// How a job's partitions get their places.
pub struct Assignment<'a> {
    pub mode: Mode,
    /// Whether a metastore knows the partitions.
    pub has_metastore: bool,
    /// The table's own folder.
    pub root: &'a Location,
}

impl Places {
    /// Looks for the job's `partitions`, and for all within its `scope`. `table` is `None` if no metastore knows them.
    pub fn find(
        to: &Destination,
        table: Option<&HiveTable>,
        keys: &[Column],
        partitions: &[Partition],
        scope: Option<&Scope>,
    ) -> Result<Self, Error> {
        let mode = to.settings.mode;
        let names: BTreeSet<_> = partitions.iter().map(|partition| &*partition.name).collect();
        let mut existing = match table {
            Some(table) => table.places(keys, &names, scope)?,
            None => Vec::new(),
        };
        // An overwrite that creates its table also replaces the folders that were there before.
        if table.is_none_or(|table| mode == Mode::Overwrite && table.shape.is_none()) {
            let registered: BTreeSet<_> = existing.iter().map(|place| place.name.clone()).collect();
            let found = folders(to, keys, &names, scope)?;
            existing.extend(found.into_iter().filter(|place| !registered.contains(&place.name)));
        }
        Ok(Assignment {
            mode,
            has_metastore: table.is_some(),
            root: &to.location,
        }
        .assign(existing, partitions))
    }
}

impl Assignment<'_> {
    /// Gives each of the job's `partitions` the `existing` place that has its values, or else a new one.
    pub fn assign(&self, existing: Vec<Place>, partitions: &[Partition]) -> Places {
        let mut by_value = BTreeMap::<_, Vec<_>>::new();
        for place in existing {
            by_value.entry(place.own_name.clone()).or_default().push(place);
        }
        let mut places = Places::default();
        for partition in partitions {
            let alike = by_value.entry(partition.name.clone()).or_default();
            if !self.has_metastore
                && let [first, second, ..] = &alike[..]
            {
                match self.mode {
                    Mode::Overwrite => places.merged.push([first.name.clone(), second.name.clone()]),
                    // They are text to their writer, so none is known to be the job's.
                    Mode::Append => alike.clear(),
                }
            }
            let place = self.take_best(alike, partition).unwrap_or_else(|| {
                places.new.push(places.written.len());
                let Partition { name, values } = partition;
                let location = partition.within(self.root);
                Place {
                    name: name.clone(),
                    own_name: name.clone(),
                    values: values.clone(),
                    location,
                }
            });
            places.written.push(place);
        }
        if self.mode == Mode::Overwrite {
            let kept: BTreeSet<_> = places.written.iter().map(|place| &place.location.path).collect();
            places.emptied = by_value
                .into_values()
                .flatten()
                .filter(|place| !kept.contains(&place.location.path))
                .collect();
        }
        places
    }

    /// Of the places that have a partition's values, takes out the one with its very name, or else the first.
    fn take_best(&self, alike: &mut Vec<Place>, partition: &Partition) -> Option<Place> {
        // A folder that no metastore knows has no values to give one.
        let is_usable = |place: &Place| !self.has_metastore || place.values.len() == partition.values.len();
        let exact = alike
            .iter()
            .position(|place| is_usable(place) && place.name == partition.name);
        let best = exact.or_else(|| alike.iter().position(is_usable))?;
        Some(alike.remove(best))
    }
}

/// The folders that have the values of the `written` partitions, or are within `scope`.
fn folders(
    to: &Destination,
    keys: &[Column],
    written: &BTreeSet<&str>,
    scope: Option<&Scope>,
) -> Result<Vec<Place>, Error> {
    let on_the_way: BTreeSet<_> = written
        .iter()
        .flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..at]))
        .collect();
    let mut found = Vec::new();
    let mut left = vec![String::new()];
    while let Some(name) = left.pop() {
        let own = own_spelling(&name, keys);
        let location = if name.is_empty() {
            to.location.clone()
        } else {
            to.location.join(&name)
        };
        let leads_on = name.is_empty() || on_the_way.contains(&*own) || scope.is_some_and(|scope| scope.overlaps(&own));
        let mut has_entries = true;
        if leads_on && !written.contains(&*own) {
            let entries = to.folder.files.list(&location.path)?;
            let inner = entries.iter().filter(|entry| entry.is_folder && is_data(entry));
            left.extend(inner.map(|entry| format!("{name}/{}", entry.name).trim_start_matches('/').to_owned()));
            has_entries = !entries.is_empty();
        }
        if written.contains(&*own) || (has_entries && scope.is_some_and(|scope| scope.contains(&own))) {
            found.push(Place::new(name, Vec::new(), location, keys));
        }
    }
    Ok(found)
}
