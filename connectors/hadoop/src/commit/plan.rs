//! What a commit is to change. Making the plan reads and writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::alteration::Alteration;
use super::journal::Change;
use crate::table::place::Place;
use crate::table::places::Places;
use crate::table::scope::Scope;
use crate::write::rolling::StagedFile;

/// The names of the files that an overwrite replaces, by their folders' paths.
pub type OldFiles = BTreeMap<String, Vec<String>>;

pub struct CommitPlan {
    /// The files that come and go, for each folder in which any do.
    pub changes: Vec<Change>,
    /// The change to the table's columns.
    pub alteration: Option<Alteration>,
    /// The partitions that get rows.
    pub written: Vec<Place>,
    /// The partitions that get none, and go after the commit. The outermost is the first.
    pub emptied: Vec<Place>,
    /// The names of the partitions that get rows or lose some.
    pub changed: Vec<String>,
}

impl CommitPlan {
    /// Each of the `files` has the position of its partition among the written `places`.
    pub fn new(places: Places, mut old_files: OldFiles, files: &[StagedFile], alteration: Option<Alteration>) -> Self {
        let Places { written, emptied, .. } = places;
        let mut changes = Vec::new();
        for place in written.iter().chain(&emptied) {
            let folder = place.location.path.clone();
            let displaced = old_files.remove(&folder).unwrap_or_default();
            changes.push(Change {
                folder,
                added: Vec::new(),
                displaced,
            });
        }
        for file in files {
            changes[file.partition as usize].added.push(file.name.clone());
        }

        let mut changed: Vec<_> = written.iter().map(|place| place.name.clone()).collect();
        for (place, change) in emptied.iter().zip(&changes[written.len()..]) {
            // A folder that only holds other partitions' folders is no partition itself.
            if place.is_registered() || !change.is_empty() {
                changed.push(place.name.clone());
            }
        }
        changed.retain(|name| !name.is_empty());
        changes.retain(|change| !change.is_empty());
        Self {
            changes,
            alteration,
            written,
            emptied,
            changed,
        }
    }

    /// Adds changes to files that are not rows, such as marks. They are published, and undone, with the rows.
    pub fn include(&mut self, changes: impl IntoIterator<Item = Change>) {
        self.changes
            .extend(changes.into_iter().filter(|change| !change.is_empty()));
    }

    /// The folders that get a `_SUCCESS` file, the innermost first: those of the written partitions, those that the job
    /// names in its `scope`, and last the table's own at `root`.
    pub fn success_folders(&self, root: &str, scope: Option<&Scope>) -> Vec<String> {
        let mut folders: BTreeSet<_> = self.written.iter().map(|place| place.location.path.clone()).collect();
        for name in scope.iter().flat_map(|scope| &scope.0) {
            if !name.is_empty() && self.written.iter().all(|place| place.own_name != *name) {
                folders.insert(format!("{root}/{name}"));
            }
        }
        folders.remove(root);
        folders.into_iter().rev().chain([root.to_owned()]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::location::Location;
    use crate::options::settings::Mode;
    use crate::table::partition::Partition;
    use crate::table::places::Assignment;
    use crate::table::shape::Column;

    fn root() -> Location {
        Location::parse("/t").unwrap()
    }

    /// A folder of the table that has an `int` key `m`, or a metastore's partition if it has a `value`.
    fn existing(name: &str, value: Option<&str>) -> Place {
        let key = [Column {
            name: "m".to_owned(),
            kind: "int".parse().unwrap(),
        }];
        Place::new(
            name.to_owned(),
            Vec::from_iter(value.map(str::to_owned)),
            root().join(name),
            &key,
        )
    }

    /// The plan of a job that has one file for each of the `months`, over `existing` places that each have one old file.
    fn plan(mode: Mode, has_metastore: bool, existing: Vec<Place>, months: &[u32]) -> CommitPlan {
        let partition = |month: &u32| Partition {
            values: vec![month.to_string()],
            name: format!("m={month}"),
        };
        let partitions: Vec<_> = months.iter().map(partition).collect();
        let file = |partition| StagedFile {
            partition,
            name: format!("new{partition}"),
            rows: 1,
            bytes: 1,
        };
        let files: Vec<_> = (0..months.len() as u32).map(file).collect();
        let mut old_files = OldFiles::new();
        if mode == Mode::Overwrite {
            old_files.extend(
                existing
                    .iter()
                    .map(|place| (place.location.path.clone(), vec!["old".to_owned()])),
            );
        }
        let places = Assignment {
            mode,
            has_metastore,
            root: &root(),
        }
        .assign(existing, &partitions);
        CommitPlan::new(places, old_files, &files, None)
    }

    fn moves(plan: &CommitPlan) -> Vec<String> {
        let describe = |Change {
                            folder,
                            added,
                            displaced,
                        }: &Change| format!("{folder} +{added:?} -{displaced:?}");
        plan.changes
            .iter()
            .map(describe)
            .map(|text| text.replace('"', ""))
            .collect()
    }

    #[test]
    fn an_append_displaces_nothing_and_joins_the_partition_that_has_its_value() {
        let plan = plan(Mode::Append, true, vec![existing("m=01", Some("01"))], &[1, 2]);
        assert_eq!(moves(&plan), ["/t/m=01 +[new0] -[]", "/t/m=2 +[new1] -[]"]);
        assert_eq!(plan.changed, ["m=01", "m=2"]);
        assert!(plan.emptied.is_empty());
    }

    #[test]
    fn an_append_joins_neither_of_two_folders_that_spell_its_value() {
        let plan = plan(
            Mode::Append,
            false,
            vec![existing("m=01", None), existing("m=001", None)],
            &[1],
        );
        assert_eq!(moves(&plan), ["/t/m=1 +[new0] -[]"]);
    }

    #[test]
    fn an_overwrite_empties_what_it_names_and_does_not_write() {
        let plan = plan(
            Mode::Overwrite,
            true,
            vec![existing("m=1", Some("1")), existing("m=3", Some("3"))],
            &[1],
        );
        assert_eq!(moves(&plan), ["/t/m=1 +[new0] -[old]", "/t/m=3 +[] -[old]"]);
        assert_eq!(plan.changed, ["m=1", "m=3"]);
        assert_eq!(
            plan.emptied.iter().map(|place| &place.name).collect::<Vec<_>>(),
            ["m=3"]
        );
    }

    #[test]
    fn a_folder_that_no_metastore_knows_is_overwritten_once_as_a_new_partition() {
        let plan = plan(Mode::Overwrite, true, vec![existing("m=1", None)], &[1]);
        assert_eq!(moves(&plan), ["/t/m=1 +[new0] -[old]"]);
        assert!(plan.written[0].is_registered() && plan.emptied.is_empty());
    }

    #[test]
    fn a_folder_with_no_old_files_is_no_changed_partition() {
        let places = Assignment {
            mode: Mode::Overwrite,
            has_metastore: false,
            root: &root(),
        };
        let plan = CommitPlan::new(
            places.assign(vec![existing("m=3", None)], &[]),
            OldFiles::new(),
            &[],
            None,
        );
        assert!(plan.changes.is_empty() && plan.changed.is_empty() && plan.emptied.len() == 1);
    }

    #[test]
    fn success_is_signalled_in_a_named_partition_with_no_rows_and_in_the_table_last() {
        let plan = plan(Mode::Overwrite, true, vec![existing("m=01", Some("01"))], &[1]);
        let scope = Scope(vec!["m=1".to_owned(), "m=2".to_owned()]);
        assert_eq!(plan.success_folders("/t", Some(&scope)), ["/t/m=2", "/t/m=01", "/t"]);
    }
}
