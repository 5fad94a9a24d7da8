//! The partitions that a commit writes to and empties, as the table has them.
//!
//! Another writer may have spelt a value otherwise, as `month=01`, or have put a partition elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use unmoor_records::Error;

use crate::commit::Mode;
use crate::destination::Destination;
use crate::existing::is_data;
use crate::location::Location;
use crate::partition::{Partition, own_spelling};
use crate::scope::Scope;
use crate::shape::Column;
use crate::table::HiveTable;

#[derive(Clone)]
pub struct Place {
    /// Empty for the table's own folder.
    pub name: String,
    /// For a metastore.
    pub values: Vec<String>,
    pub location: Location,
}

pub struct Places {
    /// For each of the job's partitions, in their order.
    pub written: Vec<Place>,
    /// Those that lose their rows and get none, the outermost first.
    pub emptied: Vec<Place>,
    /// The positions of the written ones that the table does not have yet.
    pub new: Vec<usize>,
}

impl Places {
    /// `table` is `None` if no metastore knows the partitions.
    pub fn find(
        to: &Destination,
        table: Option<&HiveTable>,
        keys: &[Column],
        partitions: &[Partition],
        scope: Option<&Scope>,
    ) -> Result<Self, Error> {
        let names: BTreeSet<_> = partitions.iter().map(|partition| &*partition.name).collect();
        let overwrites = to.settings.mode == Mode::Overwrite;
        let mut existing = table.map_or(Ok(Vec::new()), |table| table.places(keys, &names, scope))?;
        if table.is_none_or(|table| overwrites && table.shape.is_none()) {
            let registered: BTreeSet<_> = existing.iter().map(|place| place.name.clone()).collect();
            existing.extend(
                folders(to, keys, &names, scope)?.into_iter().filter(|place| !registered.contains(&place.name)),
            );
        }

        let mut by_value = BTreeMap::<_, Vec<_>>::new();
        existing.into_iter().for_each(|place| by_value.entry(own_spelling(&place.name, keys)).or_default().push(place));
        let mut places = Self { written: Vec::new(), emptied: Vec::new(), new: Vec::new() };
        for partition in partitions {
            let alike = by_value.entry(partition.name.clone()).or_default();
            if !overwrites && table.is_none() && alike.len() > 1 {
                // They are text to their writer, so none is known to be the job's.
                alike.clear();
            }
            if let (None, [first, second, ..]) = (table, &alike[..]) {
                let problem = format!(
                    "the folders {} and {} would both be overwritten, since the job's key has a type for which they have one \
                     value: if they are text, declare that column as a string",
                    first.name, second.name
                );
                to.folder.supervisor.ask_to_lose("merged_partitions", &problem)??;
            }
            // A folder that no metastore knows has no values to give one.
            let is_usable = |place: &Place| table.is_none() || place.values.len() == keys.len();
            let at = alike.iter().position(|place| place.name == partition.name && is_usable(place));
            let place = at.or_else(|| alike.iter().position(is_usable)).map(|at| alike.remove(at));
            places.new.extend(place.is_none().then_some(places.written.len()));
            let own = || Place {
                name: partition.name.clone(),
                values: partition.values.clone(),
                location: partition.within(&to.location),
            };
            places.written.push(place.unwrap_or_else(own));
        }
        let kept: BTreeSet<_> = places.written.iter().map(|place| &place.location.path).collect();
        let goes = |place: &Place| overwrites && !kept.contains(&place.location.path);
        places.emptied = by_value.into_values().flatten().filter(goes).collect();
        Ok(places)
    }
}

/// The folders that have the values of the `written` partitions, or are within `scope`.
fn folders(
    to: &Destination,
    keys: &[Column],
    written: &BTreeSet<&str>,
    scope: Option<&Scope>,
) -> Result<Vec<Place>, Error> {
    let on_the_way: BTreeSet<_> =
        written.iter().flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..at])).collect();
    let mut found = Vec::new();
    let mut left = vec![String::new()];
    while let Some(name) = left.pop() {
        let own = own_spelling(&name, keys);
        let location = if name.is_empty() { to.location.clone() } else { to.location.join(&name) };
        let leads_on = name.is_empty() || on_the_way.contains(&*own) || scope.is_some_and(|scope| scope.overlaps(&own));
        let mut has_entries = true;
        if leads_on && !written.contains(&*own) {
            let entries = to.folder.files.list(&location.path)??;
            let inner = entries.iter().filter(|entry| entry.is_folder && is_data(entry));
            left.extend(inner.map(|entry| format!("{name}/{}", entry.name).trim_start_matches('/').to_owned()));
            has_entries = !entries.is_empty();
        }
        if written.contains(&*own) || (has_entries && scope.is_some_and(|scope| scope.contains(&own))) {
            found.push(Place { name, values: Vec::new(), location });
        }
    }
    Ok(found)
}
