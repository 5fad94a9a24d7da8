//! The ways in which a job could lose, double or hide rows. Each stops the job, unless that allows the loss by its name.

use std::collections::BTreeSet;

use unmoor_records::{Error, Supervisor};

use super::journal::Change;
use super::marks::{JobMarks, OtherMarks};
use crate::commit::recovery;
use crate::options::replace::Replace;
use crate::options::settings::Mode;
use crate::parquet::Found;
use crate::table::destination::Destination;
use crate::table::existing::has_rows;
use crate::table::hive::HiveTable;
use crate::table::partition::Partitions;
use crate::table::places::Places;
use crate::table::scope::Scope;
use crate::table::shape::{Column, Shape};
use crate::write::rolling::Written;

pub struct Guards<'a>(pub &'a Destination);

impl Guards<'_> {
    fn ask(&self, loss: &str, problem: &str) -> Result<(), Error> {
        self.0.folder.supervisor.ask_to_lose(loss, problem)
    }

    /// Checks the job's columns and a new table's folder, before the first row.
    pub fn check_shape(&self, shape: &Shape) -> Result<(), Error> {
        let Destination {
            folder,
            settings,
            location,
            ..
        } = self.0;
        if let Some(Column { name, .. }) = shape.keys.iter().find(|key| key.name.starts_with(['_', '.'])) {
            let problem = format!(
                "pyarrow and pandas skip the folders of the partition key `{name}`, since it starts with `{}`: \
                 declare that column under another name",
                &name[..1]
            );
            self.ask("hidden_partitions", &problem).map_err(Error::for_good)?;
        }
        let Some(table) = self.0.missing_table() else {
            return Ok(());
        };
        // In the folder of its own name, they are those of a table that it replaces.
        let replaces_its_own = shape.keys.is_empty() && settings.mode == Mode::Overwrite && settings.path.is_none();
        // In this order, the files of a job that is making the table too are not taken for a stranger's.
        if !replaces_its_own
            && settings.replace != Replace::Table
            && has_rows(folder, &folder.path)?
            && !recovery::has_open_commit(folder)?
            && !table.exists()?
        {
            let problem = format!(
                "{table} does not exist, and {location} has files already, such as those of a dropped table, which would be \
                 taken for its rows: give it another `path`, or replace them with `mode = \"overwrite\"` and `replace = \"table\"`"
            );
            self.ask("existing_files", &problem).map_err(Error::for_good)?;
        }
        Ok(())
    }

    /// Refuses a day that a later one has overtaken, before a job reads what is new.
    pub fn check_day(&self, marks: &JobMarks, scope: &Scope) -> Result<(), Error> {
        let Some((own, later)) = marks.overtaken(scope) else {
            return Ok(());
        };
        let problem = format!(
            "{own} was never loaded, and the run for {later} has since taken its documents, so it would get the newest ones \
             in their place: no document is missing, and this run can be left out"
        );
        self.ask("earlier_partition", &problem).map_err(Error::for_good)
    }

    /// Checks for values that will not read back as they came.
    pub fn check_values(&self, written: &Written, partitions: &Partitions) -> Result<(), Error> {
        let supervisor = &self.0.folder.supervisor;
        for (column, count) in &written.outliers {
            supervisor.count("timestamps_out_of_range", *count);
            let problem = format!(
                "`{column}` has {count} timestamps outside the years 1677 to 2262. As INT96, pyarrow and pandas misread \
                 them without `coerce_int96_timestamp_unit=\"us\"`, and Hive 4 shifts those before 1582: put \
                 `timestamps = \"int64\"` in [sink] unless Hive 3 or older reads the table, and if that has rows already, \
                 write all of them anew with `replace = \"table\"`"
            );
            match self.0.settings.options.get("timestamps") {
                Some(_) => supervisor.lost(&problem),
                None => self.ask("timestamps_out_of_range", &problem)?,
            }
        }
        for (column, count) in partitions.nulled() {
            supervisor.count("nulled_partition_values", count);
            let problem = format!(
                "`{column}` is an empty string in {count} of the rows, which would read as NULL, since Hive has one partition for both: \
                 give those documents a value, or move that key from `partition_by` to `sort_by`"
            );
            self.ask("empty_partition_values", &problem)?;
        }
        Ok(())
    }

    /// Checks a job that has no rows. `has_columns` says whether its source had any columns.
    pub fn check_no_rows(&self, has_columns: bool) -> Result<(), Error> {
        let Destination {
            folder,
            location,
            settings,
            ..
        } = self.0;
        if let Some(table) = self.0.missing_table()
            && !has_columns
        {
            folder.supervisor.note(&format!(
                "{table} is not created, since there are no rows to infer its columns from"
            ));
        }
        // What an overwrite names is held against its old rows at the commit.
        if settings.mode == Mode::Append || settings.replace != Replace::Written {
            return Ok(());
        }
        // With partitions, a day may well have no rows.
        let has_keys = !settings.partition_by.is_empty() || self.0.shape().is_some_and(|shape| !shape.keys.is_empty());
        if has_keys {
            folder
                .supervisor
                .note("there are no rows, so no partition is overwritten");
            return Ok(());
        }
        if !has_rows(folder, &folder.path)? {
            return Ok(());
        }
        self.ask(
            "no_rows",
            &format!("there are no rows, so nothing in {location} would be overwritten, and its old rows would stay"),
        )
    }

    /// An overwrite must not take two of another writer's values for one.
    pub fn check_merged(&self, places: &Places) -> Result<(), Error> {
        for [first, second] in &places.merged {
            let problem = format!(
                "the folders {first} and {second} would both be overwritten, since the job's key has a type for which they \
                 have one value: if they are text, declare that column as a string"
            );
            self.ask("merged_partitions", &problem)?;
        }
        Ok(())
    }

    /// An append must not bring back the files of a partition that was dropped.
    pub fn check_new_partitions(&self, table: &HiveTable, keys: &[Column], places: &Places) -> Result<(), Error> {
        let folder = &self.0.folder;
        if self.0.settings.mode == Mode::Overwrite || table.shape.is_none() {
            return Ok(());
        }
        for place in places.new.iter().map(|&at| &places.written[at]) {
            // In this order, the files of a job that is adding the partition too are not taken for a stranger's.
            if has_rows(folder, &place.location.path)?
                && !recovery::has_open_commit(folder)?
                && table.places(keys, &BTreeSet::from([&*place.name]), None)?.is_empty()
            {
                let problem = format!(
                    "{table} has no partition {}, and {} has files already, which would be taken for its rows: \
                     move those away, or overwrite that partition",
                    place.name, place.location
                );
                self.ask("existing_files", &problem)?;
            }
        }
        Ok(())
    }

    /// Holds an overwrite of so many `rows` against the files and the marks that it displaces.
    pub fn check_overwrite(
        &self,
        changes: &[Change],
        rows: u64,
        others: &OtherMarks,
        marks: Option<&JobMarks>,
    ) -> Result<(), Error> {
        let Destination { folder, location, .. } = self.0;
        if let Some(name) = &others.falsified
            && !changes.is_empty()
        {
            let problem = format!(
                "the table has the marks of `{name}`, which know nothing of this overwrite, so their next run may double or miss \
                 rows: load that partition again with the job that has those marks, or replace the whole table"
            );
            self.ask("overwritten_marks", &problem).map_err(Error::for_good)?;
        }
        let is_reload = others.is_reload || marks.is_some_and(JobMarks::is_reload);
        if rows > 0 && !is_reload {
            return Ok(());
        }
        let mut replaced = 0;
        for Change {
            folder: parent,
            displaced,
            ..
        } in changes
        {
            for name in displaced.iter().filter(|name| !name.starts_with("HIVE_UNION_SUBDIR_")) {
                replaced += Found::read(&folder.files, &format!("{parent}/{name}"))?.map_or(0, |found| found.rows);
            }
        }
        if replaced > rows && is_reload {
            let problem = format!(
                "this run would replace {replaced} rows of {location} by {rows}, and the source may no longer have the others"
            );
            self.ask("fewer_rows", &problem)?;
        } else if replaced > rows {
            let problem = format!("there are no rows, so {location} would lose {replaced} and get none");
            self.ask("no_rows", &problem)?;
        }
        if replaced > 0 {
            folder.supervisor.count("replaced_rows", replaced);
        }
        Ok(())
    }
}
